package optimizer

import "time"

// Metric is one reading of an HPA's metric or a KEDA trigger. Resource metrics and the cpu and memory
// triggers have none, since they come from the pods' usage.
type Metric struct {
	// Name is the trigger's name, or else the entry's place in the policy: metrics[0], triggers[2] or
	// scalingModifiers. A trigger that gives several metrics repeats its name.
	Name string `json:"name"`
	// Value is nil while unknown.
	Value *float64 `json:"value,omitempty"`
	// Pods holds a Pods metric, by pod name, in place of Value.
	Pods map[string]float64 `json:"pods,omitempty"`
	// Sampled is when the source took the value. It does not enter the Decision.
	Sampled time.Time `json:"sampled,omitzero"`

	// The rest is for triggers and formulas. An HPA metric's target is read from the policy.

	// Target is the value to steer to. Zero stands for the one in the policy.
	Target float64 `json:"target,omitempty"`
	// PerReplica says that Target is what one replica takes of Value: an AverageValue, not a Value.
	PerReplica bool `json:"perReplica,omitempty"`
	// Active says that the reading is past its activation threshold, and so wakes a workload from zero.
	Active bool `json:"active,omitempty"`
	// Failures counts the polls in a row that have failed. It is zero before the first poll has ended.
	Failures int32 `json:"failures,omitempty"`
}
