package optimizer_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func TestPauseHoldsInItsDirection(t *testing.T) {
	raised := func(f frame) bool { return f.Replicas > f.before.replicas || f.cpu() > f.before.sizes[0].Request.CPU }
	for _, direction := range []v1alpha1.PauseDirection{"", v1alpha1.PauseBoth, v1alpha1.PauseUp, v1alpha1.PauseDown} {
		t.Run("direction "+string(direction), func(t *testing.T) {
			each(t, setups, func(w *world) {
				w.policy.Pause = &v1alpha1.Pause{Direction: direction}
				w.demand(2)
				w.deploy(10, guaranteed(1, 512*mi))
				w.never(w.run(2*hour), "ready pods have less CPU than the demand", frame.starved)
				w.demand(14)
				w.run(30 * minute)
				w.expect("growth only if Down is paused", count(w.timeline, raised) > 0 == (direction == v1alpha1.PauseDown))
				w.expect("lowering only if Up is paused", count(w.timeline, frame.lowered) > 0 == (direction == v1alpha1.PauseUp))
				if direction != v1alpha1.PauseDown {
					w.expect("the pause named", w.timeline.last().Reason == v1alpha1.ReasonPaused)
				}
				w.policy.Pause = nil
				w.keepsService(w.run(hour).after(15 * minute))
			})
		})
	}
}

func TestPauseAtZeroSurvivesTogglingAndRestarts(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 20)
		w.demand(3)
		w.deploy(5, guaranteed(1, 512*mi))
		w.run(10 * minute)
		for range 10 {
			w.policy.Pause = &v1alpha1.Pause{Replicas: new(int32(0))}
			w.never(w.run(2*w.step), "pods run", func(f frame) bool { return f.Replicas != 0 || f.Reason != v1alpha1.ReasonPaused })
			w.restart()
			w.policy.Pause = nil
			w.never(w.run(w.step), "the pause lingers", func(f frame) bool { return f.Replicas < 2 || f.Reason == v1alpha1.ReasonPaused })
			w.restart()
		}
		w.keepsService(w.run(hour).after(10 * minute))
	})
}

func TestPausedReplicasMayLieOutsideTheBounds(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 8)
		w.policy.Pause = &v1alpha1.Pause{Replicas: new(int32(12))}
		w.demand(3)
		w.deploy(5, guaranteed(1, 512*mi))
		w.never(w.run(hour), "the paused shape is left", func(f frame) bool { return f.Replicas != 12 || f.resized() })
		w.policy.Pause = nil
		w.never(w.run(10*minute), "the maximum is passed", func(f frame) bool { return f.Replicas > 8 })
	})
}

func TestWorkloadScaledToZeroByHandIsLeftAlone(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 20)
		w.demand(3)
		w.deploy(5, guaranteed(1, 512*mi))
		w.run(hour)
		w.replicas = 0
		w.never(w.run(hour), "it is touched", func(f frame) bool { return f.changed() || f.Reason != v1alpha1.ReasonScaledToZero })
		w.replicas = 1
		w.keepsService(w.run(hour).after(15 * minute))
	})
}

func TestBoundsHoldWithNoMetrics(t *testing.T) {
	for name, start := range map[string]shape{
		"from below": {1, []optimizer.Container{guaranteed(0.1, 420*mi)}},
		"from above": {30, []optimizer.Container{guaranteed(4, 8*gi)}},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, setups, func(w *world) {
				w.bound(3, 10)
				w.policy.Containers = []v1alpha1.ContainerPolicy{{Name: "*", CPU: between("250m", "2"), Memory: between("512Mi", "2Gi")}}
				w.distort = blind(nil)
				w.deploy(start.replicas, start.sizes...)
				all := w.run(20 * minute)
				w.never(all, "the shape is not the nearest within bounds", func(f frame) bool {
					return f.Replicas != min(max(start.replicas, 3), 10) || f.Containers[0] != guaranteed(0.25, 512*mi) && f.Containers[0] != guaranteed(2, 2*gi)
				})
				w.expect("the bounds named", all[0].Reason == v1alpha1.ReasonOutOfBounds && slices.Contains([]string{
					"Container app requests 100m of CPU, but the policy or the namespace allows at least 250m.",
					"Container app requests 4000m of CPU, but the policy or the namespace allows at most 2000m.",
				}, all[0].Message))
			})
		})
	}
}

