package optimizer_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// A policy without a timeout spares nothing, and so shows what scaling alone does.
func TestPodsThatShareTheirLoadAreNotWaitedFor(t *testing.T) {
	for name, serve := range map[string]func(*world){
		"requests":    func(*world) {},
		"short tasks": func(w *world) { w.consume(queue{}) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, withRules, func(w *world) {
				replicas := func(policy string) (all []int32) {
					w := newWorld(w.t, w.setup)
					w.set(`replicas: {min: 1, max: 100}` + policy)
					serve(w)
					w.deploy(12, guaranteed(1, 512*mi))
					for _, cores := range []float64{6, 2} {
						w.demand(cores)
						for _, f := range w.run(hour) {
							all = append(all, f.Replicas)
						}
					}
					return all
				}
				if got, want := replicas(``), replicas(`, busyTimeout: 0s`); !slices.Equal(got, want) || got[len(got)-1] > 6 {
					w.t.Errorf("got %v, want %v", got, want)
				}
			})
		})
	}
}

func TestPodsThatStayBusyDoNotCountAsTakingNewTasks(t *testing.T) {
	t.Parallel()
	p := newPool(t, 4, redisList)
	// A real clock's intervals are uneven, and a sample is now and then missing.
	p.distort = func(obs *optimizer.Observation) {
		obs.Time = obs.Time.Add(time.Duration(p.random.Int64N(int64(time.Second))))
		if p.now%(2*minute) == 0 {
			obs.Pods[0].Containers[0].Usage = optimizer.Usage{}
		}
	}
	p.hold(hour, 0)
	p.hold(20*minute, 1, 2, 3)
	p.run(22*minute + tick)
	p.expect(1, 0)
}

func TestCPUThatMovesTogetherShowsShortTasksAndNoiseDoesNot(t *testing.T) {
	t.Parallel()
	for _, pods := range []int{2, 3, 4, 8} {
		for _, noise := range []float64{0.1, 0.2, 0.4} {
			p := newPool(t, pods, backlogOnly)
			p.noise = noise
			p.run(minute)
			p.add(pods, 4*hour)
			p.run(4*hour - minute)
			if p.killed > 0 {
				t.Errorf("%d pods with noise of %v: %d tasks are lost", pods, noise, p.killed)
			}
		}
	}

	p := newPool(t, 8, backlogOnly)
	p.hold(day, 0, 1, 2, 3, 4, 5, 6, 7)
	for _, cores := range []float64{0.05, 0.08, 0.06, 0.09, 0.05, 0.07} {
		p.taskCPU = cores
		p.run(2 * minute)
	}
	if len(p.last.Busy) > 0 {
		t.Errorf("pods %q are still spared", p.last.Busy)
	}
}

func TestEqualTasksThatChangePhaseTogetherAreNotTakenForShortOnes(t *testing.T) {
	withEachSignal(t, func(t *testing.T, signals string) {
		p := newPool(t, 8, signals)
		p.edit(`replicas: {min: 1, max: 8}`)
		for range 3 {
			p.add(8, 30*minute)
			for i := range 60 {
				p.taskCPU = []float64{0.3, 0.3, 0.4}[i%3]
				p.run(minute)
			}
		}
		if p.killed > 0 || p.done != 24 {
			t.Errorf("%d tasks are lost, and %d of 24 done", p.killed, p.done)
		}
	})
}

// tinyTasks makes a pool look as if it finished so many tasks a second, each of 200 ms of CPU in 500 ms. Few fit in one
// pod's sample, so its CPU is noisy.
func (p *pool) tinyTasks(rate *float64) {
	const cpuEach, lengthEach = 0.2, 0.5
	count := func(mean float64) float64 { return max(0, math.Round(mean+math.Sqrt(mean)*p.random.NormFloat64())) }
	p.distort = func(obs *optimizer.Observation) {
		for i := range obs.Pods {
			if use := obs.Pods[i].Containers[0].Usage.CPU; use != nil {
				*use += count(*rate*tick.Seconds()/float64(len(obs.Pods))) * cpuEach / tick.Seconds()
			}
		}
		*obs.Queues[0].InFlight += count(*rate * lengthEach)
	}
}

func TestShortTasksSpreadThinlyOverManyPodsDoNotKeepThem(t *testing.T) {
	t.Parallel()
	for _, pods := range []int{15, 40, 100} {
		p, rate := newPool(t, pods, noArrivals+`, replicas: {max: 200}`), 0.5*float64(pods)
		p.tinyTasks(&rate)
		p.run(hour)
		if len(p.last.Busy) > 0 || len(p.pods) > pods/2 {
			t.Errorf("%d of %d pods are left, and %d spared: %s", len(p.pods), pods, len(p.last.Busy), p.last.Message)
		}

		// A long task among them is spared again.
		rate, p.taskCPU = 0, 0.3
		p.add(1, hour)
		p.run(70 * minute)
		if p.killed > 0 || p.done != 1 {
			t.Errorf("from %d pods: %d long tasks are lost, and %d done", pods, p.killed, p.done)
		}
	}
}

func TestAWorkerThatAcknowledgesLongTasksEarlyKeepsThem(t *testing.T) {
	t.Parallel()
	p := newPool(t, 40, noArrivals+`, replicas: {max: 60}`)
	p.taskCPU = 0.1
	// The queue counts only a few messages that were fetched ahead.
	p.distort = func(obs *optimizer.Observation) { *obs.Queues[0].InFlight = float64(1 + p.random.IntN(4)) }
	p.add(30, hour)
	p.run(70 * minute)
	if p.killed > 0 || p.done != 30 {
		t.Errorf("%d tasks are lost, and %d of 30 done", p.killed, p.done)
	}
}

func TestLongTasksThatATimerStartsInBatchesAreNotTakenForShortOnes(t *testing.T) {
	t.Parallel()
	for _, atOnce := range []int{1, 4} {
		for _, batch := range []float64{6, 24} {
			p := newPool(t, 2, noArrivals+`, replicas: {max: 300}`)
			p.atOnce, p.taskCPU = atOnce, 0.1
			// The messages in flight then jump about as those of short tasks do, and every pod works alike.
			for p.now < 4*hour {
				p.add(int(batch*(1+0.5*math.Sin(2*p.now.Hours()))), 150*time.Second)
				p.run(minute)
			}
			if p.killed > 0 {
				t.Errorf("batches of %v, %d at once: %d tasks are lost, and %d done", batch, atOnce, p.killed, p.done)
			}
		}
	}
}

func TestWaitForTasksOfUnknownLengthSaysHowToEndIt(t *testing.T) {
	t.Parallel()
	p, rate := newPool(t, 20, noArrivals+`, replicas: {max: 200}`), 30.0
	p.tinyTasks(&rate)
	p.size = unlimited(2, 512*mi)
	p.run(hour)
	if p.last.Reason != v1alpha1.ReasonPodsBusy || !strings.Contains(p.last.Message, "set spec.busyTimeout to 0s") {
		t.Fatalf("%s: %s", p.last.Reason, p.last.Message)
	}
	p.edit(`busyTimeout: 0s`)
	p.run(hour)
	if len(p.pods) >= 10 {
		t.Errorf("%d of 20 pods are left: %s", len(p.pods), p.last.Message)
	}
}
