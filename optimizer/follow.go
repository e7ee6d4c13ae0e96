package optimizer

import (
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/triggers/catalog"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// follows reports whether the targets alone set the count, as they do in an HPA: the policy has no SLO
// to weigh them against, and no CPU request to choose.
func (p *pass) follows() bool {
	s := &p.policy
	if !s.managesReplicas || len(s.targets) == 0 || s.hasLatencySLO() || s.judgesQueue || len(s.queries.Queues) > 0 {
		return false
	}
	return !slices.ContainsFunc(p.obs.Containers, func(c Container) bool { return s.controls(c.Name, corev1.ResourceCPU) })
}

// podForMemory is the present pod with the memory that it needs, where that is Trimtab's to size. There
// is no count to trade it against, so any cut of a tenth is made.
func (p *pass) podForMemory() pod {
	kept := p.keptPod()
	if kept.forced != "" || !p.latitude.mayLower() {
		return kept
	}
	how := sizing{cores: p.mainCores(kept.sizes), lower: true, leap: p.Report.Ignored, restarts: p.since(p.Track.Restarted) >= online.Day}
	lowered := p.buildPod(how, make([]Container, len(kept.sizes)))
	for i, size := range lowered.sizes {
		if lowered.fits && float64(size.Request.Memory) < 0.9*float64(kept.sizes[i].Request.Memory) {
			return lowered
		}
	}
	return kept
}

// planByTargets gives the HPA's count.
func (p *pass) planByTargets() plan {
	l, sized := &p.latitude, shape{pod: p.podForMemory()}
	result := plan{step: sized, target: sized}
	goal, step := l.replicas, l.replicas
	// A count outside the bounds is brought inside them first.
	if p.obs.Replicas == l.replicas || p.policy.isIdle(p.obs.Replicas) {
		goal, step = p.pacedAsk()
	}
	most, ceiling := p.policy.maxReplicas, Limitation{v1alpha1.ReasonAtMaximum, "A target asks for more replicas than the policy allows. Raise spec.replicas.max."}
	if bound, why := p.whileFailing(); why.Reason != "" && max(bound, l.replicas) < most {
		most, ceiling = max(bound, l.replicas), why
	}
	if p.asked.highest.Replicas > most && step >= most {
		p.asked.capped = ceiling
	}
	result.step.replicas, result.target.replicas = min(step, most), min(goal, most)
	result.paced = result.step.replicas != min(p.policy.within(p.asked.highest.Replicas), most)
	return result
}

// explainTargets names the target behind a Decision, where one is.
func (p *pass) explainTargets(result plan, d *Decision) {
	a, changed := &p.asked, d.Replicas != p.obs.Replicas
	binds := a.highest.Known && (p.follows() || a.floor >= d.Replicas && a.highest.Replicas >= max(d.Replicas, p.obs.Replicas))
	woken := changed && p.policy.isIdle(p.obs.Replicas) && a.busy && !p.queue.present
	resized := !slices.EqualFunc(result.step.sizes, p.containers, func(size Container, c containerReading) bool { return size.near(c.state.Asked) })
	switch {
	case result.reason == v1alpha1.ReasonIdle && a.unsure:
		d.Reason, d.Message = v1alpha1.ReasonSignalUnknown, a.unknown+" is unknown, so the workload stays idle."
	case result.reason == v1alpha1.ReasonIdle && d.Replicas > 0:
		d.Message = "No work is waiting, so the count is spec.replicas.idle."
	case result.reason != "", resized && (!changed || result.step.forced != ""), d.Reason == v1alpha1.ReasonOutOfBounds && !woken:
	case changed && (binds || woken):
		d.Reason, d.Message = a.highest.reason(d.Replicas > p.obs.Replicas), p.describeAsk(result)
	case changed:
	case a.unknown != "":
		d.Reason, d.Message = v1alpha1.ReasonSignalUnknown, a.unknown+" is unknown, so nothing is lowered."
	case d.Limited != nil && p.policy.paced() && d.Reason != v1alpha1.ReasonSignalUnknown, d.Limited != nil && p.follows():
		d.Reason, d.Message = d.Limited.Reason, d.Limited.Message
	case binds && a.highest.fallback:
		d.Reason, d.Message = v1alpha1.ReasonFallback, p.describeAsk(result)
	case result.paced && binds:
		d.Reason, d.Message = v1alpha1.ReasonBehaviorLimited, p.describeAsk(result)
	case result.paced:
		d.Reason, d.Message = v1alpha1.ReasonBehaviorLimited, "Another count would be better, but spec.behavior does not allow it yet."
	case p.follows(), binds && d.Reason == v1alpha1.ReasonSteady:
		d.Reason, d.Message = v1alpha1.ReasonSteady, p.describeAsk(result)
	}
}

func (a *ask) reason(raised bool) v1alpha1.Reason {
	switch {
	case a.fallback:
		return v1alpha1.ReasonFallback
	case !raised:
		return v1alpha1.ReasonOverProvisioned
	case a.resource == corev1.ResourceCPU:
		return v1alpha1.ReasonCPUDemand
	case a.trigger != nil && catalog.IsQueue(*a.trigger):
		return v1alpha1.ReasonQueueBacklog
	}
	return v1alpha1.ReasonMetricAboveTarget
}

func (p *pass) describeAsk(result plan) string {
	a := &p.asked.highest
	var text string
	switch {
	case !a.Known && p.asked.busy:
		return "There is work to do."
	case !a.Known:
		return "No target bears on the count."
	case a.fallback:
		text = fmt.Sprintf("%s keeps failing, so spec.replicas.fallback asks for %d", a.label, a.Replicas)
	case a.kind == autoscalingv2.AverageValueMetricType:
		text = fmt.Sprintf("%s is %s a replica against %s, which asks for %d", a.label, a.format(a.Measured), a.format(a.value), a.Replicas)
	default:
		text = fmt.Sprintf("%s is %s against %s, which asks for %d", a.label, a.format(a.Measured), a.format(a.value), a.Replicas)
	}
	if result.paced {
		return fmt.Sprintf("%s; the stabilisation window and the limit on steps give %d for now.", text, result.step.replicas)
	}
	return text + "."
}

func (t *target) format(value float64) string {
	switch {
	case t.kind == autoscalingv2.UtilizationMetricType:
		return fmt.Sprintf("%.0f%%", value)
	case t.resource == corev1.ResourceCPU:
		return formatCores(value)
	case t.resource == corev1.ResourceMemory:
		return formatBytes(value)
	}
	return round(value)
}
