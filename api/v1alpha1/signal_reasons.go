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
	// ReasonInvalidValue means that the answer was NaN, infinite, negative or not a number at all.
	ReasonInvalidValue Reason = "InvalidValue"
	// ReasonStaleData means that the samples behind the answer are too old.
	ReasonStaleData Reason = "StaleData"
	// ReasonPartialData means that the server warned that its answer may leave data out.
	ReasonPartialData Reason = "PartialData"
	// ReasonRulesUnreadable means that the controller cannot read objects that limit the workload's shape.
	ReasonRulesUnreadable Reason = "RulesUnreadable"
)
