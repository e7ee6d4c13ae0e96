package optimizer_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func TestInflatedRequestsSettleOnOneShape(t *testing.T) {
	transcribed(t, forDays, func(w *world) {
		w.bound(2, 100)
		w.demand(1.5 * w.scale)
		w.deploy(6, unlimited(2, gi))
		w.note("steady load of %.1f cores", 1.5*w.scale)
		all := w.run(4 * day)
		w.never(all.after(2*day), "the shape changes", frame.changed)
		w.never(all, "replicas multiply", func(f frame) bool { return f.Replicas > 9 })
		w.keepsService(all)
		w.expect("under twice the CPU in use", all.last().totalCPU() < 3*w.scale)
	})
}

func TestReplicasAndSizeDoNotUndoEachOther(t *testing.T) {
	transcribed(t, forDays, func(w *world) {
		pods := w.scaled(10)
		w.demand(0.7 * float64(pods))
		w.deploy(pods, guaranteed(1, 512*mi))
		w.note("steady load of 70 %% of the request")
		all := w.run(7 * day)
		w.never(all.after(2*day), "the shape changes", frame.changed)
		w.keepsService(all)
		share := all.last().totalCPU() / float64(pods)
		w.expect("at most a tenth more CPU", share <= 1.1)
		// An SLO may show that less headroom will do.
		w.expect("at most a tenth less CPU", share >= 0.9 || w.slo)
	})
}

func TestStartUpBurnIsNotLoad(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		// The same service with a quiet start shows what the request would have been.
		quiet := newWorld(w.t, w.setup)
		w.app.bootCPU, w.app.bootTail = 1.5*w.scale, 30*time.Second
		for _, v := range []*world{w, quiet} {
			v.bound(2, 10)
			v.startup = time.Duration(v.scaled(4)) * tick
			v.demand(0.4)
			v.deploy(2, unlimited(0.5, 512*mi))
			v.run(5 * hour)
			for range 3 {
				v.note("a release, whose pods burn %.1f cores until 30 s after they are ready", v.app.bootCPU)
				v.release()
				v.run(20 * minute)
			}
		}
		releases := w.timeline.after(5 * hour)
		w.never(releases, "replicas move", func(f frame) bool { return f.Replicas != 2 })
		// Where sizes go by rollout, a pod must start at its size, so the burn may keep a request from falling.
		w.never(releases, "the burn moves CPU by a tenth", func(f frame) bool {
			return f.cpu() > releases[0].cpu() || w.inPlace && math.Abs(f.cpu()/quiet.timeline[f.at/w.step].cpu()-1) >= 0.1
		})
	})
}

func TestStartUpBurnIsNotLoadToANewPolicy(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 10)
		w.startup, w.app.bootCPU, w.app.bootTail = minute, 1.5, 30*time.Second
		w.demand(0.4)
		w.deploy(2, unlimited(0.5, 512*mi))
		w.release()
		w.never(w.run(15*minute), "capacity is added", func(f frame) bool { return f.Replicas != 2 || f.cpu() > 0.55 })
	})
}

func TestSizeOnlyPolicyLowersRequestsAndLeavesReplicas(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		w.policy.Replicas = nil
		w.demand(0.9 * w.scale)
		w.deploy(3, unlimited(2, 512*mi))
		w.run(10 * minute)
		w.note("the controller is upgraded")
		w.restart()
		w.run(day)
		w.never(w.timeline, "replicas are written", func(f frame) bool { return f.Replicas != 3 || f.Goal.Replicas != 3 })
		w.never(w.timeline, "trouble is reported", func(f frame) bool { return f.Limited != nil || f.Reason == v1alpha1.ReasonSignalUnknown })
		w.keepsService(w.timeline)
		w.expect("under half the request", w.timeline.last().cpu() < 1)
	})
}

