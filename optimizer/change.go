package optimizer

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// leastAfterLowering is the capacity that must be left if present is lowered.
func (p *pass) leastAfterLowering(present float64) float64 {
	model := &p.Load.Forecast
	least := 0.0
	if youth := p.youth(); youth > 0 {
		least = (model.RecentPeak + model.Level()) / 2 * (1 + 0.3*youth)
	}
	switch {
	case p.Report.Ignored:
		// No step is being taken, so what matters is where they would end.
	case p.consumes() && !p.Queue.Proved:
		// Consumers may be held back by something other than CPU, which only a backlog reveals.
		least = max(least, present*min(0.6, 1-1/float64(p.latitude.replicas)))
	default:
		least = max(least, 0.4*present*(1-p.boldness()))
	}
	least = max(least, p.roomForNoise())
	if probe := p.Breach.Probe; probe != nil && p.Breach.Incurable {
		// What the experiment added goes back, but a breach is no time to go lower than before it.
		before, _ := p.mainLoad(probe.Pod.Cores)
		least = max(least, before*float64(probe.Replicas))
	}
	return min(least, present)
}

// roomForNoise is the capacity below which the load's own noise would soon undo a lowering.
func (p *pass) roomForNoise() float64 {
	switch model := &p.Load.Forecast; {
	case p.consumes():
	case !p.policy.hasLatencySLO():
		return model.RecentPeak * peakUtilisation / p.steadyUtilisation()
	case model.Calm():
		return 1.04 * model.RecentPeak
	}
	return 0
}

// youth falls from 1 to 0 over a policy's first three hours, in which it keeps extra room above the
// recent peak and makes only large changes.
func (p *pass) youth() float64 { return max(0, 1-p.Load.Evidence/(3*online.Hour)) }

// scalePrice is the saving, as a share of the present cost, that a new count must bring.
func (p *pass) scalePrice() float64 {
	return 0.01 + p.calmSurcharge()
}

// resizePrice is the same for a new size. It rises as the day's resizes near their allowance, but
// less for a move toward the size that suits the whole day, where the pods can rest.
func (p *pass) resizePrice(from, to float64) float64 {
	const resizesPerDay = 115
	scarcity := 0.08 * math.Pow(p.Track.ResizesPerDay/resizesPerDay, 6)
	if home := p.Track.BirthCores; home > 0 && math.Abs(math.Log(to/home)) < math.Abs(math.Log(from/home))-0.25 {
		// Past the allowance even this waits, since the next burst would undo it.
		scarcity = min(scarcity*0.2, 0.05) + 0.02*max(0, p.Track.ResizesPerDay-1.1*resizesPerDay)
	}
	return 0.02 + scarcity + p.calmSurcharge()
}

// calmSurcharge keeps flat load quiet: what is left to gain there is mostly noise.
func (p *pass) calmSurcharge() float64 {
	switch model := &p.Load.Forecast; {
	case p.youth() > 0:
		return 0.05 + 0.05*p.youth()
	case model.Calm():
		return 0.05 + p.settledSurcharge()
	case model.Steady():
		return 0.01
	}
	return 0
}

// settledSurcharge ends the search for small gains once the load has been flat for well over a day.
func (p *pass) settledSurcharge() float64 {
	if p.Load.Forecast.FlatFor < 1.5*online.Day || p.holdsIdleMemory() {
		return 0
	}
	return 0.2
}

// holdsIdleMemory reports whether memory that may be given back makes up a tenth of a pod's price.
// It falls in steps, of which no one may be a large gain.
func (p *pass) holdsIdleMemory() bool {
	idle := 0.0
	for i := range p.containers {
		if c := &p.containers[i]; c.rules.Memory != ChangeNever && p.mayLowerMemory(c) {
			_, wanted, _ := p.memoryNeed(c, 0)
			wanted = max(wanted, c.memoryBounds.low, leastMemory, float64(c.rules.MemoryFloor))
			idle += max(0, float64(c.size.Request.Memory)-wanted)
		}
	}
	return idle > 0 && p.policy.price.of(Resources{Memory: int64(idle)}) > 0.1*p.podPrice(p.askedSizes())
}

// churnShare is the part of a pod's price that removing it does not save: if it is needed again
// soon, it is paid for while it starts.
func (p *pass) churnShare() float64 {
	return p.startup() / (p.startup() + 10*online.Minute)
}
