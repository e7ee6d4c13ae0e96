package optimizer

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
	solver "github.com/trimtab-autoscaler/trimtab/optimizer/internal/search"
)

const (
	// Other replicas must save scaleSaving of the cost, and another size resizeSaving. Both must save
	// lowConfidenceSaving more with no confidence, and up to flatSaving more as the load stays flat for flatAfter.
	scaleSaving, resizeSaving                  = 0.01, 0.04
	lowConfidenceSaving, flatSaving, flatAfter = 0.1, 0.25, 1.5 * online.Day
	// resizeSaving doubles at usualResizes a day, and rises steeply beyond.
	usualResizes = 100
	// Up to fewReplicas, one more is a coarse step, so sizes from smallShare to largeShare of the long-term size are
	// tried too.
	fewReplicas, smallShare, largeShare = 8, 0.6, 1.25
	// At the minimum replicas, a pod shrinks to no less than dipShare of its long-term size, since its node may have
	// no room to grow it again.
	dipShare = 0.25
)

// allocation is a number of replicas of one pod.
type allocation struct {
	replicas int32
	pod
}

func (s allocation) cost(m *model) float64 { return float64(s.replicas) * podPrice(m, s.sizes) }

// goal is the best allocation within the limits, however many steps away.
type goal struct {
	allocation
	runnerUp *allocation
	// reason is set where the goal is imposed, as by idling, and not searched for.
	reason v1alpha1.Reason
	// risk is the hourly price of its chance of missing the SLO, and short says that even it does not meet the demand.
	risk  float64
	short bool
	// rollout says that the size is to go by rollout, and longTermCores is the main container's CPU that suits the last days.
	rollout       bool
	longTermCores float64
	// replaces says that the size was chosen although pods will have to be replaced for it.
	replaces bool
	// restartDue says that a size which the pods must get would restart busy ones, and restartWaits that it is held back for that.
	restartDue, restartWaits bool
}

// search chooses a pod size for the last days' load, and replicas for the present. The size follows the
// present too only where replicas cannot: at their bounds, or when there are few.
func search(m *model, d *demand, l *limits) *goal {
	kept := keptPod(m, d, l)
	due, waits := wouldRestartBusyPods(m, kept), restartWaits(m, kept)
	if waits {
		sizes := withoutRestarts(m, kept.sizes)
		kept = pod{sizes: sizes, load: m.podLoad(sizes), fits: true}
	}
	g := searchFrom(m, d, l, kept)
	g.restartDue, g.restartWaits = due, waits
	return g
}

func searchFrom(m *model, d *demand, l *limits, kept pod) *goal {
	longTerm := m.st.Track.LongTermCores
	switch stall := &m.st.Stall; {
	case m.obs.Replicas == 0 && (!m.policy.mayIdle || m.policy.idleReplicas > 0) && !m.st.Track.Parked && !m.obs.Rules.FixedReplicas:
		return &goal{allocation: allocation{pod: pod{sizes: m.sizes()}}, reason: v1alpha1.ReasonScaledToZero, longTermCores: longTerm}
	case l.idle:
		return &goal{allocation: allocation{m.policy.idleReplicas, kept}, reason: v1alpha1.ReasonIdle, longTermCores: longTerm}
	case stall.Blocked && l.mayScaleDown():
		back := stall.Busy
		replicas := min(max(back.Replicas, l.minReplicas), l.replicas)
		return &goal{allocation: allocation{replicas, buildPod(m, d, l, sizing{cores: min(back.Cores, m.mainCores(kept.sizes)), mayShrink: true})}, longTermCores: longTerm}
	case m.policy.hpaMode:
		g := &goal{allocation: allocation{min(max(cmp.Or(l.proposed, l.replicas), l.scheduled), l.maxReplicas), kept}, rollout: replacesPods(m, kept)}
		if next, ok := rolloutPod(m, d, l, kept, false); ok {
			g.pod, g.rollout = next, true
		}
		return g
	}
	if m.mainContainer().rules.CPU == changeLive && d.modelled && (longTerm == 0 || m.every(reviewInterval)) {
		longTerm = m.mainCores(longTermPod(m, d, l, cmp.Or(longTerm, m.mainCores(kept.sizes))).sizes)
	}
	g := chooseNow(m, d, l, kept, longTerm)
	if next, ok := rolloutPod(m, d, l, kept, g.short); ok {
		live := g.allocation
		g = choose(m, d, l, []pod{next}, 0)
		if l.mayScaleDown() {
			g.replicas = replicasFor(m, d, l, next, max(d.wanted, l.minCapacity))
		}
		g.runnerUp, g.rollout = &live, true
	} else if next, ok := regrownPod(m, d, l, g, longTerm); ok {
		live := g.allocation
		g = choose(m, d, l, []pod{next}, 0)
		g.runnerUp, g.rollout, g.replaces = &live, !m.obs.SizedAtBirth, true
	}
	g.longTermCores, g.rollout = longTerm, g.rollout || replacesPods(m, kept)
	return g
}

