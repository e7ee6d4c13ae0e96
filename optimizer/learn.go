package optimizer

import (
	"slices"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/capacity"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// loadUnit is what a workload's load is counted in. None of them depends on a request.
type loadUnit string

const (
	unitRequests loadUnit = "requests/s"
	unitMessages loadUnit = "messages/s"
	// unitCores is the main container's CPU over all pods, for a workload that reports no rate.
	unitCores loadUnit = "cores"
)

// signalMemory is for how long a signal that has gone, and that the policy does not name, is still waited for.
const signalMemory = online.Day

// assumedCores is what a container with no CPU request or limit is taken to have.
const assumedCores = 1.0

// skew compares the busiest pod's CPU with the mean of the others.
type skew struct {
	Busiest online.Mean `json:"busiest"`
	Others  online.Mean `json:"others"`
}

func (s *skew) exceeds(ratio float64) bool {
	const leastCores = 0.02
	return s.Busiest.Value > max(ratio*s.Others.Value, leastCores)
}

func (p *pass) learn() {
	if len(p.containers) == 0 {
		return
	}
	p.chooseUnit()
	p.chooseMain()
	main := p.main()
	for i := range p.containers {
		if c := &p.containers[i]; c.cpu.count > 0 {
			c.state.LastUse = c.cpu.mean()
		}
	}
	if cores := float64(p.ready) * p.realCores(main); cores != p.Track.ReadyCores {
		// A new state has seen no change, and takes the pods as settled.
		if p.Track.ReadyCores = cores; p.Clock > 1 {
			p.Track.Settled = p.now()
		}
	}
	if p.queue.present {
		p.learnQueue(main)
	}
	p.demand.load = p.measureLoad(main)
	if p.demand.load.known && !p.troubled() {
		p.Load.Evidence += p.elapsed
		p.Load.Forecast.Observe(p.obs.Time, p.elapsed, p.demand.load.value, p.startup())
		p.demand.forecast = true
		p.learnCPU()
	} else {
		p.Load.Forecast.Interrupt()
	}
	p.learnMemory()
	p.learnSkew(main)
	p.learnService(main)
}

func (p *pass) chooseUnit() {
	t := &p.Track
	unit := unitCores
	switch {
	case p.since(t.RateSeen) < signalMemory, p.Load.Unit == unitRequests && p.policy.queries.RequestRate != "":
		unit = unitRequests
	case p.since(t.ArrivalsSeen) < signalMemory:
		unit = unitMessages
	}
	if unit != p.Load.Unit {
		p.forgetLoad(unit)
	}
	if p.Load.Percentile != p.policy.latency.Percentile {
		p.Load.Latency, p.Load.Percentile = capacity.Latency{}, p.policy.latency.Percentile
	}
	p.queue.present = p.queue.present || p.since(t.QueueSeen) < signalMemory
}

func (p *pass) forgetLoad(unit loadUnit) {
	p.Load, p.Queue, p.Breach = loadState{Unit: unit, Percentile: p.Load.Percentile}, capacity.Queue{}, breach{}
	for i := range p.Containers {
		p.Containers[i].CPU = capacity.CPUCost{}
		p.Containers[i].Memory.ForgetLoad()
	}
}

// chooseMain keeps its choice until another container has done clearly more work for a while.
func (p *pass) chooseMain() {
	work := func(c *containerReading) float64 {
		if use := c.state.CPU.Line.Y; use.Known() {
			return use.Value
		}
		return c.cpu.mean()
	}
	main := p.main()
	for i := range p.containers {
		margin := 2.0
		if p.Load.Evidence == 0 {
			margin = 1
		}
		if c := &p.containers[i]; work(c) > margin*work(main) {
			main = c
		}
	}
	if main.size.Name == p.Main {
		return
	}
	p.Main, p.Cores, p.Skew, p.Load.Latency = main.size.Name, capacity.Cores{}, skew{}, capacity.Latency{}
	if p.Load.Unit == unitCores {
		p.forgetLoad(unitCores)
	}
}

func (p *pass) mainIndex() int {
	return max(0, slices.IndexFunc(p.Containers, func(c containerState) bool { return c.Name == p.Main }))
}

func (p *pass) main() *containerReading { return &p.containers[p.mainIndex()] }

// realCores is the CPU that every ready pod is sure of. Load is spread evenly, so the smallest pod
// sets the latency; and cores borrowed above the request may vanish.
func (p *pass) realCores(c *containerReading) float64 {
	switch {
	case c.smallest.Request.CPU > 0:
		return c.smallest.Request.CPU
	case c.size.Request.CPU > 0:
		return c.size.Request.CPU
	}
	return assumedCores
}

// throttled reports whether the container's use is capped by its limit, which hides the true demand.
func (p *pass) throttled(c *containerReading) bool {
	limit := c.smallest.Limit.CPU
	if c == p.main() {
		limit = leastSet(limit, p.Cores.Ceiling)
	}
	return limit > 0 && c.cpu.mean() >= 0.97*limit
}

// swamped reports a burst of more load than the container's limit lets it serve. A sample of use
// that covers only part of the burst does not look throttled.
func (p *pass) swamped(c *containerReading) bool {
	limit := c.smallest.Limit.CPU
	return limit > 0 && c.state.CPU.At(p.served()) > limit && p.demand.load.value > 1.3*p.Load.Forecast.Hourly()
}

func (p *pass) measureLoad(main *containerReading) signal {
	switch {
	case p.Load.Unit == unitRequests:
		return p.rate
	case p.Load.Unit == unitMessages:
		return signal{value: p.queue.arrivals.value, known: p.queue.arrivals.known && p.queue.backlog.known}
	case p.queue.backlog.known && (p.Queue.Busy || p.ready == 0 || main.cpu.count > 0):
		return signal{value: p.Queue.Work(), known: true}
	}
	return p.totalCPU(main, p.Load.Forecast.Load)
}

// totalCPU sums a container's use over all ready pods. Young pods' share is uncertain, since theirs
// may be start-up and the others' may be from before they helped, and so is that of pods just removed.
// Within that doubt it stays at previous.
func (p *pass) totalCPU(c *containerReading, previous float64) signal {
	if !p.usageKnown(c.cpu) {
		return signal{}
	}
	mean := c.cpu.mean()
	low := mean*float64(p.warm) + min(c.youngCPU.sum, mean*float64(c.youngCPU.count))
	return signal{value: online.Clamp(previous, low, mean*float64(p.sampledPods())), known: true}
}

// served is the load that one ready pod is working through.
func (p *pass) served() float64 {
	load := p.demand.load.value
	if perMessage := p.loadPerMessage(); perMessage > 0 && p.queue.backlog.known {
		load = p.Queue.Throughput * perMessage
	}
	return load / float64(max(p.ready, 1))
}

func (p *pass) learnCPU() {
	// For a minute after the pods change, the samples of use are from before it and the load from after.
	settled := p.since(p.Track.Settled) >= online.Minute
	for i := range p.containers {
		c := &p.containers[i]
		if !p.usageKnown(c.cpu) || !settled && c.state.CPU.Known() {
			continue
		}
		// A throttled consumer still does all the work that it is credited with.
		load, hidden := p.served(), p.Load.Unit == unitRequests && (p.throttled(c) || p.swamped(c))
		if hidden && c == p.main() && c.state.CPU.PerLoad == 0 && p.policy.hasLatencySLO() {
			// The rate may count any number of requests that were never served, so start from a usual cost.
			load = min(load, c.cpu.mean()/p.queueingPod(p.realCores(c)).Service)
		}
		c.state.CPU.Observe(load, c.cpu.mean(), p.elapsed, hidden)
	}
	if p.Load.Unit == unitCores {
		cost := &p.main().state.CPU
		cost.PerLoad, cost.Overhead = 1, 0
	}
}

func (p *pass) learnMemory() {
	for i := range p.containers {
		c := &p.containers[i]
		model := &c.state.Memory
		// The days between a job's runs count too, or a week's peak would take years to see.
		if c.memory.count > 0 || (p.obs.Rules.Batch || p.obs.Replicas == 0 && p.Track.Parked) && model.Sampled() > 0 {
			model.Observe(c.memory.highest, p.elapsed)
		}
		if c.memoryAtSize.count > 0 && c.size.Limit.Memory > 0 {
			model.Echo.Observe(c.memoryAtSize.highest, float64(c.size.Limit.Memory), p.elapsed)
		}
		if c.memory.count > 0 && p.demand.forecast && p.warm > 0 {
			model.ObserveLoad(c.memory.mean(), p.served(), p.elapsed)
		}
	}
}

func (p *pass) learnSkew(main *containerReading) {
	use := main.cpu
	if use.count == 0 {
		return
	}
	others := use.highest
	if use.count > 1 {
		others = (use.sum - use.highest) / float64(use.count-1)
	}
	p.Skew.Busiest.Add(use.highest, p.elapsed, 2*online.Minute)
	p.Skew.Others.Add(others, p.elapsed, 2*online.Minute)
}

// relearningCapacity says that replicas and CPU are not yet to be lowered after a lost checkpoint.
func (p *pass) relearningCapacity() bool {
	return p.Relearning && p.Load.Evidence < online.Day
}
