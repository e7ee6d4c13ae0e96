package optimizer

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/forecast"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// planRestart considers the sizes that restart the pods. Such a size stays for a day or more, so it
// is chosen by what it would have cost over the last days, and not by the load of this minute.
func (p *pass) planRestart(kept pod, live plan) (plan, bool) {
	// A change that cannot wait goes first and alone, unless it is not being made and would hide the goal.
	urgent := kept.forced != "" && !p.Report.Ignored
	if !p.anyChange(ChangeRestarts) || p.obs.RollingOut || p.lagging() || urgent || p.growthPaused() {
		return plan{}, false
	}
	next, ok := p.restartPod(kept, live.short)
	if !ok {
		return plan{}, false
	}
	result := p.choose([]pod{next}, true)
	if !p.policy.managesReplicas || p.latitude.mayLower() {
		result.target.replicas = p.replicasFor(next, p.demand.wanted)
	}
	result.runnerUp = &live.target

	// Replicas come first and go last, so that the pods that are up carry the load throughout.
	through := max(p.replicasThroughRollout(next), min(live.target.replicas, p.quotaReplicas(next.sizes)))
	result.step = shape{replicas: through, pod: next}
	if p.ready < through && !live.short {
		result.step.pod = kept
	} else if float64(through)*next.load < p.demand.tolerable && next.load < kept.load {
		p.Move = nil
		return plan{}, false
	}
	p.beginMove(next.sizes, true)
	return result, true
}

// restartPod returns a size that is worth a restart now. short says that replicas cannot meet the demand.
func (p *pass) restartPod(kept pod, short bool) (pod, bool) {
	how := sizing{restarts: true, lower: p.latitude.mayLower(), leap: p.Report.Ignored}
	if p.moving() && p.Move.Restarts && !short {
		how.cores, how.lower = p.Move.Cores, p.unknownSignal() == "" && !p.relearningCapacity()
		if next := p.buildPod(how, make([]Container, len(p.containers))); p.restarts(next.sizes) && p.stuck() == 0 {
			return next, true
		}
		// The size is written, or no longer wanted. What is left is to give back the spare replicas.
		p.Move = nil
		return pod{}, false
	}

	const reviewInterval = 10 * online.Minute
	sinceRestart := p.since(p.Track.Restarted)
	urgent := short && sinceRestart > 3*online.Minute+p.startup() && !p.troubled()
	// A young policy learns fast, so it may restart pods after 5 minutes, half an hour, 3 hours and 18.
	wait := min(online.Day, p.Load.Evidence*5/6)
	if p.Cores.Usable(p.mainCores(kept.sizes)) < p.mainCores(kept.sizes)/tolerance {
		// The size was an experiment, and the container cannot use it.
		wait = min(wait, online.Hour)
	}
	due := how.lower && p.stuck() == 0 && sinceRestart >= wait && (p.Load.Evidence < online.Day || p.Track.RestartsPerDay < 0.6) &&
		(p.since(p.Track.Reviewed) >= reviewInterval || p.Report.Ignored)
	if !urgent && !due {
		return pod{}, false
	}
	p.Track.Reviewed = p.now()

	pods := []pod{kept}
	if p.main().rules.CPU == ChangeRestarts {
		pods = p.candidates(kept, how, p.largestCores(urgent || !p.policy.managesReplicas))
	} else {
		how.cores = p.mainCores(kept.sizes)
		pods = append(pods, p.buildPod(how, make([]Container, len(p.containers))))
	}
	best := p.cheapestOverTime(pods, urgent, p.leastSaving())
	return best, p.restarts(best.sizes)
}

// cheapestOverTime returns the first pod, unless another would have cost less by more than the share saving.
func (p *pass) cheapestOverTime(pods []pod, urgent bool, saving float64) pod {
	best, bestCost := pods[0], p.longRunCost(pods[0], urgent)*(1-saving)
	for _, candidate := range pods[1:] {
		if cost := p.longRunCost(candidate, urgent); cost < bestCost {
			best, bestCost = candidate, cost
		}
	}
	return best
}