// replacesPods reports whether a memory limit is being taken back from pods that started with it.
func replacesPods(m *model, kept pod) bool {
	for i, size := range kept.sizes {
		if t := &m.st.Containers[i].MemoryTrial; t.NewPods && t.floor(m.st) > float64(m.containers[i].size.Request.Memory) && size.Request.Memory > m.containers[i].size.Request.Memory {
			return m.policy.spec.Resize != v1alpha1.ResizeInPlace && !m.obs.Rules.RolloutInterrupts
		}
	}
	return false
}

// keptPod is the present pod with the changes that need no search. During a rollout only those are made
// that end an outage, since they may be what keeps the rollout from ending.
func keptPod(m *model, d *demand, l *limits) pod {
	kept := buildPod(m, d, l, sizing{mayShrink: l.mayScaleDown() && !sizesFrozen(m)})
	if m.obs.RollingOut && !endsOutage(kept.forced) {
		kept = pod{sizes: m.sizes(), load: m.podLoad(m.sizes()), fits: true}
	}
	if m.sameSize(kept.sizes) {
		kept.forced = ""
	}
	return kept
}

func sizesFrozen(m *model) bool {
	return m.obs.RollingOut || m.st.lagging() && m.st.HeldResizes.Granted == nil
}

// changeCost is the share of the cost that a change must save, on top of a base.
func changeCost(m *model, base float64) float64 {
	flat := min(1, m.st.Load.Forecast.FlatFor/flatAfter)
	if m.st.Report.NotApplied {
		// Flat load keeps a size that has settled. One that has only been watched has not.
		flat = 0
	}
	return base + lowConfidenceSaving*(1-m.confidence()) + flatSaving*flat*flat*flat
}

// chooseNow chooses among the replicas, and the sizes that running pods can take. While the present allocation is
// adequate, other sizes are weighed only once a minute.
func chooseNow(m *model, d *demand, l *limits, kept pod, longTerm float64) *goal {
	main, present := m.mainContainer(), m.mainCores(kept.sizes)
	largest := main.cpuBounds.clamp(max(present, d.minCores*tolerance, min(largeShare*longTerm, l.trustedCores, preferredCores(m))))
	if l.replicas <= l.minReplicas {
		largest = max(largest, main.cpuBounds.clamp(min(l.trustedCores, preferredCores(m))))
	}
	reliable := kept
	reliable.load = reliableLoad(m, kept)
	g := choose(m, d, l, []pod{reliable}, 0)
	comfortable := !g.short && g.replicas == m.obs.Replicas && g.risk < 0.03*g.cost(m) && !m.st.Report.Pending
	if main.rules.CPU != changeLive || kept.sizes[m.main].Request.CPU == 0 || sizesFrozen(m) || m.restarts(kept.sizes) || !d.modelled && d.wanted == 0 ||
		(m.obs.ResizesQueued || m.agenda.frozen()) && !g.short || comfortable && !m.every(online.Minute) {
		return g
	}
	how, smallest := sizing{mayShrink: l.mayScaleDown()}, max(dipShare*longTerm, minCPU)
	if !how.mayShrink || smallest > present {
		smallest = present
	}
	if m.policy.paused(v1alpha1.PauseUp) {
		largest = present
	}
	unbounded := largest
	if main.reach > 0 {
		// Growth that one node refuses helps no pod, since the smallest gets as much load as the others.
		largest = min(largest, max(present, main.reach))
	}
	cores := coresBetween(m, smallest, largest)
	if load, _ := m.mainLoad(cmp.Or(longTerm, present)); d.wanted > fewReplicas*load && l.minReplicas <= fewReplicas && d.minCores == 0 {
		cores = []float64{max(smallest, min(longTerm, largest))}
	}
	best := choose(m, d, l, candidates(m, d, l, reliable, how, cores), longTerm)
	if best.short {
		best = choose(m, d, l, candidates(m, d, l, reliable, how, coresBetween(m, smallest, coresAtMaxReplicas(m, d, unbounded))), longTerm)
	}
	return best
}

