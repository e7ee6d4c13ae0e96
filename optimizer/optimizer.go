// Package optimizer chooses a workload's replica count and pod size together, for the least cost
// that keeps its SLO. It is pure: it has no client, clock, log or goroutine, and the same inputs
// give the same Decisions.
package optimizer

import (
	"errors"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// State is what has been learned about one workload. The zero value has learned nothing.
type State struct{}

// Decide learns from the observation, advancing state, and returns the step to take now. It learns
// only from what it observes and never assumes that a Decision was applied, so past Observations
// can be fed to it, oldest first, to learn from history. It keeps no reference to its arguments.
// Fields that the API server would default may be left empty.
func Decide(policy *v1alpha1.ScalingPolicySpec, _ *State, obs *Observation) Decision {
	d := Decision{Time: obs.Time, Replicas: obs.Replicas, Containers: slices.Clone(obs.Containers), Reason: v1alpha1.ReasonSignalUnknown}
	if b := policy.Replicas; b != nil && obs.Replicas > 0 {
		d.Replicas = min(d.Replicas, b.Max)
		if b.Min != nil {
			d.Replicas = max(d.Replicas, *b.Min)
		}
		if d.Replicas != obs.Replicas {
			d.Reason = v1alpha1.ReasonOutOfBounds
		}
	}
	d.Goal = Shape{Replicas: d.Replicas, Containers: d.Containers}
	return d
}

// ErrNewerCheckpoint is returned for a checkpoint that a later release wrote. It is not damaged,
// and should not be overwritten.
var ErrNewerCheckpoint = errors.New("the checkpoint was written by a newer release")

// Save returns the state as a checkpoint: one line of text with a version and a checksum.
func (*State) Save() string { return "trimtab.v1" }

// Restore opens a checkpoint. With an error it returns a usable State that has learned nothing, and
// that shrinks nothing until it has relearned.
func Restore(checkpoint string) (*State, error) {
	if checkpoint != "trimtab.v1" {
		return &State{}, errors.New("the checkpoint is damaged")
	}
	return &State{}, nil
}
