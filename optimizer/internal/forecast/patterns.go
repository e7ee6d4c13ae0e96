package forecast

import (
	"time"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// cycle divides a repeating period into slots.
type cycle struct {
	slotSeconds int64
	slots       int
	// share is how much of a slot each new visit replaces.
	share float32
}

var (
	hourly = cycle{slotSeconds: 60, slots: 60, share: 0.1}
	daily  = cycle{slotSeconds: 5 * 60, slots: 288, share: 0.35}
	weekly = cycle{slotSeconds: 15 * 60, slots: 672, share: 0.5}
)

// patterns holds the usual load by time. Hourly is a multiple of the hour's average.
type patterns struct {
	Hourly profile `json:"hourly"`
	Daily  profile `json:"daily"`
	Weekly profile `json:"weekly"`
}

type profile struct {
	// Slots is negative where nothing has been seen.
	Slots []float32 `json:"slots,omitempty"`
	// Surges has, for each slot, what its last visit saw if that was far above the usual.
	Surges []float32 `json:"surges,omitempty"`
	// Visit is the average in slot number Slot, counted from the epoch. It joins Slots when the slot
	// ends, so that the present is never mistaken for a pattern.
	Slot  int64       `json:"slot,omitempty"`
	Visit online.Mean `json:"visit"`
}

func (p *patterns) observe(at time.Time, elapsed, load, hourAverage float64) {
	if hourAverage > 0 {
		hourly.observe(&p.Hourly, at, elapsed, load/hourAverage, 1)
	}
	daily.observe(&p.Daily, at, elapsed, load, hourAverage)
	weekly.observe(&p.Weekly, at, elapsed, load, hourAverage)
}

func (c cycle) index(slot int64) int {
	n := int64(c.slots)
	return int((slot%n + n) % n)
}

func (c cycle) observe(p *profile, at time.Time, elapsed, value, typical float64) {
	if len(p.Slots) != c.slots {
		p.Slots = make([]float32, c.slots)
		for i := range p.Slots {
			p.Slots[i] = -1
		}
	}
	if slot := at.Unix() / c.slotSeconds; slot != p.Slot {
		if p.Visit.Known() {
			c.join(p, float32(p.Visit.Value), float32(typical))
		}
		p.Slot, p.Visit = slot, online.Mean{}
	}
	p.Visit.Add(value, elapsed, online.Day)
}

// join ends a visit. One surge is no pattern: it counts only as far as the visit before saw it too.
// typical stands for the usual value of a slot that has none yet.
func (c cycle) join(p *profile, seen, typical float32) {
	const surge = 1.25
	if len(p.Surges) != c.slots {
		p.Surges = make([]float32, c.slots)
	}
	usual, last, share := &p.Slots[c.index(p.Slot)], &p.Surges[c.index(p.Slot)], c.share
	if *usual < 0 {
		*usual, share = typical, 1
	}
	counted := seen
	if seen > surge**usual {
		counted, *last = max(min(seen, *last), *usual), seen
	} else {
		*last = 0
	}
	*usual += share * (counted - *usual)
}

// look returns the usual value now, and its highest over the next ahead seconds.
func (c cycle) look(p profile, at time.Time, ahead float64) (now, coming float64, ok bool) {
	if len(p.Slots) != c.slots {
		return 0, 0, false
	}
	first, last := at.Unix()/c.slotSeconds, (at.Unix()+int64(ahead))/c.slotSeconds
	for slot := first; slot <= last; slot++ {
		usual := float64(p.Slots[c.index(slot)])
		if usual < 0 {
			return 0, 0, false
		}
		coming = max(coming, usual)
	}
	return float64(p.Slots[c.index(first)]), coming, true
}
