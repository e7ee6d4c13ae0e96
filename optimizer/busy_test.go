package optimizer_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

var workerSignals = map[string]string{
	"every signal": fullQueue, "no arrival rate": noArrivals, "backlog only": backlogOnly, "a query": withQuery,
	"a trigger": redisList, "a trigger with a delay": redisInTime,
}

func withEachSignal(t *testing.T, play func(t *testing.T, signals string)) {
	t.Parallel()
	for name, signals := range workerSignals {
		t.Run(name, func(t *testing.T) { play(t, signals) })
	}
}

func (p *pool) expectWait(text string) {
	p.t.Helper()
	if p.last.Reason != v1alpha1.ReasonPodsBusy || !strings.Contains(p.last.Message, text) {
		p.t.Errorf("after %v: %s: %s\nwant PodsBusy with %q", p.now, p.last.Reason, p.last.Message, text)
	}
}

func TestBatchesOfLongTasksRunOnceAndInTime(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*pool)
		// paid is the most pod time for each unit with a task.
		paid float64
	}{
		"one at a time":  {func(*pool) {}, 1.7},
		"CPU-bound":      {func(p *pool) { p.taskCPU = 0.49 }, 1.7},
		"a noisy idler":  {func(p *pool) { p.idleCPU, p.taskCPU = 0.04, 0.3 }, 1.7},
		"four at once":   {func(p *pool) { p.atOnce = 4 }, 2.2},
		"prefetch":       {func(p *pool) { p.prefetch = 1 }, 1.9},
		"from zero":      {func(p *pool) { p.edit(`replicas: {min: 0}`) }, 1.6},
		"newest first":   {func(p *pool) { p.rules.Removal = "" }, 2.2},
		"a StatefulSet":  {func(p *pool) { p.rules.Removal = ""; p.edit(`targetRef: {kind: StatefulSet}`) }, 2.2},
		"sized in place": {func(p *pool) { p.inPlace = true; p.edit(`resize: Auto`) }, 1.9},
		"by rollout":     {func(p *pool) { p.edit(`resize: Rollout`) }, 1.9},
	} {
		t.Run(name, func(t *testing.T) {
			withEachSignal(t, func(t *testing.T, signals string) {
				p := newPool(t, 2, signals)
				c.change(p)
				p.run(10 * minute)
				for range 4 {
					for _, length := range []time.Duration{5 * minute, 20 * minute, 40 * minute, 50 * minute} {
						p.add(2, length)
					}
					p.run(15 * minute)
					p.add(3, 30*minute)
					p.run(105 * minute)
				}
				// Pods take 30 s to start, and at most quadruple in a step. Without a delay to keep, a trigger's own formula
				// rules until the first long task has shown.
				paid, wait := float64(p.podTime)/float64(p.busyTime), 2*minute
				if signals == redisList {
					wait = 4 * minute
				}
				if p.killed > 0 || p.done != 44 || p.longestWait > wait || paid > c.paid || len(p.pods) > 1 {
					t.Errorf("%d tasks lost, %d of 44 done, the longest wait %v, %.2f times the busy pods paid for, %d pods at the end", p.killed, p.done, p.longestWait, paid, len(p.pods))
				}
			})
		})
	}
}

// CPU shows a task half a minute late, so a pod that has only just taken one may be removed.
func TestTasksThatArriveAtRandomAreSeldomLost(t *testing.T) {
	withEachSignal(t, func(t *testing.T, signals string) {
		for _, length := range []time.Duration{5 * minute, 40 * minute} {
			p := newPool(t, 2, signals+`, replicas: {max: 40}`)
			for range 12 * hour / tick {
				if p.random.Float64() < 6*tick.Seconds()/length.Seconds() {
					p.add(1, time.Duration((0.5+p.random.Float64())*float64(length)))
				}
				p.run(tick)
			}
			allowed, paid := p.done/50, float64(p.podTime)/float64(p.busyTime)
			if signals == withQuery {
				allowed = 0
			}
			if p.killed > allowed || paid > 2 {
				t.Errorf("tasks of %v: %d lost and %d done, with %.2f times the busy pods paid for", length, p.killed, p.done, paid)
			}
		}
	})
}

func TestIdlePodsAreTheOnesRemoved(t *testing.T) {
	withEachSignal(t, func(t *testing.T, signals string) {
		p := newPool(t, 6, signals)
		p.hold(hour, 1, 5)
		p.run(20 * minute)
		p.expect(2, 0)
		if want := []string{"pod-1", "pod-5"}; !slices.Equal(p.names(), want) || !slices.Equal(p.last.Busy, want) {
			t.Errorf("pods %q are left, and %q are called busy; want %q", p.names(), p.last.Busy, want)
		}
		p.expectWait("2 of 2 pods may be busy with tasks. A busy pod is waited for up to 6h (spec.busyTimeout).")
		p.run(50 * minute)
		p.expect(1, 0)
	})
}