func TestNativeSidecarIsSized(t *testing.T) {
	transcribed(t, setups, func(w *world) {
		w.policy.Replicas = nil
		w.demand(1.8)
		w.app.sidecarCost = w.app.cost * 0.4 * w.scale / 0.6
		w.rules = optimizer.Rules{
			InitRequest: optimizer.Resources{CPU: 2}, PodMaxRequest: optimizer.Resources{CPU: 3},
			Containers: []optimizer.ContainerRules{{Name: "proxy", Sidecar: true}},
		}
		w.deploy(3, guaranteed(1, 512*mi), optimizer.Container{Name: "proxy", Request: optimizer.Resources{CPU: 0.1, Memory: 64 * mi}})
		w.note("the proxy uses %.0fm, and a one-off init container asks for 2 of the node's 3 cores", 400*w.scale)
		all := w.run(day)
		w.never(all, "other containers are named", func(f frame) bool { return len(f.Containers) != 2 })
		end := all.last()
		proxy := end.Containers[1].Request.CPU
		w.expect("a proxy that covers its use", proxy >= 0.4*w.scale && proxy < 0.8*w.scale)
		if !w.bare {
			w.never(all, "the pod outgrows the node", func(f frame) bool { return max(2, f.cpu())+f.Containers[1].Request.CPU > 3 })
			w.expect("a cost that counts the init container", end.CostPerHour >= 3*(2+proxy)*optimizer.DefaultPrice().CPUHour)
		}
	})
}

func TestIdleSidecarDoesNotHideTheBusyContainer(t *testing.T) {
	each(t, only(func(s setup) bool { return !s.slo }), func(w *world) {
		w.policy.Resize = v1alpha1.ResizeNever
		w.demand(3.8)
		w.app.sidecarCost = w.app.cost / 19
		proxy := guaranteed(1, 64*mi)
		proxy.Name = "proxy"
		w.deploy(4, guaranteed(1, 512*mi), proxy)
		w.expect("6 replicas", w.run(30*minute).last().Replicas == 6)
	})
}

func TestEveryStepBetweenShapesCarriesTheLoad(t *testing.T) {
	each(t, setups, func(w *world) {
		w.app.cost = 0.001
		w.demand(0.65)
		w.deploy(10, guaranteed(0.1, 512*mi))
		w.policy.Containers = []v1alpha1.ContainerPolicy{{Name: "app", CPU: between("100m", "100m")}}
		w.run(hour)
		w.note("the policy asks for pods of 400m")
		w.policy.Containers[0].CPU = between("400m", "400m")
		few := w.run(4 * hour).last()
		w.expect("a few large pods", few.cpu() == 0.4 && few.Replicas <= 4)
		w.note("the policy asks for 10 pods, of any size")
		w.policy.Containers[0].CPU = between("100m", "400m")
		w.bound(10, 100)
		many := w.run(8 * hour).last()
		w.expect("many small pods", many.cpu() < 0.2 && many.Replicas == 10)
		w.never(w.timeline, "ready pods have less CPU than the demand", frame.starved)
	})
}

func TestManySmallPodsMergeSafelyUnderAnSLO(t *testing.T) {
	each(t, withSLO, func(w *world) {
		w.bound(2, 100)
		w.app.cost = 0.001
		w.app.load, w.step = daily(500*w.scale, 650*w.scale), minute
		w.deploy(w.scaled(10), guaranteed(0.1, 512*mi))
		all := w.run(4 * day)
		w.never(all, "ready pods have less CPU than the demand", frame.starved)
		w.expect("fewer pods, since each pays for its memory", all.last().Replicas <= w.scaled(5))
	})
}

func TestReleaseThatChangesTheCostOfARequestIsRelearned(t *testing.T) {
	each(t, setups, func(w *world) {
		w.demand(3 * w.scale)
		w.deploy(w.scaled(5), guaranteed(1, 512*mi))
		before := w.run(6 * hour).last().totalCPU()
		w.note("requests cost 80 %% more")
		w.app.cost *= 1.8
		w.release()
		w.keepsService(w.run(2 * hour).after(10 * minute))
		w.note("requests cost what they did")
		w.app.cost /= 1.8
		w.release()
		after := w.run(2 * hour)
		w.keepsService(after.after(10 * minute))
		w.expect("the CPU given back", after.last().totalCPU() <= 1.35*before)
	})
}

func TestOvershootAfterALoadStepIsGivenBack(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 100)
		w.demand(2 * w.scale)
		w.deploy(w.scaled(3), guaranteed(1, 512*mi))
		w.run(4 * hour)
		w.note("the load is four times as high")
		w.demand(8 * w.scale)
		all := w.run(4 * hour)
		w.keepsService(all.after(10 * minute))
		w.never(all, "capacity runs away", func(f frame) bool { return f.totalCPU() > 4*8*w.scale })
		w.never(all.after(hour), "the overshoot is kept", func(f frame) bool { return f.totalCPU() > 1.75*8*w.scale })
		w.atMost(2, all.after(2*hour), "the shape changes", frame.changed)
	})
}

