package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ScalingPolicy has Trimtab choose one workload's replica count and pod size together, for the
// least cost that keeps its SLO.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=tsp,categories=trimtab
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.targetRef.name`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.status.recommendation.replicas`
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=`.status.recommendation.size`
// +kubebuilder:printcolumn:name="SLO",type=string,JSONPath=`.status.conditions[?(@.type=="SLOMet")].reason`
// +kubebuilder:printcolumn:name="Cost/h",type=string,JSONPath=`.status.recommendation.costPerHour`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ScalingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ScalingPolicySpec `json:"spec"`
	// +optional
	Status ScalingPolicyStatus `json:"status,omitzero"`
}

// ScalingPolicyList is a list of ScalingPolicies.
//
// +kubebuilder:object:root=true
type ScalingPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ScalingPolicy `json:"items"`
}

// ScalingPolicySpec says what to scale, within which bounds, and what service to keep.
type ScalingPolicySpec struct {
	// The workload to scale, in the policy's own namespace.
	TargetRef TargetRef `json:"targetRef"`

	// What Trimtab does with its decisions.
	// +kubebuilder:default=Recommend
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// Bounds on the replica count. Left out, replicas are never written.
	// +optional
	Replicas *ReplicaBounds `json:"replicas,omitempty"`

	// How a new pod size reaches the pods.
	// +kubebuilder:default=Auto
	// +optional
	Resize ResizeMode `json:"resize,omitempty"`

	// Bounds on each container's requests.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Containers []ContainerPolicy `json:"containers,omitempty"`

	// The service to keep. Left out, the workload is sized from CPU and memory with safe headroom.
	// +optional
	SLO *SLO `json:"slo,omitempty"`

	// Where load and latency are read. CPU and memory always come from the metrics API.
	// +optional
	Signals *Signals `json:"signals,omitempty"`

	// Suspends scaling while set. Trimtab goes on learning.
	// +optional
	Pause *Pause `json:"pause,omitempty"`
}

// TargetRef names a workload.
type TargetRef struct {
	// +kubebuilder:default="apps/v1"
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// +kubebuilder:default=Deployment
	// +optional
	Kind string `json:"kind,omitempty"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Mode says what Trimtab does with its decisions.
// +kubebuilder:validation:Enum=Recommend;Apply
type Mode string

const (
	// ModeRecommend reports decisions in status and writes nothing else.
	ModeRecommend Mode = "Recommend"
	// ModeApply writes decisions to the workload.
	ModeApply Mode = "Apply"
)

// ReplicaBounds limits the replica count.
type ReplicaBounds struct {
	// The fewest replicas. Zero needs a queue signal, which is what wakes the workload.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +optional
	Min *int32 `json:"min,omitempty"`
	// The most replicas.
	// +kubebuilder:validation:Minimum=1
	Max int32 `json:"max"`
}

// ResizeMode says how a new pod size reaches the pods.
// +kubebuilder:validation:Enum=Auto;InPlace;Rollout;Never
type ResizeMode string

const (
	// ResizeAuto resizes running pods where the cluster and the pod allow it, and rolls out where not.
	ResizeAuto ResizeMode = "Auto"
	// ResizeInPlace resizes running pods and never writes the pod template.
	ResizeInPlace ResizeMode = "InPlace"
	// ResizeRollout writes sizes to the pod template, which replaces the pods.
	ResizeRollout ResizeMode = "Rollout"
	// ResizeNever leaves sizes alone.
	ResizeNever ResizeMode = "Never"
)

// AllContainers as a ContainerPolicy's name stands for every container without an entry.
const AllContainers = "*"

// ContainerPolicy bounds one container's requests. Native sidecars count as containers.
type ContainerPolicy struct {
	// The container's name, or "*" for every container without an entry.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// +optional
	CPU *ResourceBounds `json:"cpu,omitempty"`
	// +optional
	Memory *ResourceBounds `json:"memory,omitempty"`
}

// ResourceBounds limits one request.
type ResourceBounds struct {
	// +optional
	Min *resource.Quantity `json:"min,omitempty"`
	// +optional
	Max *resource.Quantity `json:"max,omitempty"`
}

// Pause suspends scaling, wholly or in one direction.
type Pause struct {
	// The count to hold while paused, even outside spec.replicas. Left out, the current count is held.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`
	// Which changes are suspended.
	// +kubebuilder:default=Both
	// +optional
	Direction PauseDirection `json:"direction,omitempty"`
}

// PauseDirection says which changes a pause suspends.
// +kubebuilder:validation:Enum=Both;Up;Down
type PauseDirection string

const (
	// PauseBoth suspends every change.
	PauseBoth PauseDirection = "Both"
	// PauseUp suspends more replicas and larger requests.
	PauseUp PauseDirection = "Up"
	// PauseDown suspends fewer replicas and smaller requests.
	PauseDown PauseDirection = "Down"
)
