package optimizer

import (
	"encoding/json"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// StagesWriteState runs the stages of a Decision up to commit, and reports whether any but learn changed the state.
func StagesWriteState(policy *v1alpha1.ScalingPolicySpec, state *State, obs *Observation) bool {
	encoded := func() string {
		text, _ := json.Marshal(&state.learned)
		return string(text)
	}
	before := encoded()
	s := read(policy, obs, &state.learned)
	if encoded() != before {
		return true
	}
	m := learn(s, &state.learned)
	before = encoded()
	d := findDemand(m)
	l := findLimits(m, d)
	g := search(m, d, l)
	explain(m, d, l, g, findStep(m, d, l, g))
	return encoded() != before
}
