package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// SLO is the service that a workload must keep.
type SLO struct {
	// +optional
	Latency *LatencySLO `json:"latency,omitempty"`
	// The longest that a message may wait in a queue, such as 60s.
	// +optional
	QueueDelay *metav1.Duration `json:"queueDelay,omitempty"`
	// The share of minutes in which the objectives must hold, such as "99.5%".
	// +kubebuilder:default="99%"
	// +optional
	Compliance Percent `json:"compliance,omitempty"`
}

// Percent is a number followed by a percent sign.
type Percent string

// LatencySLO bounds one percentile of request latency.
type LatencySLO struct {
	// The percentile that the latency signal reports: 95, or in quotes "99.9".
	// +kubebuilder:default=95
	// +optional
	Percentile *intstr.IntOrString `json:"percentile,omitempty"`
	// The latency that this percentile must stay under, such as 250ms.
	Target metav1.Duration `json:"target"`
}
