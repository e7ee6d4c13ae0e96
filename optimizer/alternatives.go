package optimizer

import (
	"cmp"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// Alternative is a shape that would carry the load.
type Alternative struct {
	Shape
	// RiskPerHour is the price put on its chance of missing the SLO.
	RiskPerHour float64 `json:"riskPerHour"`
}

// Alternatives weighs each pod size that is open to the workload, at its best replica count. They
// come in order of cost and risk together, and leave out the price of changing. Give it the
// arguments of the last Decide. It changes none of them, and takes some milliseconds.
func Alternatives(policy *v1alpha1.ScalingPolicySpec, state *State, obs *Observation) []Alternative {
	scratch, err := Restore(state.Save())
	if err != nil {
		return nil
	}
	p := pass{obs: obs, learned: &scratch.learned, policy: newSettings(policy, obs)}
	p.advanceClock()
	p.read()
	p.trackChanges()
	p.learn()
	p.assess()
	if len(p.containers) == 0 || obs.Replicas == 0 || p.follows() || !p.demand.modelled && p.demand.wanted == 0 {
		return nil
	}

	how := sizing{restarts: p.main().rules.CPU == ChangeRestarts, lower: p.latitude.mayLower(), leap: p.Report.Ignored}
	pods := p.candidates(p.keptPod(), how, p.largestCores(!p.policy.managesReplicas))
	// Each shape is weighed as it would be once all its pods were ready.
	p.ready = max(p.ready, p.latitude.mostReplicas)
	var found []Alternative
	for _, candidate := range pods {
		if result := p.choose([]pod{candidate}, true); !result.short {
			found = append(found, Alternative{p.published(result.target), result.risk})
		}
	}
	slices.SortStableFunc(found, func(a, b Alternative) int {
		return cmp.Compare(a.CostPerHour+a.RiskPerHour, b.CostPerHour+b.RiskPerHour)
	})
	return found
}
