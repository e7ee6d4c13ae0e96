package optimizer

import (
	"cmp"
	"slices"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// Lasting is the shape to write down where it stays for days, as in Git.
type Lasting struct {
	// Containers leaves at zero the resources that are not Trimtab's to size.
	Containers []Container
	// UsualReplicas is the mean count of such pods over the last days, and PeakReplicas the count for
	// the week's peak. Both are zero without baselineReplicas, and until a day of load has been seen.
	UsualReplicas float64
	PeakReplicas  int32
	// Informed is false while a signal is unknown. Containers then has only the changes that cannot wait.
	Informed bool
	// Evidence is for how long the load has been known.
	Evidence time.Duration
}

// lastingShape is nil unless the policy has a repository and the workload runs.
func (p *pass) lastingShape(step shape) *Lasting {
	if !p.policy.spec.GitOps.HasRepository() || len(p.containers) == 0 || p.obs.Replicas == 0 {
		return nil
	}
	p.MostReplicas.Add(float64(p.obs.Replicas), p.elapsed)
	l := &Lasting{Evidence: time.Duration(p.Load.Evidence * float64(time.Second))}
	l.Informed = p.demand.modelled && p.unknownSignal() == "" && p.warm > 0 && !p.troubled() && p.Load.Evidence >= firstEvidence
	sawDay := p.Load.Evidence >= online.Day
	chosen := pod{sizes: step.sizes, load: p.podLoad(step.sizes)}
	switch {
	case p.scalesLive():
		if l.Informed && p.main().rules.CPU == changeLive {
			chosen = p.bornPod(chosen)
		}
	case l.Informed:
		chosen = p.proposedPod(sawDay)
	default:
		chosen = p.keptPod()
	}
	if l.Informed && p.knowsLastingCount() {
		l.UsualReplicas = p.usualReplicas(chosen)
		l.PeakReplicas = p.replicasFor(chosen, max(p.Load.History.Peak.Value(), p.demand.wanted))
	}
	l.Containers = p.written(chosen.sizes)
	for i := range l.Containers {
		c, rules := &l.Containers[i], p.containers[i].rules
		if rules.CPU == ChangeNever {
			c.Request.CPU, c.Limit.CPU = 0, 0
		}
		if rules.Memory == ChangeNever {
			c.Request.Memory, c.Limit.Memory = 0, 0
		}
	}
	return l
}

// knowsLastingCount is false where targets alone set the count, since no history of theirs is kept.
func (p *pass) knowsLastingCount() bool {
	chooses := p.policy.spec.GitOps.BaselineReplicas && p.policy.managesReplicas && !p.obs.Rules.ScaledByOthers
	return chooses && !p.follows() && p.Load.Evidence >= online.Day
}

// scalesLive says that Trimtab goes on scaling whatever Git declares. If not, that must do by itself.
func (p *pass) scalesLive() bool {
	return p.policy.spec.Mode == v1alpha1.ModeApply && !p.obs.Rules.ScaledByOthers
}

// bornPod is the size that suits the whole day while sizes go in place. The template's stays unless
// another is clearly cheaper, since each change costs a review and a rollout.
func (p *pass) bornPod(step pod) pod {
	var pods []pod
	for _, cores := range []float64{p.main().rules.TemplateCPU, p.Track.BirthCores} {
		if cores == 0 {
			continue
		}
		born := p.buildPod(sizing{cores: cores, lower: true}, make([]Container, len(step.sizes)))
		for i, now := range step.sizes {
			if size := &born.sizes[i]; size.Request.Memory < now.Request.Memory {
				size.Request.Memory, size.Limit.Memory = now.Request.Memory, now.Limit.Memory
			}
		}
		if born.fits && p.fitsNode(born.sizes) {
			pods = append(pods, born)
		}
	}
	if len(pods) == 0 {
		return step
	}
	const worthReview = 0.05
	return p.cheapestOverTime(pods, false, worthReview)
}

// proposedPod is the size for pods that nothing will resize if it proves too small. So it is no
// smaller than the present one until a whole day has been seen.
func (p *pass) proposedPod(sawDay bool) pod {
	view := *p
	view.containers = slices.Clone(p.containers)
	for i := range view.containers {
		rules := &view.containers[i].rules
		rules.CPU, rules.Memory = cmp.Or(rules.CPU, ChangeRestarts), cmp.Or(rules.Memory, ChangeRestarts)
	}
	if !p.knowsLastingCount() {
		count := p.obs.Replicas
		if p.obs.Rules.ScaledByOthers {
			// The peak comes when the other autoscaler runs the most pods.
			count = int32(p.MostReplicas.Value())
		}
		view.policy.managesReplicas, view.policy.minReplicas, view.policy.maxReplicas = false, count, count
		view.latitude.replicas, view.latitude.mostReplicas = count, count
	}
	how := sizing{restarts: true, lower: sawDay, leap: !p.policy.hasLatencySLO()}
	pods := view.candidates(view.keptPod(), how, view.largestCores(!view.policy.managesReplicas))
	return view.cheapestOverTime(pods, false, view.leastSaving())
}

func (p *pass) usualReplicas(chosen pod) float64 {
	replicas, seconds := float64(p.replicasFor(chosen, p.demand.wanted)), 1.0
	for _, level := range p.Load.History.Levels {
		replicas += level.Seconds * float64(p.replicasFor(chosen, level.Load))
		seconds += level.Seconds
	}
	return replicas / seconds
}