// coresAtMaxReplicas is the largest main container worth trying where replicas cannot do the job. It grows only as far as it is used.
func coresAtMaxReplicas(m *model, d *demand, largest float64) float64 {
	const maxGrowth, maxUnused = 2, 3
	grown := min(maxGrowth*m.realCores(), maxUnused*m.mainContainer().cpu.highest)
	if m.expected.load > 0 {
		grown = max(grown, maxUnused*m.mainState().CPU.At(m.expected.load/float64(m.policy.maxReplicas)))
	}
	if ceiling := m.st.Cores.Ceiling; ceiling > 0 {
		grown = min(grown, ceiling/safeUtilisation)
	}
	return max(largest, grown, d.minCores*tolerance)
}

// reliableLoad is what the present pods carry: at the size that they have, unless they are about to reach the one asked for.
func reliableLoad(m *model, kept pod) float64 {
	change, laggingFor := m.mainContainer().rules.CPU, m.st.age(m.st.Track.LaggingSince)
	if m.st.Track.LaggingSince == 0 || change == changeLive && m.pods.held == 0 && laggingFor < sampleDelay {
		return kept.load
	}
	if actual := m.podLoad(m.realSizes()); change == ChangeNever || actual < kept.load {
		return actual
	}
	return kept.load
}

// coresBetween lists the main container's sizes to try, with both ends of the range.
func coresBetween(m *model, smallest, largest float64) []float64 {
	bounds := m.mainContainer().cpuBounds
	smallest, largest = bounds.clamp(smallest), bounds.clamp(max(smallest, largest))
	between := cpuSizes[sort.SearchFloat64s(cpuSizes, smallest):sort.SearchFloat64s(cpuSizes, largest)]
	// There is room for the ends, and for the present size.
	cores := append(make([]float64, 0, len(between)+3), between...)
	if smallest == bounds.low {
		cores = append(cores, smallest)
	}
	return append(cores, roundCores(largest))
}

// candidates lists first, and then otherPods.
func candidates(m *model, d *demand, l *limits, first pod, how sizing, cores []float64) []pod {
	pods, sizes := append(make([]pod, 0, len(cores)+2), first), make([]Container, 0, (len(cores)+1)*len(first.sizes))
	for other := range otherPods(m, d, l, first, how, cores) {
		sizes = append(sizes, other.sizes...)
		other.sizes = slices.Clip(sizes[len(sizes)-len(other.sizes):])
		pods = append(pods, other)
	}
	return pods
}

// otherPods yields the pods other than first that the cluster admits: one for the CPU of first, and one for each of cores.
// Each overwrites the sizes of the one before.
func otherPods(m *model, d *demand, l *limits, first pod, how sizing, cores []float64) iter.Seq[pod] {
	return func(yield func(pod) bool) {
		cores := append(cores, m.mainCores(first.sizes))
		slices.Sort(cores)
		minimum := min(l.containers[m.main].minCPU, m.mainContainer().size.Request.CPU)
		minimum = max(minimum, l.containers[m.main].cpu.amount)
		sizes := make([]Container, len(m.containers))
		for i, size := range cores {
			how.cores = size
			if i+1 < len(cores) && (cores[i+1] <= minimum || cores[i+1] == size) {
				continue
			}
			if built := buildPodIn(sizes, m, d, l, how); built.fits && !slices.Equal(built.sizes, first.sizes) && !yield(built) {
				return
			}
		}
	}
}

