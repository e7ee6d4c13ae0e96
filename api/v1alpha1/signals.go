package v1alpha1

// Signals says where load and latency are read.
type Signals struct {
	// Queries for request rate, latency and queues.
	// +optional
	Prometheus *PrometheusSignals `json:"prometheus,omitempty"`
}

// Query is a PromQL expression that gives exactly one series.
// +kubebuilder:validation:MaxLength=4096
type Query string

// PrometheusSignals reads signals from one Prometheus server. An empty, NaN, stale or many-series
// answer counts as unknown, never as zero.
type PrometheusSignals struct {
	// A server named in the controller's configuration. Left out, the default one.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule=`!self.contains('://')`,message=`write the name of a server in the controller's configuration, not a URL`
	// +optional
	Server string `json:"server,omitempty"`
	// Requests a second, over all pods.
	// +optional
	RequestRate Query `json:"requestRate,omitempty"`
	// Latency in seconds, at the SLO's percentile.
	// +optional
	Latency Query `json:"latency,omitempty"`
	// The queues that the workload consumes.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Queues []PrometheusQueue `json:"queues,omitempty"`
}

// PrometheusQueue reads one queue from Prometheus.
type PrometheusQueue struct {
	// Names the queue in conditions and decisions.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Messages waiting.
	// +kubebuilder:validation:XValidation:rule=`size(self.trim()) > 0`,message=`write a query that gives the number of messages waiting`
	Backlog Query `json:"backlog"`
	// Messages arriving a second. Left out, arrivals are inferred from the backlog.
	// +optional
	ArrivalRate Query `json:"arrivalRate,omitempty"`
	// Messages taken but not yet acknowledged. While there are any, the last pod stays.
	// +optional
	InFlight Query `json:"inFlight,omitempty"`
}