func TestDailyLoadIsFollowedWithinTheSLO(t *testing.T) {
	each(t, setups, func(w *world) {
		w.bound(2, 100)
		w.step = minute
		w.app.load = daily(200*w.scale, 1200*w.scale)
		w.deploy(w.scaled(6), guaranteed(1, 512*mi))
		w.run(2 * day)
		third := w.run(day)
		w.keepsService(third)
		resizes := 1
		if w.inPlace {
			resizes = 150
		}
		w.atMost(resizes, third, "pods are resized", frame.resized)
		mean := 0.0
		for _, f := range third {
			mean += f.totalCPU() / float64(len(third))
		}
		w.expect("a mean request under the day's peak demand", mean < 12*w.scale)
	})
}

func TestRequestsAndLimitsKeepTheirRatioAndNoneIsAdded(t *testing.T) {
	each(t, setups, func(w *world) {
		w.set(`replicas: null, containers: [{name: "*", controlledValues: RequestsAndLimits}]`)
		w.app.sidecarCost = w.app.cost / 4
		w.deploy(2,
			optimizer.Container{Name: "app", Request: optimizer.Resources{CPU: 0.4, Memory: 256 * mi}, Limit: optimizer.Resources{CPU: 1, Memory: 768 * mi}},
			optimizer.Container{Name: "proxy", Request: optimizer.Resources{CPU: 0.05, Memory: 16 * mi}})
		for _, load := range []float64{0.3, 2, 0.2, 1} {
			w.demand(load * w.scale)
			w.run(2 * hour)
		}
		w.expect("several sizes", count(w.timeline, frame.resized) >= 2)
		w.never(w.timeline, "a limit is added", func(f frame) bool { return f.Containers[1].Limit != optimizer.Resources{} })
		w.never(w.timeline, "a ratio drifts", func(f frame) bool {
			limit := f.Containers[0].Limit
			return math.Abs(limit.CPU-2.5*f.cpu()) > 0.0011 || limit.Memory != 3*f.memory()
		})
	})
}

func TestUnappliedMemoryRaiseDoesNotHideTheGoal(t *testing.T) {
	each(t, setups, func(w *world) {
		w.recommend, w.app.memory = true, uses(510*mi)
		w.demand(2)
		w.deploy(12, guaranteed(2, 512*mi))
		goal := w.run(4 * hour).last().Goal
		size := goal.Containers[0].Request
		w.expect("a goal with more memory and far less CPU", size.Memory > 512*mi && float64(goal.Replicas)*size.CPU < 5)
	})
}

func TestRecommendationIsQuietAndWhereApplyingWouldEnd(t *testing.T) {
	each(t, setups, func(w *world) {
		applied := newWorld(w.t, w.setup)
		for _, v := range []*world{w, applied} {
			v.recommend, v.step = v == w, max(v.step, 2*tick)
			v.bound(2, 100)
			v.demand(2 * v.scale)
			v.deploy(12, guaranteed(2, 512*mi))
			v.run(8 * hour)
		}
		late := w.timeline.after(4 * hour)
		goals := slices.CompactFunc(slices.Clone(late), func(a, b frame) bool { return a.Goal.CostPerHour == b.Goal.CostPerHour })
		w.expect("a goal that moves at most once in four steady hours", len(goals) <= 2)
		goal := late.last().Goal
		w.note("applying ends at %s", describe(applied.replicas, applied.template))
		// Latency has been seen only on idle pods, so the goal may keep more headroom.
		w.expect("a goal near the cost of applying", math.Abs(goal.CostPerHour/applied.timeline.last().CostPerHour-1) < 0.35)
		w.expect("a goal that carries the load", float64(goal.Replicas)*goal.Containers[0].Request.CPU > 2.1*w.scale)
	})
}

func TestRecommendationForFlatLoadIsAppliedDaysLater(t *testing.T) {
	// With an SLO, the way down takes several trials.
	each(t, slices.DeleteFunc(slices.Clone(forDays), func(s setup) bool { return s.slo }), func(w *world) {
		w.recommend = true
		w.bound(2, 4)
		w.demand(0.2)
		w.deploy(2, guaranteed(1.3, 512*mi))
		promised := w.run(3 * day).last().Goal.Containers[0].Request.CPU
		w.expect("a recommendation of less CPU", promised < 1.3)
		w.recommend = false
		w.expect("the recommended CPU", w.run(2 * hour).last().Containers[0].Request.CPU <= promised)
	})
}
