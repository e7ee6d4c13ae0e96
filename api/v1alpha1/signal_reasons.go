package v1alpha1

// Reasons why a signal is unknown.
const (
	// ReasonServerNotConfigured means that the controller has no such Prometheus server for this namespace.
	ReasonServerNotConfigured Reason = "ServerNotConfigured"
	// ReasonSourceUnreachable means that the source could not be reached, or answered with an error of its own.
	ReasonSourceUnreachable Reason = "SourceUnreachable"
	// ReasonSourceTimeout means that the source did not answer in time.
	ReasonSourceTimeout Reason = "SourceTimeout"
	// ReasonSourceDenied means that the source refused the controller's credentials.
	ReasonSourceDenied Reason = "SourceDenied"
	// ReasonMetricsAPIMissing means that the cluster does not serve metrics.k8s.io.
	ReasonMetricsAPIMissing Reason = "MetricsAPIMissing"
	// ReasonQueryRejected means that the server could not parse or run the query.
	ReasonQueryRejected Reason = "QueryRejected"
	// ReasonNoData means that the answer was empty.
	ReasonNoData Reason = "NoData"
	// ReasonManySeries means that the answer held more series than can be used.
	ReasonManySeries Reason = "ManySeries"
	// ReasonInvalidValue means that the answer was NaN, infinite, negative, a ratio above 1, or not a number at all.
	ReasonInvalidValue Reason = "InvalidValue"
	// ReasonStaleData means that the samples behind the answer are too old.
	ReasonStaleData Reason = "StaleData"
	// ReasonPartialData means that the server warned that its answer may leave data out.
	ReasonPartialData Reason = "PartialData"
	// ReasonRulesUnreadable means that the controller cannot read objects that limit the workload's shape.
	ReasonRulesUnreadable Reason = "RulesUnreadable"
	// ReasonTriggersNotConfigured means that the controller has not been told where trimtab-triggers is.
	ReasonTriggersNotConfigured Reason = "TriggersNotConfigured"
	// ReasonTriggerRefused means that a trigger would use files or an identity that are not its author's.
	ReasonTriggerRefused Reason = "TriggerRefused"
	// ReasonTriggerInvalid means that a trigger's settings, or the formula, are incomplete or wrong.
	ReasonTriggerInvalid Reason = "TriggerInvalid"
	// ReasonTriggerCrashed means that a trigger's scaler panicked.
	ReasonTriggerCrashed Reason = "TriggerCrashed"
	// ReasonTriggerSecretUnusable means that a Secret or ConfigMap is missing, is not labelled, or lacks a key.
	ReasonTriggerSecretUnusable Reason = "TriggerSecretUnusable"
)
