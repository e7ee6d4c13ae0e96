package optimizer

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/capacity"
)

// Shares of a container's CPU request.
const (
	// With no SLO, steady load is given safeUtilisation, tolerated to a tenth over, and peaks may reach peakUtilisation.
	safeUtilisation, tolerance, peakUtilisation = 0.7, 1.1, 0.9
	// A queue absorbs bursts, so its consumers may run almost full; those that wait on I/O keep room to burst.
	consumerUtilisation, waitingUtilisation = 0.99, 0.8
	// Other containers are given followerUtilisation when the main one is full, and tolerated to followerPeak.
	followerUtilisation, followerPeak = 0.75, 0.88
)

// demand is what the pods must carry, in the unit of load.
type demand struct {
	load signal
	// forecast says that the forecast is up to date, and judged that the SLO could be judged.
	forecast, judged bool
	// modelled says that both the load and its cost in CPU are known well enough to size by.
	modelled bool

	// tolerable is the least capacity that may stay, and wanted the least that a change must give.
	tolerable, wanted float64
	// pressing is what the present load needs and foreseen what the forecast does; tolerable is the larger.
	pressing, foreseen float64
	// later is the least capacity to be within reach by the time that a new pod is ready.
	later float64
	// leastCores is the smallest useful main container, however many pods there are.
	leastCores float64
	// byQueue says that a backlog, more than the forecast, sets wanted.
	byQueue bool
	// peakPerPod is the most load that any one pod is likely to get.
	peakPerPod float64

	// latencyAim is the seconds of latency that capacity is planned for.
	latencyAim float64
	risk       risk
}

// consumes reports whether the load is a queue's.
func (p *pass) consumes() bool {
	return p.queue.present && p.Load.Unit != unitRequests && !p.policy.hasLatencySLO()
}

// assess turns what has been learned into what is needed now.
func (p *pass) assess() {
	if len(p.containers) == 0 {
		return
	}
	p.weighTargets()
	d, main := &p.demand, p.main()
	d.risk.doubt, d.latencyAim = 0.02, p.findLatencyAim()
	if p.Load.Unit == unitCores {
		main.state.CPU.PerLoad = 1
	}
	if main.state.CPU.PerLoad > 0 || d.forecast && d.load.value == 0 && main.state.CPU.Known() {
		d.modelled = d.forecast
		if d.forecast {
			p.needForecast()
		} else {
			p.needMeasuredCPU(main)
		}
	}
	p.needRelief(main)
	if p.queue.backlog.value > 0 {
		p.needDrain(main)
	}
	p.needHotPartition(main)
	d.pressing, d.tolerable = d.tolerable, max(d.tolerable, d.foreseen)
	d.wanted = max(d.wanted, d.tolerable)
	if p.Skew.exceeds(1.5) {
		d.leastCores = max(d.leastCores, p.Skew.Busiest.Value/followerUtilisation)
	}
	if p.queue.hotBacklog > 0 {
		// The consumer of a hot partition uses all that it is given, and every other pod gets the same.
		d.leastCores = min(d.leastCores, p.preferredCores())
	}
	d.leastCores = p.Cores.Usable(d.leastCores)
	d.peakPerPod = 1.25 * max(p.Load.Forecast.Peak.Value(), d.wanted) / float64(max(p.policy.minReplicas, 1))
	p.latitude = p.findLatitude()
	p.findFloor()
	p.capGrowth()
	p.applyFloor()
}

func (p *pass) needForecast() {
	d, model := &p.demand, &p.Load.Forecast
	peaks := model.Predict(p.obs.Time, p.startup())
	cost := float64(max(p.obs.Replicas, 1)) * p.podPrice(p.askedSizes())
	if p.UsualCost.Known() {
		// A miss at the peak is felt by more users than one at night.
		cost = max(p.UsualCost.Value, math.Sqrt(p.UsualCost.Value*min(cost, 4*p.UsualCost.Value)))
	}
	price := cost * p.Budget.RiskPrice(p.policy.allowedMisses)
	d.risk.soon = exposure{peak: peaks.Soon, price: price, slack: 1}
	d.risk.later = exposure{peak: peaks.Later, price: price, slack: 1}

	switch {
	case p.policy.hasLatencySLO():
		// Lasting misses may mean that the model is wrong and not the forecast, so they widen the doubt too.
		d.risk.doubt = p.latencyDoubt() * (1 + max(0, p.Budget.Pressure)/2)
		d.tolerable = d.load.value
	case p.consumes():
		d.risk.soon.slack, d.risk.later.slack = p.queueSlack(0), p.queueSlack(p.startup())
		d.wanted = p.arrivalShare() * max(model.Level(), 0.5*d.load.value)
	default:
		d.wanted = max(model.Level(), d.load.value) * peakUtilisation / p.steadyUtilisation()
		d.tolerable = d.wanted / tolerance
	}

	// Risk is cheapest to take at the peak, when most users would feel it, so no minute may take much.
	riskiest := min(20*p.policy.allowedMisses, 0.4)
	next := &d.risk.soon
	if p.main().rules.CPU != changeLive {
		next, d.risk.soon.price = &d.risk.later, 0
	}
	d.foreseen = next.capacityAt(min(2*riskiest, 0.5))
	d.wanted = max(d.wanted, next.capacityAt(riskiest))
	d.later = d.risk.later.capacityAt(riskiest)
	if !p.idle() {
		p.recordDemand(riskiest)
	}
}

// needMeasuredCPU stands in for a load signal that has failed: CPU in use still says when to grow.
func (p *pass) needMeasuredCPU(main *containerReading) {
	if total := p.totalCPU(main, 0); total.known && !p.consumes() {
		cost := &main.state.CPU
		load := max(0, total.value-cost.Overhead*float64(p.ready)) / cost.PerLoad
		if !p.policy.hasLatencySLO() {
			load *= peakUtilisation / p.steadyUtilisation() / tolerance
		}
		p.demand.tolerable, p.demand.wanted = load, load*tolerance*tolerance
	}
}

// needRelief covers what the forecast cannot see: demand hidden behind a CPU limit, and latency
// that the model does not explain.
func (p *pass) needRelief(main *containerReading) {
	d := &p.demand
	present := float64(p.ready) * p.podLoad(p.realSizes())
	latencyFine := p.policy.hasLatencySLO() && p.latency.known && !p.overTarget()
	if p.anyThrottled() && !latencyFine && !p.consumes() && p.settled() {
		d.tolerable = max(d.tolerable, probeGrowth*present)
	}
	if probe := p.Breach.Probe; probe != nil && !p.Breach.Incurable {
		if probe.Utilisation >= capacity.LeastUtilisation {
			use := p.utilisation(main).value
			d.tolerable = max(d.tolerable, present*use/probe.Utilisation*probeGrowth)
		}
		if p.limitMatters(probe.Pod) {
			d.leastCores = probeGrowth * probe.Pod.Cores
		}
	}
}
