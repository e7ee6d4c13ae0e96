package optimizer

// Metric is one reading that asks for replicas, as an HPA's metric or a KEDA trigger does.
type Metric struct {
	// Name is the trigger's name, or else the entry's place in the policy, such as metrics[0] or triggers[2].
	Name string `json:"name"`
	// Value is nil while unknown.
	Value *float64 `json:"value,omitempty"`
	// Target is the value to steer to.
	Target float64 `json:"target,omitempty"`
	// PerReplica says that Target is what one replica takes of Value: an AverageValue, not a Value.
	PerReplica bool `json:"perReplica,omitempty"`
	// Active says that a trigger is past its activation threshold, and so wakes a workload from zero.
	Active bool `json:"active,omitempty"`
	// Failures counts the polls in a row that have failed.
	Failures int32 `json:"failures,omitempty"`
}