// choose solves for the best allocation among pods, of which the first is the present one.
func choose(m *model, d *demand, l *limits, pods []pod, longTerm float64) *goal {
	problem := solver.Problem{
		Sizes: make([]solver.Size, len(pods)), Risk: &d.risk,
		Replicas: l.replicas, Ready: m.pods.ready, Stuck: min(m.pods.failing, l.replicas),
	}
	capacity := float64(l.replicas-problem.Stuck) * min(pods[0].load, l.trustedLoad)
	wanted := max(d.wanted, min(l.minCapacity, capacity))
	// The price of a change is based on the pods that are needed, so spare ones, as during a trade of size for
	// replicas, do not raise it.
	cost := min(float64(l.replicas), max(wanted/pods[0].load+1, float64(l.minReplicas))) * podPrice(m, pods[0].sizes)
	problem.ScalePrice = changeCost(m, scaleSaving) * cost
	if m.batched {
		problem.ScalePrice = max(problem.ScalePrice, batchScaleSaving*podPrice(m, pods[0].sizes))
	}
	for i := range pods {
		size := &problem.Sizes[i]
		*size = sizeFor(m, d, l, &pods[i], wanted)
		if i == 0 {
			continue
		}
		size.ChangePrice = changeCost(m, resizeSaving*(1+math.Pow(m.st.Track.ResizesPerDay/usualResizes, 6))) * cost
		if m.mainCores(pods[i].sizes) < min(smallShare*longTerm, m.mainCores(pods[0].sizes)) {
			// Small pods are for when there are no more to remove. Many of them would have to grow again.
			size.MaxReplicas = min(size.MaxReplicas, l.minReplicas)
		}
	}

	// Staying needs only what is tolerable.
	staying := &problem.Sizes[0]
	strict := *staying
	staying.Needed = max(max(d.tolerable, d.later/tolerance)/staying.Load, podsForUtilisation(m, d, pods[0].sizes)/(1+m.policy.behavior.Tolerance.Up))
	stay := problem.Evaluate(0, max(l.replicas, min(l.minReplicas, staying.MaxReplicas)))
	*staying = strict
	if stay.Shortfall > 0 {
		stay = problem.Evaluate(0, stay.Replicas)
	}
	best := withMargin(&problem, problem.Solve(stay), scaleUpMargin(m))

	g := &goal{allocation: allocation{best.Replicas, pods[best.Size]}, short: best.Shortfall > 0, risk: best.Risk}
	if best.Replicas < l.maxReplicas {
		g.runnerUp = &allocation{best.Replicas + 1, pods[best.Size]}
	}
	if len(pods) > 1 && (best != stay || m.st.Report.NextBest == nil) {
		problem.Sizes[best.Size].MaxReplicas = 0
		if next := problem.Solve(solver.None()); next.Size >= 0 && next.Shortfall <= best.Shortfall {
			g.runnerUp = &allocation{next.Replicas, pods[next.Size]}
		}
	}
	return g
}

// withMargin adds a share of replicas to a scale-up, and keeps most of it through a scale-down. The present replicas
// stay until they are well past that share, so that the margin itself causes no changes.
func withMargin(problem *solver.Problem, best solver.Choice, margin float64) solver.Choice {
	const tolerated, keptOnScaleDown = 1.3, 0.7
	more := func(share float64) int32 {
		return min(int32(math.Round(float64(best.Replicas)*(1+share))), problem.Sizes[best.Size].MaxReplicas)
	}
	switch {
	case margin == 0 || best.Replicas == problem.Replicas:
		return best
	case best.Replicas > problem.Replicas:
		return problem.Evaluate(best.Size, more(margin))
	case best.Size == 0 && more(tolerated*margin) >= problem.Replicas:
		return problem.Evaluate(0, problem.Replicas)
	}
	return problem.Evaluate(best.Size, min(problem.Replicas, more(keptOnScaleDown*margin)))
}

// sizeFor states a candidate to the solver.
func sizeFor(m *model, d *demand, l *limits, candidate *pod, wanted float64) solver.Size {
	size := solver.Size{Price: podPrice(m, candidate.sizes), MaxReplicas: max(min(l.maxReplicas, m.quotaReplicas(candidate.sizes)), l.replicas)}
	size.MinReplicas = min(l.minReplicas, size.MaxReplicas)
	if !l.mayScaleDown() {
		size.MinReplicas = max(size.MinReplicas, l.replicas)
	} else if m.isConsumer() && m.queue.partitions > 0 {
		size.MaxReplicas = min(size.MaxReplicas, max(m.queue.partitions, size.MinReplicas))
	}
	size.Load = min(candidate.load, l.trustedLoad)
	if maximum := float64(size.MaxReplicas) * size.Load; candidate.load > size.Load && (size.MinReplicas == size.MaxReplicas || max(wanted, d.later) > maximum) {
		// Cores that no pod has been seen to use are worth trying once every replica runs.
		size.Load, size.MinReplicas = candidate.load, size.MaxReplicas
	}
	size.Needed = max(max(wanted, d.later)/size.Load, podsForUtilisation(m, d, candidate.sizes))
	cores := m.mainCores(candidate.sizes)
	size.TooSmall = max(0, 1-cores/max(d.minCores, minCPU))
	if candidate.tooSmall {
		size.TooSmall = max(size.TooSmall, 0.2+0.5*(1-min(cores, 1)))
	}
	return size
}
