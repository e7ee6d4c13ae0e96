package optimizer

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/forecast"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// recordDemand notes the capacity that would be best if pods came in any size: that at which one
// more unit costs what the risk that it removes is worth.
func (p *pass) recordDemand(riskiest float64) {
	d, later := &p.demand, &p.demand.risk.later
	allowed := p.policy.allowedMisses
	base := later.capacityAt(2 * allowed)
	softness := max(later.capacityAt(2*allowed/math.E)-base, d.risk.doubt*base)
	sizes := p.askedSizes()
	chance := softness * p.podPrice(sizes) / p.podLoad(sizes) / later.price
	best := later.capacityAt(online.Clamp(chance, allowed/20, riskiest))
	best = max(best, d.wanted, p.roomForNoise())
	// A backlog used as a buffer takes up some of what rounding to whole pods would waste.
	softness = max(softness, 0.15*p.boldness()*best)
	if p.Load.Evidence < 30*online.Minute {
		// The first forecasts are mostly doubt, and would pass for the week's peak.
		p.Load.History = forecast.History{}
	}
	p.Load.History.Add(best, softness, p.elapsed)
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
	if fewer := replicas - 1; fewer >= max(float64(max(p.policy.minReplicas, 1)), p.usualFloor()) && needed-fewer < softness && (p.policy.hasLatencySLO() || p.consumes()) {
		return min(total(replicas), total(fewer))
	}
	return total(replicas)
}

func (p *pass) replicasFor(candidate pod, load float64) int32 {
	pods := max(load/candidate.load, p.usualFloor())
	if level := p.demand.wanted; level > 0 {
		pods = max(pods, p.podsForUtilisation(candidate.sizes)*load/level)
	}
	return int32(online.Clamp(math.Ceil(pods-1e-9), float64(max(p.policy.minReplicas, 1)), float64(p.latitude.mostReplicas)))
}
