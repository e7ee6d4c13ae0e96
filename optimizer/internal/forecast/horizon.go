package forecast

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// exampleInterval is just under a minute, so that jitter in a 15-second loop skips no example.
	exampleInterval = 55.0
	examplesPerFit  = 10
	memoryHalfLife  = 3 * online.Day
	// leastSpread keeps a perfectly flat load from making every later error infinitely surprising.
	leastSpread = 0.005
)

// horizon predicts the peak over one distance ahead, and learns by checking its own predictions.
type horizon struct {
	// Centre predicts the logarithm of the peak, and Spread the size of Centre's error.
	Centre online.Regression `json:"centre"`
	Spread online.Regression `json:"spread"`
	// Errors counts the errors in units of the predicted spread.
	Errors      tail        `json:"errors"`
	RecentError online.Mean `json:"recentError"`
	UsualError  online.Mean `json:"usualError"`
	// LargestRise and LargestError fade slowly, and bound how far either is extrapolated.
	LargestRise  float64      `json:"largestRise"`
	LargestError float64      `json:"largestError"`
	Open         []prediction `json:"open,omitempty"`
	SinceFit     int          `json:"sinceFit"`
}

const spreadFeatureCount = 5

// With no experience, expect errors like the recent ones, and a few percent besides.
var spreadPrior = [spreadFeatureCount]float64{0.03, 0.4, 0.4}

// prediction is one forecast that waits for its outcome.
type prediction struct {
	Situation      situation                   `json:"situation"`
	SpreadFeatures [spreadFeatureCount]float64 `json:"spreadFeatures"`
	Centre         float64                     `json:"centre"`
	Spread         float64                     `json:"spread"`
	// Remaining is the time until the outcome is known, and Covers the time that the example stands for.
	Remaining float64 `json:"remaining"`
	Covers    float64 `json:"covers"`
	Peak      float64 `json:"peak"`
}

func (h *horizon) spreadFeatures(s *situation) [spreadFeatureCount]float64 {
	const minuteAverage, dayAverage = 2, 6
	return [...]float64{
		1, h.RecentError.Value, h.UsualError.Value,
		math.Abs(s.Features[minuteAverage]),
		// Low load is noisier, in proportion, than high load.
		s.Features[dayAverage] * h.UsualError.Value,
	}
}

func (h *horizon) predict(s *situation) Distribution {
	const largestSpread = 1.5
	features := h.spreadFeatures(s)
	rise := online.Clamp(h.Centre.Predict(s.Features[:], featurePrior[:]), -1-h.LargestRise, 0.15+h.LargestRise)
	least := max(leastSpread, 0.4*h.UsualError.Value)
	return Distribution{
		offset:   s.Offset,
		centre:   s.LogLoad + rise,
		spread:   online.Clamp(h.Spread.Predict(features[:], spreadPrior[:]), least, largestSpread),
		errors:   &h.Errors,
		furthest: 0.3 + 1.1*h.LargestError,
	}
}

func (h *horizon) expect(s situation, ahead, covers float64) {
	d := h.predict(&s)
	h.Open = append(h.Open, prediction{
		Situation: s, SpreadFeatures: h.spreadFeatures(&s),
		Centre: d.centre, Spread: d.spread, Remaining: ahead, Covers: covers,
	})
}

func (h *horizon) observe(elapsed, load float64) {
	open := h.Open[:0]
	for i := range h.Open {
		p := &h.Open[i]
		p.Peak = max(p.Peak, load)
		if p.Remaining -= elapsed; p.Remaining > 1 {
			open = append(open, *p)
		} else {
			h.learn(p)
		}
	}
	h.Open = open
}

func (h *horizon) learn(p *prediction) {
	const priorExamples, largestError = 15, 4
	miss := online.Clamp(math.Log(p.Peak+p.Situation.Offset)-p.Centre, -largestError, largestError)
	keep := online.Fade(p.Covers, memoryHalfLife)

	h.Centre.Add(p.Situation.Features[:], p.Centre+miss-p.Situation.LogLoad, 1, keep)
	h.Spread.Add(p.SpreadFeatures[:], math.Abs(miss), 1, keep)
	h.LargestRise = max(h.LargestRise*keep, p.Centre+miss-p.Situation.LogLoad)
	h.LargestError = max(h.LargestError*keep, miss)
	h.Errors.add(miss/p.Spread, keep)
	h.RecentError.Add(math.Abs(miss), p.Covers, 10*online.Minute)
	h.UsualError.Add(math.Abs(miss), p.Covers, 3*online.Hour)

	if h.SinceFit++; h.SinceFit >= examplesPerFit {
		h.Centre.Fit(featurePrior[:], priorExamples)
		h.Spread.Fit(spreadPrior[:], priorExamples)
		h.SinceFit = 0
	}
}
