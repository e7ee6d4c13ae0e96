package capacity

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// Cores learns the most cores that one container can use: one for an event loop, a few for a fixed
// pool of workers.
type Cores struct {
	// Seen is the highest use of any pod.
	Seen online.WeekPeak `json:"seen"`
	// Ceiling is zero until the container has been seen to stall below its size.
	Ceiling float64 `json:"ceiling,omitempty"`
	Stalled float64 `json:"stalled,omitempty"`
	// Doubt is for how long, in all, the SLO has been missed with a second core at hand and never used.
	Doubt float64 `json:"doubt,omitempty"`
	// A ceiling lapses at an age of Lifetime, in case a slow dependency was mistaken for one. Each
	// time that it is found again, it lasts longer.
	CeilingAge float64 `json:"ceilingAge,omitempty"`
	Lifetime   float64 `json:"lifetime,omitempty"`
}

// Strain is evidence, from outside CPU use, on whether pods are keeping up.
type Strain int

const (
	// StrainUnknown means that there is no such evidence.
	StrainUnknown Strain = iota
	// StrainNone means that the pods do as well as their size leads one to expect.
	StrainNone
	// StrainHigh means that they do much worse.
	StrainHigh
	// StrainUsual means that they miss the SLO, but by no more than they have taught one to expect.
	StrainUsual
)

// noise is how far a sample may overshoot what a container really used.
const noise = 1.08

// secondCore is the use that proves a second thread. The highest of a week's samples overshoots by more than one does.
const secondCore = 1.2

// enoughDoubt is the Doubt at which a container is taken to have one thread.
const enoughDoubt = 5 * online.Minute

// Observe takes the mean and highest use of containers that have size cores each.
func (c *Cores) Observe(mean, highest, size float64, strain Strain, elapsed float64) {
	c.Seen.Add(mean, elapsed)
	if c.CeilingAge += elapsed; mean > c.Ceiling*noise || c.CeilingAge > c.Lifetime {
		c.Ceiling = 0
	}
	threads := 1.0
	if seen := c.Seen.Value(); seen > secondCore {
		threads = math.Ceil(seen / noise)
	}
	stalled, patience := false, online.Minute/2
	switch strain {
	case StrainHigh:
		stalled = highest > 0.75*threads
	case StrainUnknown:
		stalled, patience = threads == 1 && mean > 0.96, 3*online.Minute
	case StrainNone, StrainUsual:
	}
	roomy := size >= 1.3*threads
	if highest > secondCore {
		c.Doubt = 0
	} else if threads == 1 && roomy && highest > 0.5 && c.Ceiling == 0 && (strain == StrainHigh || strain == StrainUsual) {
		// The latency model can learn an event loop's curve well enough that it never stalls.
		if c.Doubt += elapsed; c.Doubt >= enoughDoubt {
			c.limit(threads, false)
		}
	}
	if !stalled || size < threads*noise {
		c.Stalled = 0
		return
	}
	// One sample may be noise, however long it stands for.
	if c.Stalled += min(elapsed, patience/2); c.Stalled >= patience && c.Ceiling == 0 {
		c.limit(threads, roomy)
	}
}

// limit sets the ceiling. One that is not sure is soon tried again: a pod that stalls near its own
// size may only have met a surge that the signals had yet to show.
func (c *Cores) limit(threads float64, sure bool) {
	least := 12 * online.Hour
	if sure {
		least = 21 * online.Day
	}
	c.Lifetime = online.Clamp(4*c.Lifetime, least, 365*online.Day)
	// Once it has lapsed, half a minute of misses brings it back.
	c.Ceiling, c.CeilingAge, c.Doubt = threads, 0, enoughDoubt-online.Minute/2
}

// Usable is how much of size the container can put to work.
func (c *Cores) Usable(size float64) float64 {
	if c.Ceiling > 0 {
		return min(size, c.Ceiling)
	}
	return size
}

// Trusted is the largest size worth trying. It runs a little ahead of the use seen, so that finding
// a ceiling costs a minute of high latency and not an outage.
func (c *Cores) Trusted() float64 {
	if c.Ceiling > 0 {
		return c.Ceiling
	}
	if seen := c.Seen.Value(); seen > noise {
		return 2 * seen
	}
	return 1.5
}