// leastSaving is the share of cost that a restart must save. It is higher while the history is short.
func (p *pass) leastSaving() float64 {
	return 0.03 + p.settledSurcharge() + 0.2*max(0, 1-p.Load.Evidence/(12*online.Hour))
}

// longRunCost is the mean hourly cost of a pod over the recent history, with a heavy surcharge if
// the replicas allowed could not carry the week's peak.
func (p *pass) longRunCost(candidate pod, urgent bool) float64 {
	history := &p.Load.History
	replicas, seconds := float64(p.replicasFor(candidate, p.demand.wanted)), 1.0
	for _, level := range history.Levels {
		replicas += level.Seconds * p.replicasWithRisk(candidate, level)
		seconds += level.Seconds
	}
	// A load not yet seen would need another restart, so keep room for it: more if young or just caught short.
	room := 1 + 0.3*max(0, 1-p.Load.Evidence/online.Day)
	if urgent {
		room = 1.3
	}
	size := p.searchSize(&candidate, room*max(history.Peak.Value(), p.demand.wanted), 0)
	shortfall := size.TooSmall
	if p.main().rules.CPU == ChangeRestarts {
		shortfall = max(shortfall, 1-float64(size.MaxReplicas)/size.Needed)
	}
	const surcharge = 12
	return size.Price * replicas / seconds * math.Exp(surcharge*shortfall)
}

// replicasWithRisk is the count for a level of load plus the price of its risk, in pods. Capacity that
// rounding adds is not all wasted, since it lowers the risk: the noisier the load, the less a large pod loses.
func (p *pass) replicasWithRisk(candidate pod, level forecast.Level) float64 {
	needed, softness := level.Load/candidate.load, max(level.Softness/candidate.load, 1e-6)
	total := func(replicas float64) float64 {
		return replicas + softness*math.Exp(min((needed-replicas)/softness, 3))
	}
	replicas := float64(p.replicasFor(candidate, level.Load))
	if fewer := replicas - 1; fewer >= float64(max(p.policy.minReplicas, 1)) && needed-fewer < softness && (p.policy.hasLatencySLO() || p.consumes()) {
		return min(total(replicas), total(fewer))
	}
	return total(replicas)
}

// birthSize is what the template should give new pods while sizes go in place. It is the size that
// suits the last days, and not this minute, since a pod can always be shrunk but not always grown.
func (p *pass) birthSize(step []Container) []Container {
	if len(step) == 0 || p.main().rules.CPU != changeLive {
		return step
	}
	if p.demand.modelled && p.Load.Evidence >= online.Hour && p.since(p.Track.BirthReviewed) >= online.Hour && p.settledSurcharge() == 0 {
		how := sizing{lower: true, restarts: true}
		kept := pod{sizes: step, load: p.podLoad(step)}
		largest := p.main().cpuBounds.clamp(min(p.Cores.Trusted(), p.preferredCores()))
		best := p.cheapestOverTime(p.candidates(kept, how, largest), false, 0)
		p.Track.BirthCores, p.Track.BirthReviewed = p.mainCores(best.sizes), p.now()
	}
	if p.policy.spec.Resize == v1alpha1.ResizeInPlace || p.policy.spec.Pause != nil {
		return step
	}
	const nearEnough = 1.1
	if p.Track.BirthCores <= nearEnough*p.mainCores(step) && p.Track.BirthCores*nearEnough*nearEnough >= p.mainCores(step) || p.Track.BirthCores == 0 {
		return step
	}
	born := p.buildPod(sizing{cores: p.Track.BirthCores, lower: true}, make([]Container, len(step)))
	for i := range step {
		if size := &born.sizes[i]; size.Request.Memory < step[i].Request.Memory {
			size.Request.Memory, size.Limit.Memory = step[i].Request.Memory, step[i].Limit.Memory
		}
	}
	if !born.fits || p.Room.Granted != nil {
		return step
	}
	return born.sizes
}

func (p *pass) replicasFor(candidate pod, load float64) int32 {
	return int32(online.Clamp(math.Ceil(load/candidate.load-1e-9), float64(max(p.policy.minReplicas, 1)), float64(p.latitude.mostReplicas)))
}