func TestScaleDownStopsAtTheFirstBusyPodWhereItCannotChoose(t *testing.T) {
	for name, c := range map[string]struct {
		rule    optimizer.Removal
		distort func(*optimizer.Observation)
		want    int
	}{
		"the newest first": {"", nil, 10},
		"by ordinal, which is not the order of the names": {optimizer.RemoveHighestOrdinal, func(obs *optimizer.Observation) {
			slices.SortFunc(obs.Pods, func(a, b optimizer.Pod) int { return strings.Compare(a.Name, b.Name) })
		}, 10},
		"a pod that is not ready goes before a named one": {optimizer.RemoveNamed, func(obs *optimizer.Observation) {
			obs.Pods[9].ReadySince, obs.Pods[9].WasReady = time.Time{}, true
		}, 12},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, 12, redisList)
			p.rules.Removal, p.distort = c.rule, c.distort
			p.hold(hour, 9)
			p.run(20 * minute)
			p.expect(c.want, 0)
			p.expectWait("pod pod-9 would be removed first")
		})
	}
}

func TestOwnersDeletionCostRanksTheIdlePods(t *testing.T) {
	p := newPool(t, 4, redisList+`, replicas: {min: 3}`)
	p.distort = func(obs *optimizer.Observation) { obs.Pods[0].DeletionCost, obs.Pods[1].DeletionCost = -9, -5 }
	p.hold(hour, 0)
	p.run(10 * minute)
	if want := []string{"pod-0", "pod-2", "pod-3"}; !slices.Equal(p.names(), want) {
		t.Errorf("pods %q are left, want %q", p.names(), want)
	}
}

func TestNothingIsRemovedDuringARolloutWithBusyPods(t *testing.T) {
	p := newPool(t, 4, redisList)
	p.distort = func(obs *optimizer.Observation) { obs.RollingOut = true }
	p.hold(hour, 0)
	p.run(20 * minute)
	p.expect(4, 0)
}

func TestTasksThatUseNoCPUAreSparedByTheQueueOrTheQuery(t *testing.T) {
	for signals, want := range map[string]int{fullQueue: 6, noArrivals: 6, withQuery: 2} {
		p := newPool(t, 6, signals)
		p.taskCPU = 0
		p.hold(hour, 1, 5)
		p.run(50 * minute)
		p.expect(want, 0)
		p.run(25 * minute)
		p.expect(1, 0)
	}
}

func TestPodWithoutASignalIsNotIdle(t *testing.T) {
	for _, signals := range []string{redisList, redisList[:len(redisList)-1] + `, prometheus: {busyPods: t}}`} {
		p := newPool(t, 4, signals)
		p.distort = func(obs *optimizer.Observation) {
			last := &obs.Pods[len(obs.Pods)-1]
			last.Tasks, last.Containers[0].Usage = nil, optimizer.Usage{}
		}
		p.run(20 * minute)
		if want := []string{"pod-3"}; !slices.Equal(p.names(), want) {
			t.Errorf("pods %q are left, want %q", p.names(), want)
		}
	}
}

func TestLastPodStaysThroughItsTaskAndTheCooldown(t *testing.T) {
	withEachSignal(t, func(t *testing.T, signals string) {
		p := newPool(t, 0, signals+`, replicas: {min: 0}`)
		p.add(1, 3*hour)
		p.run(3 * hour)
		p.expect(1, 0)
		p.expectWait("may be busy with a task")
		p.run(4 * minute)
		p.expect(1, 0)
		p.run(6 * minute)
		p.expect(0, 0)
	})
}

func TestBusyTimeoutEndsTheWait(t *testing.T) {
	for policy, limit := range map[string]time.Duration{``: 6 * hour, `, busyTimeout: 90m`: 90 * minute, `, busyTimeout: 0s`: 0} {
		p := newPool(t, 2, redisList+`, replicas: {min: 0}`+policy)
		p.hold(day, 0)
		p.run(limit)
		if p.killed > 0 {
			t.Errorf("%q: the task is ended before %v", policy, limit)
		}
		p.run(6 * minute)
		if p.killed != 1 {
			t.Errorf("%q: the task is not ended after %v", policy, limit)
		}
	}
}

func TestCPUThatNeverChangesIsLearnedAsIdle(t *testing.T) {
	p := newPool(t, 0, redisList+`, replicas: {min: 0}`)
	p.idleCPU, p.taskCPU = 0.08, 0.4
	p.addPod(-hour)
	p.run(59 * minute)
	p.expect(1, 0)
	p.run(8 * minute)
	p.expect(0, 0)
	p.add(1, 30*minute)
	p.run(40 * minute)
	p.expect(0, 0)
}

