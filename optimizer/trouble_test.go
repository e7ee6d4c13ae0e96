package optimizer_test

import (
	"math"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func TestCrashLoopIsNotScaledInto(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		pods := w.scaled(10)
		healthy := int(pods) * 2 / 5
		w.bound(pods, 200)
		w.policy.Containers = []v1alpha1.ContainerPolicy{{Name: "app", CPU: between("1", "1")}}
		w.demand(0.95 * float64(healthy))
		w.deploy(pods, guaranteed(1, 512*mi))
		w.run(hour)
		w.note("all but %d pods crash, and so does every new one", healthy)
		w.app.crashes = func(p *pod) bool { return p.serial >= healthy }
		all := w.run(2 * hour)
		w.note("the crashing pods are deleted")
		w.pods = w.readyPods()
		w.run(hour)
		w.never(w.timeline, "replicas more than double", func(f frame) bool { return f.Replicas > 2*pods })
		w.never(all.after(5*minute), "the failing pods are not named", func(f frame) bool { return f.limitation() != v1alpha1.ReasonPodsFailing })
		w.note("the bug is fixed")
		w.app.crashes = nil
		w.release()
		end := w.run(30 * minute).last()
		w.expect("the count from before", end.Replicas == pods && end.Limited == nil)
	})
}

func TestLatencyThatCPUDoesNotCureIsReportedAndNotBought(t *testing.T) {
	each(t, withSLO, func(w *world) {
		w.bound(2, 100)
		w.demand(4 * w.scale)
		w.deploy(w.scaled(6), guaranteed(1, 512*mi))
		before := w.run(4 * hour).last().totalCPU()
		w.note("the database slows down")
		w.app.dependency = 0.3 + 0.3*w.scale
		all := w.run(3 * hour)
		w.never(all, "CPU is bought", func(f frame) bool { return f.totalCPU() > 2.5*before })
		w.never(all.after(15*minute), "the cause is not named", func(f frame) bool { return f.limitation() != v1alpha1.ReasonLatencyNotCPUBound })
		w.never(all.after(hour), "the experiment is not given back", func(f frame) bool { return f.totalCPU() > 1.3*before })
		w.note("the database recovers")
		w.app.dependency = 0.02
		after := w.run(hour)
		w.keepsService(after.after(minute))
		w.expect("the shape from before", after.last().Limited == nil && after.last().totalCPU() <= 1.3*before)
	})
}

func TestOneHotPodBuysNoIdleReplicas(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 100)
		w.app.hotShare = 0.8
		w.demand(1.6 * w.scale)
		w.deploy(4, guaranteed(0.5, 512*mi))
		all := w.run(3 * hour)
		w.never(all, "replicas are bought", func(f frame) bool { return f.Replicas > 8 })
		w.never(all.after(hour), "the hot pod is overloaded, and nothing says so", func(f frame) bool {
			return f.latency >= timeout && f.limitation() != v1alpha1.ReasonLoadSkewed
		})
		w.expect("a size that carries the hot pod", all.last().latency < timeout)
	})
}

func TestSingleThreadedServiceGetsNoCoresThatItCannotUse(t *testing.T) {
	each(t, setups, func(w *world) {
		w.app.threads, w.app.memory, w.step = 1, uses(1800*mi), max(w.step, 2*tick)
		w.demand(5 * w.scale)
		w.deploy(w.scaled(16), guaranteed(0.5, 2*gi))
		all := w.run(day)
		w.atMost(len(all)/100, all, "pods are overloaded", func(f frame) bool { return f.latency >= timeout })
		w.keepsService(all.after(12 * hour))
		w.expect("no more than twice the CPU in use", all.last().totalCPU() <= 10*w.scale)
	})
}

func TestRefusedResizeIsMadeUpForWithReplicas(t *testing.T) {
	for _, refusal := range []optimizer.HeldResize{optimizer.ResizeDeferred, optimizer.ResizeInfeasible} {
		t.Run(string(refusal), func(t *testing.T) {
			each(t, inPlace, func(w *world) {
				w.bound(3, 100)
				w.demand(w.scale)
				w.deploy(3, guaranteed(0.8, 512*mi))
				w.roomFor, w.refusal = w.run(4*hour).last().cpu(), refusal
				w.note("the load triples, and no pod may grow")
				w.demand(3 * w.scale)
				all := w.run(3 * hour)
				w.keepsService(all.after(10 * minute))
				w.never(all.after(hour), "capacity runs away", func(f frame) bool { return f.totalCPU() > 9*w.scale })
				w.atMost(20, all.after(hour), "sizes are tried", frame.resized)
			})
		})
	}
}

