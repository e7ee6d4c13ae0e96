package optimizer

import (
	"cmp"
	"math"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/forecast"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// reviewInterval is how often the size for the last days is chosen anew.
	reviewInterval = 10 * online.Minute
	// peakRoom is the multiple of the week's peak that such a size must carry after falling short.
	peakRoom = 1.3
	// shortfallPenalty prices a size that cannot carry that peak: 10 % short costs e^1.2, or 3.3 times as much.
	shortfallPenalty = 12
	// Pods are replaced to save, at most once in regrowInterval, for a size that is regrowRatio times theirs or more.
	regrowInterval, regrowRatio = 16 * online.Hour, 1.15
)

// longTermPod is the pod that suits the last days, starting from one of so many cores.
func longTermPod(m *model, d *demand, l *limits, cores float64) pod {
	how := sizing{cores: cores, mayShrink: true, newPods: true}
	l = longTermLimits(m, l)
	return chooseForDays(m, d, l, buildPod(m, d, l, how), how, false)
}

// longTermLimits leaves out what holds the main container's CPU only for the moment.
func longTermLimits(m *model, l *limits) *limits {
	free := *l
	free.containers = slices.Clone(l.containers)
	main := &free.containers[m.main]
	main.minCPU, main.cpu = minCPU, floor{amount: max(main.quotaCPU, main.longTermCPU)}
	return &free
}

// chooseForDays returns the first pod, unless another would have cost clearly less over the recent history.
func chooseForDays(m *model, d *demand, l *limits, first pod, how sizing, short bool) pod {
	largest := max(min(l.trustedCores, preferredCores(m)), d.minCores*tolerance)
	peak := max(m.st.Load.History.Peak.Value(), d.wanted) * warmupFactor(m)
	if short {
		peak = max(m.st.Load.History.Peak.Value(), d.wanted) * peakRoom
	}
	if load, _ := m.mainLoad(largest); load*float64(l.maxReplicas) < peak {
		largest = max(coresAtMaxReplicas(m, d, largest), m.mainCores(first.sizes))
	}
	smallest := minCPU
	if !how.mayShrink {
		smallest = m.mainCores(first.sizes)
	}
	days := overDays(m, d, l, first, peak)
	best, bestCost := first, days.cost(withRisk)*(1-changeCost(m, resizeSaving))
	for candidate := range otherPods(m, d, l, first, how, coresBetween(m, smallest, largest)) {
		// Pricing the risk takes most of the time, so it is left out for pods that lose even without it.
		days = overDays(m, d, l, candidate, peak)
		if days.cost(atLeast) >= bestCost {
			continue
		}
		if cost := days.cost(withRisk); cost < bestCost {
			best, bestCost = candidate, cost
			best.sizes = slices.Clone(best.sizes)
		}
	}
	return best
}

// days is a pod under the load of the recent history.
type days struct {
	m *model
	d *demand
	l *limits
	pod
	// price has a heavy penalty if the replicas allowed could not carry the peak.
	price float64
	// floor is the fewest replicas, and forUtilisation those that the policy's targets ask for at the present CPU usage.
	floor, forUtilisation float64
}

func underLoad(m *model, d *demand, l *limits, candidate pod) days {
	return days{m: m, d: d, l: l, pod: candidate, floor: usualFloor(m, l), forUtilisation: podsForUtilisation(m, d, candidate.sizes)}
}

func overDays(m *model, d *demand, l *limits, candidate pod, peak float64) days {
	p, size := underLoad(m, d, l, candidate), sizeFor(m, d, l, &candidate, peak)
	if !m.policy.hasLatencySLO() && !m.isConsumer() && m.mainCores(candidate.sizes) < smallShare*expectedCores(m) {
		// Many small pods are slower than a few of the owner's, and nothing would show it.
		size.MaxReplicas = int32(p.floor)
	}
	shortfall := max(size.TooSmall, 1-float64(size.MaxReplicas)/size.Needed)
	p.price = size.Price * math.Exp(shortfallPenalty*shortfall)
	return p
}

// cost is the mean hourly cost, with the pods that each level of load is charged.
func (p *days) cost(charged func(*days, forecast.Level) float64) float64 {
	replicas, seconds, warmup := p.replicas(p.d.wanted), 1.0, warmupFactor(p.m)
	for _, level := range p.m.st.Load.History.Levels {
		level.Load *= warmup
		replicas += level.Seconds * charged(p, level)
		seconds += level.Seconds
	}
	return p.price * replicas / seconds
}

// withRisk is the replicas for a level of load plus the price of their risk, in pods. Capacity that
// rounding adds is not all wasted, since it lowers the risk: the noisier the load, the less a large pod loses.
func withRisk(p *days, level forecast.Level) float64 {
	replicas, load := p.replicas(level.Load), min(p.load, p.l.trustedLoad)
	if replicas == float64(p.l.maxReplicas) {
		load = p.load
	}
	needed, softness := level.Load/load, max(level.Softness/load, 1e-6)
	total := func(replicas float64) float64 {
		return replicas + softness*math.Exp(min((needed-replicas)/softness, 3))
	}
	if fewer := replicas - 1; p.mayRunOneShort(replicas) && needed-fewer < softness {
		return min(total(replicas), total(fewer))
	}
	return total(replicas)
}

// atLeast is never more than withRisk.
func atLeast(p *days, level forecast.Level) float64 {
	replicas := p.replicas(level.Load)
	if p.mayRunOneShort(replicas) {
		return replicas - 1
	}
	return replicas
}

func (p *days) mayRunOneShort(replicas float64) bool {
	return replicas-1 >= p.floor && (p.m.policy.hasLatencySLO() || p.m.isConsumer())
}

