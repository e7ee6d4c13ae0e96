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
)

// noise is how far a sample may overshoot what a container really used.
const noise = 1.08

// Observe takes the mean and highest use of containers that have size cores each.
func (c *Cores) Observe(mean, highest, size float64, strain Strain, elapsed float64) {
	c.Seen.Add(mean, elapsed)
	if c.CeilingAge += elapsed; mean > c.Ceiling*noise || c.CeilingAge > c.Lifetime {
		c.Ceiling = 0
	}
	threads := max(1, math.Ceil(c.Seen.Value()/noise))
	stalled, patience := false, online.Minute/2
	switch strain {
	case StrainHigh:
		stalled = highest > 0.75*threads
	case StrainUnknown:
		stalled, patience = threads == 1 && mean > 0.96, 3*online.Minute
	case StrainNone:
	}
	if !stalled || size < threads*noise {
		c.Stalled = 0
		return
	}
	if c.Stalled += elapsed; c.Stalled >= patience && c.Ceiling == 0 {
		c.Lifetime = online.Clamp(4*c.Lifetime, 21*online.Day, 365*online.Day)
		c.Ceiling, c.CeilingAge = threads, 0
	}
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