func TestPendingPodsStopGrowth(t *testing.T) {
	each(t, setups, func(w *world) {
		w.policy.Resize, w.placeable = v1alpha1.ResizeNever, 5
		w.demand(2.5)
		w.deploy(4, guaranteed(1, 512*mi))
		w.run(hour)
		w.note("the load needs more than the 5 pods that find a node")
		w.demand(7)
		all := w.run(hour)
		most, settles := int32(25), 10*minute
		if w.bare {
			// Without a cause, pods that never start are taken for crashing ones, and get their one doubling.
			most, settles = 2*all.after(5 * minute)[0].Replicas, 30*minute
		}
		w.never(all, "pods pile up", func(f frame) bool { return f.Replicas > most })
		w.never(all.after(settles), "the count goes on changing", frame.changed)
		w.never(all.after(10*minute), "nothing is reported", func(f frame) bool {
			return f.Limited == nil || !w.bare && f.limitation() != v1alpha1.ReasonPodsPending
		})
		w.note("nodes arrive")
		w.placeable = 0
		after := w.run(hour)
		w.keepsService(after.after(10 * minute))
		w.expect("at most twice the CPU in use", after.last().totalCPU() <= 14 && after.last().Limited == nil)
	})
}

func TestQuotaStopsGrowthAndIsNamed(t *testing.T) {
	each(t, withRules, func(w *world) {
		w.rules.Quota = optimizer.Quota{RequestCPU: new(6.0), SurgePods: 1}
		w.demand(8)
		w.deploy(4, guaranteed(1, 512*mi))
		all := w.run(hour)
		w.never(all, "the quota is passed", func(f frame) bool { return f.totalCPU() > 6.0001 })
		w.expect("the quota used, and named", all.last().totalCPU() >= 5 && all.last().limitation() == v1alpha1.ReasonQuotaReached)
	})
}

// blind replaces every load signal with a value, or removes it for nil.
func blind(value *float64) func(*optimizer.Observation) {
	return func(obs *optimizer.Observation) {
		obs.RequestRate, obs.LatencySeconds = value, value
		for i := range obs.Pods {
			for j := range obs.Pods[i].Containers {
				obs.Pods[i].Containers[j].Usage = optimizer.Usage{CPU: value}
			}
		}
	}
}

func TestNoDataIsNotNoLoad(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		w.bound(2, 100)
		w.policy.Resize = v1alpha1.ResizeNever
		w.demand(28 * w.scale)
		w.deploy(w.scaled(40), guaranteed(1, 512*mi))
		for _, answer := range []struct {
			name  string
			value *float64
		}{{"nothing", nil}, {"NaN", new(math.NaN())}, {"infinity", new(math.Inf(1))}, {"a negative number", new(-1.0)}} {
			w.note("every query gives %s", answer.name)
			w.distort = blind(answer.value)
			all := w.run(20 * minute)
			w.never(all, "the shape changes", frame.changed)
			w.never(all, "the failed signal is not named", func(f frame) bool { return f.Reason != v1alpha1.ReasonSignalUnknown })
			w.note("the signals are back")
			w.distort = nil
			w.keepsService(w.run(20 * minute))
		}
	})
}

func TestCPUStillRaisesWhileQueriesFail(t *testing.T) {
	each(t, withSLO, func(w *world) {
		w.demand(3)
		w.deploy(5, guaranteed(1, 512*mi))
		w.run(4 * hour)
		w.distort = func(obs *optimizer.Observation) { obs.RequestRate, obs.LatencySeconds = nil, nil }
		w.demand(1)
		w.never(w.run(hour), "something is lowered", frame.lowered)
		w.demand(9)
		all := w.run(hour)
		w.never(all, "something is lowered", frame.lowered)
		w.never(all.after(15*minute), "ready pods have less CPU than the demand", frame.starved)
	})
}
