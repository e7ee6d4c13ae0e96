package optimizer

import "github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"

// noticing is the seconds from a rise in arrivals to the Decision that answers it.
const noticing = 22.0

// leastHotBacklog is for a queue whose drain is unknown: a few hundred messages may be a second's work.
const leastHotBacklog = 1000.0

// boldness, from 0 to 1, is how far a backlog may be used as a buffer, which keeps consumers busy and
// so is cheaper than draining it at once. It is earned by days of unspent budget. On flat load there
// is nothing to buffer, and it would only make the count alternate.
func (p *pass) boldness() float64 {
	if !p.policy.judgesQueue || !p.consumes() || p.Load.Forecast.Calm() {
		return 0
	}
	return p.Budget.Unspent()
}

// arrivalShare is the share of the arrivals that a new shape must be able to drain.
func (p *pass) arrivalShare() float64 { return 1 - 0.05*p.boldness() }

// usableDelay is the seconds of waiting that plans may count on.
func (p *pass) usableDelay() float64 {
	return p.policy.queueDelay * (0.5 + 0.42*p.boldness())
}

// queueSlack is the overload, as a multiple of capacity, that the delay absorbs until more capacity
// arrives in lead seconds. Under an overload of s, a message waits at most 1-1/s of that time.
func (p *pass) queueSlack(lead float64) float64 {
	const mostShare = 0.9
	left := p.usableDelay()
	if p.Queue.Throughput > 0 {
		left -= (p.queue.backlog.value - p.queue.hotBacklog) / p.Queue.Throughput
	}
	return 1 / (1 - online.Clamp(left/(noticing+lead), 0, mostShare))
}

// needDrain provides for the arrivals plus the backlog within the delay.
func (p *pass) needDrain(main *containerReading) {
	d := &p.demand
	present := float64(p.queue.consumers(p.ready)) * p.podLoad(p.realSizes())
	perMessage := p.loadPerMessage()
	if perMessage == 0 && p.Queue.Throughput > 0 && p.Queue.Busy {
		// The load is counted in something else, so go by what the busy pods drain.
		perMessage = present / p.Queue.Throughput
	}
	switch {
	case perMessage > 0 && main.state.CPU.PerLoad > 0 && (p.Queue.Throughput > 0 || !p.Queue.Busy || p.ready == 0):
		p.needDrainAt(present, perMessage)
	case p.Queue.Busy && p.since(p.Track.Settled) > 0:
		// Nothing has shown what a pod drains. Doubling finds out.
		d.tolerable, d.byQueue = max(d.tolerable, 2*present), true
	}
}

// needHotPartition asks for larger pods. One partition has one consumer, so nothing else drains it
// sooner, and that only if CPU is what it lacks.
func (p *pass) needHotPartition(main *containerReading) {
	d := &p.demand
	if cores := p.realCores(main); p.hotPartition() && main.cpu.highest > waitingUtilisation*cores {
		d.leastCores = max(d.leastCores, probeGrowth*cores)
	} else if p.queue.hotBacklog > 0 {
		d.leastCores = max(d.leastCores, main.cpu.highest/waitingUtilisation)
	}
}

// needDrainAt is needDrain for ready pods that carry present, where a message is perMessage of load.
func (p *pass) needDrainAt(present, perMessage float64) {
	d, delay, caution := &p.demand, p.policy.queueDelay, 1-p.boldness()
	backlog := (p.queue.backlog.value - p.queue.hotBacklog) * perMessage
	arrivals := max(0, p.Queue.Throughput+p.Queue.Growth()) * perMessage
	if p.consumes() && d.forecast {
		arrivals = max(p.Load.Forecast.Level(), 0.5*d.load.value)
	}
	lead := p.startup()
	if p.main().rules.CPU == changeLive && p.Queue.PodCores == 0 && p.ready > 0 {
		lead *= 0.5
	}
	// The backlog goes on growing until new pods are ready, and its last message must still be in time.
	inTime := (backlog + max(0, arrivals-present)*lead) / p.usableDelay()
	cleared := arrivals*p.arrivalShare() + caution*backlog/max(0.85*delay-lead, delay/2)
	if p.Queue.Busy {
		// A new count must gain on a standing backlog, or the next minute would call for another.
		cleared = max(cleared, arrivals+backlog/(3*delay))
	}
	d.byQueue = max(inTime, cleared) > d.wanted
	d.wanted = max(d.wanted, inTime*1.15, cleared)
	reaction := noticing + lead
	d.tolerable = max(d.tolerable, (backlog+arrivals*reaction)/(p.usableDelay()+reaction), caution*(0.95*arrivals+backlog/delay))
}

// hotPartition reports whether one partition holds more than its consumer can drain within the delay.
func (p *pass) hotPartition() bool {
	if p.queue.hotBacklog == 0 {
		return false
	}
	drained := leastHotBacklog
	if perMessage := p.loadPerMessage(); perMessage > 0 && p.main().state.CPU.PerLoad > 0 {
		drained = p.podLoad(p.realSizes()) / perMessage * p.policy.queueDelay
	}
	return p.queue.hotBacklog > drained
}
