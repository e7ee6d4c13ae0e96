package optimizer_test

import (
	"testing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func tenSmallPodsBoundToFourLarge(w *world, cores float64) {
	w.demand(cores)
	w.deploy(10, unlimited(0.1, 512*mi))
	w.bound(4, 4)
	w.policy.Containers = []v1alpha1.ContainerPolicy{{Name: "*", CPU: between("400m", "400m")}}
}

func TestLoweredMaximumWaitsForThePodsToGrow(t *testing.T) {
	each(t, setups, func(w *world) {
		tenSmallPodsBoundToFourLarge(w, 0.55)
		all := w.run(14 * minute)
		w.never(all[:1], "the count falls before the size has arrived", func(f frame) bool { return f.Replicas != 10 || f.cpu() != 0.4 })
		w.never(all, "ready pods have less CPU than the demand", frame.starved)
		w.expect("4×400m", all.last().Replicas == 4 && all.last().cpu() == 0.4)
	})
}

func TestLoweredMaximumDoesNotTakeNewPodsForIdle(t *testing.T) {
	each(t, setups[:1], func(w *world) {
		tenSmallPodsBoundToFourLarge(w, 0.55)
		for _, p := range w.pods {
			p.created, p.readyAt = w.now-2*tick, w.now-tick
		}
		w.expect("10 replicas until they have grown", w.run(tick).last().Replicas == 10)
		w.expect("4 replicas then", w.run(2*tick).last().Replicas == 4)
	})
}

func TestLoweredMaximumActsAtOnceWhereFewerPodsCarryTheLoad(t *testing.T) {
	each(t, setups[:1], func(w *world) {
		tenSmallPodsBoundToFourLarge(w, 0.1)
		w.expect("4 replicas", w.run(tick).last().Replicas == 4)
	})
}

func TestLoweredMaximumDoesNotWaitForRefusedGrowth(t *testing.T) {
	each(t, setups[:1], func(w *world) {
		tenSmallPodsBoundToFourLarge(w, 0.55)
		w.roomFor, w.refusal = 0.1, optimizer.ResizeDeferred
		w.expect("4 replicas once a node has refused", w.run(2*tick).last().Replicas == 4)
	})
}

func TestLoweredMaximumDoesNotWaitForAStuckRollout(t *testing.T) {
	each(t, only(func(s setup) bool { return !s.inPlace }), func(w *world) {
		tenSmallPodsBoundToFourLarge(w, 0.55)
		w.startup = day
		w.expect("4 replicas after a quarter of an hour", w.run(17*minute).last().Replicas == 4)
	})
}
