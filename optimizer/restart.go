package optimizer

import "github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"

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
		result.target.replicas = max(p.replicasFor(next, p.demand.wanted), p.latitude.fewestReplicas)
	}
	result.runnerUp = &live.target

	// Replicas come first and go last, so that the pods that are up carry the load throughout.
	through := max(p.replicasThroughRollout(next), min(live.target.replicas, p.quotaReplicas(next.sizes)))
	if p.Load.Unit == unitCores && p.moving() && p.Move.Through > 0 && p.Move.Cores == p.mainCores(next.sizes) {
		// What a pod uses at rest passes for load here, so the spare pods would call for more, and those again.
		through = min(through, max(p.Move.Through, live.target.replicas))
	}
	result.step = shape{replicas: through, pod: next}
	if p.ready < through && !live.short {
		result.step.pod = kept
	} else if float64(through)*next.load < p.demand.tolerable && next.load < kept.load {
		p.Move = nil
		return plan{}, false
	}
	if p.beginMove(next.sizes, true); p.Move.Through == 0 {
		p.Move.Through = through
	}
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

	// Optional restarts leave room, under one a day, for those that cannot wait.
	const reviewInterval, mostPerDay = 10 * online.Minute, 0.6
	sinceRestart := p.since(p.Track.Restarted)
	urgent := short && sinceRestart > 3*online.Minute+p.startup() && !p.troubled()
	// A young policy learns fast, so it may restart pods after 5 minutes, half an hour, 3 hours and 18.
	wait := min(online.Day, p.Load.Evidence*5/6)
	if p.Cores.Usable(p.mainCores(kept.sizes)) < p.mainCores(kept.sizes)/tolerance {
		// The size was an experiment, and the container cannot use it.
		wait = min(wait, online.Hour)
	}
	due := how.lower && p.stuck() == 0 && sinceRestart >= wait && (p.Load.Evidence < online.Day || p.Track.RestartsPerDay < mostPerDay) &&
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

// leastSaving is the share of cost that a restart must save. It is higher while the history is short.
func (p *pass) leastSaving() float64 {
	return 0.03 + p.settledSurcharge() + 0.2*max(0, 1-p.Load.Evidence/(12*online.Hour))
}
