package forecast

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// Distribution is the coming peak load. It is valid until its Model next observes.
type Distribution struct {
	offset float64
	// centre and spread are in the logarithm of load plus offset.
	centre, spread float64
	errors         tails
	// furthest is a margin beyond any error seen, at which the tail ends.
	furthest float64
}

// Margin is the logarithm of how far load lies above the expected peak.
func (d *Distribution) Margin(load float64) float64 {
	return math.Log(max(0, load)+d.offset) - d.centre
}

// Exceeds is the chance that the peak passes the load with this Margin.
func (d *Distribution) Exceeds(margin float64) float64 {
	const taper = 0.25
	if margin >= d.furthest {
		return 0
	}
	return d.errors.above(margin/d.spread) * min(1, (d.furthest-margin)/taper)
}

// Quantile is the load that the peak passes with the given chance.
func (d *Distribution) Quantile(chance float64) float64 {
	return max(0, math.Exp(d.centre+min(d.spread*d.errors.inverse(chance), d.furthest))-d.offset)
}

const knotCount = 40

// The errors at which the tail is counted, in spreads: close together near zero and far apart in the tail.
var knots, priorAbove = func() (knots, above [knotCount]float64) {
	// Traffic has heavy tails, so before any evidence assume one.
	prior := distuv.StudentsT{Sigma: 1.2, Nu: 3}
	for i := range knots {
		knots[i] = 2 * math.Sinh(0.12*float64(i-10))
		above[i] = prior.Survival(knots[i])
	}
	return knots, above
}()

// tail is the observed share of errors above each knot.
type tail struct {
	Above [knotCount]float64 `json:"above"`
	Count float64            `json:"count"`
}

func (t *tail) add(spreads, keep float64) {
	t.Count = t.Count*keep + 1
	for i := range t.Above {
		// Spreading each error over its neighbours keeps a thinly sampled tail smooth.
		width := 0.3 + 0.2*math.Abs(knots[i])
		t.Above[i] = t.Above[i]*keep + online.Clamp(0.5+(spreads-knots[i])/(2*width), 0, 1)
	}
}

// tails reads one level's tail, drawn toward that of all levels, which is drawn toward the prior.
type tails struct{ all, level *tail }

func (t tails) atKnot(i int) float64 {
	const priorExamples = 60
	all := (t.all.Above[i] + priorExamples*priorAbove[i]) / (t.all.Count + priorExamples)
	pooledExamples := 300.0
	return (t.level.Above[i] + pooledExamples*all) / (t.level.Count + pooledExamples)
}

func (t tails) above(spreads float64) float64 {
	i := sort.SearchFloat64s(knots[:], spreads)
	switch i {
	case 0:
		return 1 - (1-t.atKnot(0))*knots[0]/spreads
	case knotCount:
		fall := knots[knotCount-1] / spreads
		return t.atKnot(knotCount-1) * fall * fall
	}
	along := (spreads - knots[i-1]) / (knots[i] - knots[i-1])
	return t.atKnot(i-1) + along*(t.atKnot(i)-t.atKnot(i-1))
}

func (t tails) inverse(chance float64) float64 {
	i := sort.Search(knotCount, func(i int) bool { return t.atKnot(i) <= chance })
	switch i {
	case 0:
		return knots[0]
	case knotCount:
		return knots[knotCount-1]
	}
	along := (t.atKnot(i-1) - chance) / (t.atKnot(i-1) - t.atKnot(i))
	return knots[i-1] + along*(knots[i]-knots[i-1])
}