func TestDamagedCheckpointShrinksNothing(t *testing.T) {
	each(t, forDays, func(w *world) {
		w.demand(1)
		w.deploy(10, guaranteed(1, 4*gi))
		w.run(2 * w.step)
		checkpoint := w.state.Save()
		var err error
		w.state, err = optimizer.Restore(checkpoint[:len(checkpoint)/2])
		if err == nil {
			w.t.Fatal("half a checkpoint opens")
		}
		w.run(hour)
		w.restart()
		w.run(22 * hour)
		w.never(w.timeline, "something is lowered", frame.lowered)
		w.step = 10 * minute
		w.never(w.run(5*day), "memory is lowered before a week is seen", func(f frame) bool { return f.memory() < 4*gi })
		end := w.run(5 * day).last()
		w.expect("scaling to resume", end.totalCPU() < 2.5 && end.memory() < 4*gi)
	})
}

func TestClockThatJumpsIsEvidenceOfNothing(t *testing.T) {
	for _, jump := range []time.Duration{30 * day, -30 * day, hour, -hour} {
		t.Run(jump.String(), func(t *testing.T) {
			each(t, setups[:4], func(w *world) {
				w.demand(2)
				w.deploy(4, guaranteed(1, 4*gi))
				w.run(hour)
				w.note("the controller's clock jumps")
				w.distort = func(obs *optimizer.Observation) { obs.Time = obs.Time.Add(jump) }
				all := w.run(20 * minute)
				w.keepsService(all)
				w.never(all, "an hour's memory use passes for a day's", func(f frame) bool { return f.memory() < 4*gi })
				w.demand(6)
				w.keepsService(w.run(30 * minute).after(15 * minute))
			})
		})
	}
}

func TestHistoryLetsANewPolicyActAtOnce(t *testing.T) {
	for _, resolution := range []time.Duration{minute, 5 * minute} {
		t.Run(resolution.String(), func(t *testing.T) {
			each(t, setups[:4], func(w *world) {
				live := w.step
				w.bound(2, 100)
				w.app.load = daily(200*w.scale, 600*w.scale)
				w.deploy(w.scaled(20), guaranteed(1, 2*gi))
				w.recommend, w.step = true, hour
				w.run(5 * day)
				w.step = resolution
				w.run(2*day + 6*hour)
				w.log = transcript{}
				w.recommend, w.step = false, live
				soon := w.run(30 * minute).last()
				w.expect("CPU near the demand", soon.totalCPU() < 2*4*w.scale)
				w.expect("less memory", soon.memory() < 2*gi)
				w.run(6 * hour)
				w.keepsService(w.timeline.after(7*day + 6*hour))
			})
		})
	}
}

func TestReplicasAloneMeetASurgeWhileResizesAreQueued(t *testing.T) {
	each(t, inPlace, func(w *world) {
		w.demand(1)
		w.deploy(2, guaranteed(1, gi))
		calm := w.run(2 * hour).last()
		w.distort = func(obs *optimizer.Observation) { obs.ResizesQueued = true }
		w.demand(3)
		surge := w.run(20 * minute)
		w.never(surge, "the size changes", func(f frame) bool { return f.cpu() != calm.cpu() })
		w.keepsService(surge.after(5 * minute))
		w.expect("the reason for it", strings.Contains(surge.last().Message, "queued"))

		w.bound(1, surge.last().Replicas)
		w.demand(6)
		w.expect("larger pods once the count can grow no more", w.run(10*minute).last().cpu() > calm.cpu())
	})
}