func TestIdlePodsWithNoisyCPUGoWithinTheTimeout(t *testing.T) {
	t.Parallel()
	for _, signals := range []string{noArrivals, backlogOnly, redisList} {
		p := newPool(t, 0, signals+`, replicas: {min: 0}, busyTimeout: 2h`)
		p.taskCPU = 0.3
		// Each pod in turn collects garbage, for a minute in every three.
		p.distort = func(obs *optimizer.Observation) {
			for i := range obs.Pods {
				if use := obs.Pods[i].Containers[0].Usage.CPU; use != nil && (p.now+time.Duration(i)*minute)%(3*minute) < minute {
					*use += 0.03
				}
			}
		}
		p.add(8, 30*minute)
		// The tasks, the timeout, and the time that a scale-down takes.
		p.run(30*minute + 2*hour + 10*minute)
		p.expect(0, 0)
	}
}

func TestLoweredMaximumWaitsButAPauseDoesNot(t *testing.T) {
	withEachSignal(t, func(t *testing.T, signals string) {
		p := newPool(t, 5, signals+`, busyTimeout: 2h`)
		p.hold(day, 0, 2, 4)
		p.run(2 * minute)
		p.edit(`replicas: {max: 2}`)
		p.run(30 * minute)
		p.expect(3, 0)
		p.expectWait("3 of 3 pods")
		p.edit(`pause: {replicas: 1}`)
		p.run(tick)
		p.expect(1, 2)
	})
}

func TestSleepWaitsForBusyPodsUpToTheTimeout(t *testing.T) {
	const night = `, busyTimeout: 2h, schedules: [{name: night, start: "01:00", end: "09:00", timeZone: UTC, sleep: true}]`
	withEachSignal(t, func(t *testing.T, signals string) {
		p := newPool(t, 2, signals+night)
		p.run(50 * minute)
		p.add(1, hour)
		p.run(55 * minute)
		p.expect(1, 0)
		p.expectWait("The sleep of schedule night waits")
		p.run(10 * minute)
		p.expect(0, 0)

		// A queue that never empties keeps its pods busy, and gets no more of them.
		p = newPool(t, 2, signals+night+`, replicas: {max: 3}`)
		p.run(50 * minute)
		p.add(100, 25*minute)
		p.run(11 * minute)
		p.edit(`replicas: {max: 9}`)
		p.run(118 * minute)
		p.expect(3, 0)
		p.run(2 * minute)
		p.expect(0, 3)
	})
}

func TestSizeThatRestartsPodsWaitsForThemUnlessItEndsAnOutage(t *testing.T) {
	p := newPool(t, 2, redisList+`, resize: Rollout, containers: [{name: app, memory: {min: 1Gi}}]`)
	p.hold(hour, 0)
	p.run(55 * minute)
	p.expect(1, 0)
	p.expectWait("A size that restarts the pods waits")
	p.run(10 * minute)
	if p.killed > 0 || p.size.Request.Memory != gi {
		t.Errorf("%d tasks are lost, and the size is %v", p.killed, p.size)
	}

	p = newPool(t, 2, redisList+`, resize: Rollout`)
	p.hold(hour, 0)
	p.distort = func(obs *optimizer.Observation) { obs.Pods[1].Containers[0].LastOOMKill = obs.Time }
	p.run(tick)
	if p.last.Reason != v1alpha1.ReasonOOMKilled || !p.last.Restarts {
		t.Errorf("an OOM kill gives %+v", p.last)
	}
}

func TestOnlyIdlePodsAreEvicted(t *testing.T) {
	p := newPool(t, 4, fullQueue+`, resize: Auto, replicas: {min: 4}, containers: [{name: app, cpu: {min: 500m}}]`)
	p.inPlace = true
	p.hold(hour, 0)
	p.distort = func(obs *optimizer.Observation) {
		obs.SizedAtBirth = true
		for i := range 2 {
			obs.Pods[i].Resize, obs.Pods[i].Containers[0].Request.CPU = optimizer.ResizeDeferred, 0.2
		}
	}
	var evicted []string
	for range 20 {
		p.run(tick)
		evicted = append(evicted, p.last.Evict...)
	}
	if got := slices.Compact(evicted); !slices.Equal(got, []string{"pod-1"}) {
		t.Errorf("pods %q are evicted, want only pod-1", got)
	}
}

func TestMessagesBehindHeldPodsAreLateAtTheMaximum(t *testing.T) {
	t.Parallel()
	p := newPool(t, 4, fullQueue+`, replicas: {max: 4}`)
	p.add(5, hour)
	p.run(15 * minute)
	if p.last.Reason != v1alpha1.ReasonAtMaximum || p.last.SLO != optimizer.SLOBreached {
		t.Errorf("the reason is %s and the SLO is %s", p.last.Reason, p.last.SLO)
	}
}

func TestBusyPodsAreKnownAfterARestartWithOrWithoutACheckpoint(t *testing.T) {
	withEachSignal(t, func(t *testing.T, signals string) {
		for _, saved := range []bool{true, false} {
			p := newPool(t, 1, signals+`, replicas: {min: 0}`)
			p.add(4, hour)
			p.run(20 * minute)
			checkpoint := p.state.Save()
			p.state = &optimizer.State{}
			if saved {
				p.state, _ = optimizer.Restore(checkpoint)
			}
			p.run(hour)
			p.expect(0, 0)
		}
	})
}
