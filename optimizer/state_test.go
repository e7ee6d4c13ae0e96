package optimizer_test

import (
	"testing"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func TestEarlierPeakIsCoveredUntilAWeekHasBeenSeen(t *testing.T) {
	each(t, setups[:1], func(w *world) {
		w.step = 5 * minute
		w.demand(0.6)
		w.deploy(2, guaranteed(0.5, 3*gi))
		w.distort = func(*optimizer.Observation) { w.state.CoverEarlierPeak("app", 2*gi) }
		w.never(w.run(7*day), "memory is under the earlier peak", func(f frame) bool { return f.memory() < 2*gi })
		w.expect("a peak that never came again given back", w.run(4*day).last().memory() < gi)
	})
}
