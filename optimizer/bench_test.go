package optimizer_test

import (
	"testing"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// BenchmarkDecide times one Decision for 100 pods of two containers, after a day of learning.
func BenchmarkDecide(b *testing.B) {
	for _, s := range setups[:3] {
		b.Run(s.name, func(b *testing.B) {
			w := newWorld(b, s)
			w.bound(100, 200)
			w.app.load, w.app.sidecarCost, w.step = daily(3000, 6000), 0.001, 5*minute
			w.deploy(100, guaranteed(1, 512*mi), optimizer.Container{Name: "proxy", Request: optimizer.Resources{CPU: 0.1, Memory: 64 * mi}})
			w.run(day)
			w.step = tick
			timeDecisions(b, w)
		})
	}
}

// timeDecisions runs the world on, with the timer running for Decide alone.
func timeDecisions(b *testing.B, w *world) {
	b.Helper()
	for b.Loop() {
		b.StopTimer()
		obs := w.observe()
		b.StartTimer()
		decision := optimizer.Decide(&w.policy, w.state, &obs)
		b.StopTimer()
		w.carryOut(decision)
		b.StartTimer()
	}
}