// replicas is how many such pods carry a load.
func (p *days) replicas(load float64) float64 {
	pods := max(load/min(p.load, p.l.trustedLoad), p.floor)
	if d := p.d; d.wanted > 0 && p.forUtilisation > 0 {
		// Scale the pods for the present CPU use to this load. Any load between d.wanted and d.level.Load counts as
		// the present one.
		pods = max(pods, p.forUtilisation*load/online.Clamp(load, d.wanted, d.level.Load))
	}
	return online.Clamp(math.Ceil(pods-1e-9), 1, float64(p.l.maxReplicas))
}

func replicasFor(m *model, d *demand, l *limits, candidate pod, load float64) int32 {
	p := underLoad(m, d, l, candidate)
	return int32(p.replicas(load))
}

// usualFloor is the fewest replicas to plan for over days.
func usualFloor(m *model, l *limits) float64 {
	minimum := float64(max(m.policy.minReplicas, 1))
	if m.policy.behavior.ScaleDownDisabled() {
		return float64(l.replicas)
	} else if m.targets.highest.Known {
		return max(minimum, math.Round(m.st.Targets.UsualFloor.Value))
	}
	return minimum
}

// rolloutPod returns a size that is worth replacing the pods for. short says that replicas cannot meet the demand.
func rolloutPod(m *model, d *demand, l *limits, kept pod, short bool) (pod, bool) {
	st, main := m.st, m.mainContainer()
	// A change that cannot wait goes first and alone, unless it is not being made and would hide the goal.
	if m.obs.RollingOut || kept.forced != "" && kept.forced != v1alpha1.ReasonResizeRefused && !st.Report.NotApplied || m.policy.paused(v1alpha1.PauseUp) {
		return pod{}, false
	}
	if m.tasks.spared > 0 {
		// No better size is worth the tasks that a rollout would end.
		return pod{}, false
	}
	sinceRollout := st.since(st.Track.Restarted)
	urgent := short && sinceRollout > maxCooldown+st.startup() && !m.pods.manyFailing()
	how := sizing{restarts: true, mayShrink: l.mayScaleDown()}
	if mode := m.policy.spec.Resize; urgent && st.HeldResizes.Granted != nil && !m.pods.infeasible && main.rules.CPU == changeLive {
		// The nodes cannot grow these pods, and no replica may be added. New pods go where there is room.
		if mode == v1alpha1.ResizeInPlace || m.obs.Rules.RolloutInterrupts || m.pods.held == 0 && st.HeldResizes.GrantedUntil > st.now()+deferredBackoff {
			return pod{}, false
		}
		view := m.byRollout()
		next := chooseForDays(view, d, l, kept, sizing{restarts: true}, true)
		return next, m.mainCores(next.sizes) > main.size.Request.CPU
	}
	// A new policy learns fast, so it may roll out after 5 minutes, half an hour, 3 hours and 18; then daily.
	due := how.mayShrink && m.pods.failing+m.pods.unschedulable == 0 && sinceRollout >= min(online.Day, st.Load.Evidence*5/6) &&
		(m.every(reviewInterval) || st.Report.Pending) && (!m.obs.Rules.RolloutInterrupts || m.policy.spec.Resize == v1alpha1.ResizeRollout)
	if !m.anyChange(ChangeRestarts) || st.lagging() || !urgent && !due {
		return pod{}, false
	}
	// A memory cut that saves enough is rolled out alone, without waiting for a CPU change to be worthwhile.
	next := buildPod(m, d, l, how)
	if podPrice(m, next.sizes) > (1-2*scaleSaving)*podPrice(m, kept.sizes) {
		next = kept
	}
	if main.rules.CPU == ChangeRestarts && main.size.Request.CPU > 0 {
		next = chooseForDays(m, d, l, next, how, urgent)
	}
	return next, m.restarts(next.sizes)
}

// regrownPod returns the long-term size, if the pods are clearly smaller, cannot grow to it where they are, and are
// worth replacing for it. Without this, pods would shrink with each quiet night and never grow back.
func regrownPod(m *model, d *demand, l *limits, g *goal, longTerm float64) (pod, bool) {
	st := m.st
	byRollout := mayReplace(m) && !m.obs.SizedAtBirth && !m.obs.Rules.RolloutInterrupts && !m.obs.Rules.TemplateDeclared && m.tasks.spared == 0
	due := st.since(st.Track.Restarted) >= min(regrowInterval, st.Load.Evidence*5/6)
	reach := m.mainContainer().reach
	blocked := reach > 0 && reach < longTerm || st.HeldResizes.Granted != nil
	if !blocked || !byRollout && !mayEvict(m) || !due || m.overTarget() || m.mainContainer().rules.CPU != changeLive || longTerm < regrowRatio*m.mainCores(g.sizes) ||
		!l.mayScaleDown() || sizesFrozen(m) || m.obs.ResizesQueued || g.forced != "" || m.pods.failing+m.pods.unschedulable > 0 {
		return pod{}, false
	}
	next := buildPod(m, d, l, sizing{cores: longTerm, mayShrink: true, newPods: true})
	return next, next.fits && float64(replicasFor(m, d, l, next, d.level.Load))*podPrice(m, next.sizes) < g.cost(m)
}

// byRollout is the same workload with every size going by rollout.
func (m *model) byRollout() *model {
	view, s := *m, *m.snapshot
	view.snapshot, s.containers = &s, slices.Clone(s.containers)
	for i := range s.containers {
		rules := &s.containers[i].rules
		rules.CPU, rules.Memory = cmp.Or(rules.CPU, ChangeRestarts), cmp.Or(rules.Memory, ChangeRestarts)
	}
	return &view
}
