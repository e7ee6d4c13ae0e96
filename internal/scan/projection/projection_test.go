package projection

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals"
	"github.com/trimtab-autoscaler/trimtab/signals/prometheus"
)

const (
	steps = 288
	// podPerHour is the default price of one core and one GiB.
	podPerHour = 0.0336 + 0.0045
)

// level is a day of four pods of one core and 1 GiB, which each use a fifth of both. change may alter each step.
func level(change func(step int, s *signals.PastSample)) Input {
	now := time.Date(2026, time.January, 6, 0, 0, 0, 0, time.UTC)
	size := optimizer.Container{Name: "app", Request: optimizer.Resources{CPU: 1, Memory: quantity.GiB}, Limit: optimizer.Resources{Memory: quantity.GiB}}
	live := &optimizer.Observation{Time: now, Replicas: 4, Containers: []optimizer.Container{size}, InPlace: true, SizedAtBirth: true, Price: optimizer.DefaultPrice()}
	for range 4 {
		live.Pods = append(live.Pods, optimizer.Pod{Containers: []optimizer.PodContainer{{Name: "app", Request: size.Request, Limit: size.Limit}}})
	}
	samples := make([]signals.PastSample, steps)
	for i := range samples {
		samples[i] = signals.PastSample{Pods: 4, CPU: 0.8, HasCPU: true, BusiestCPU: 0.2, Memory: 0.2 * quantity.GiB}
		if change != nil {
			change(i, &samples[i])
		}
	}
	span := prometheus.Span{Start: now.Add(-(steps - 1) * signals.UsageStep), Step: signals.UsageStep, Steps: steps}
	return Input{Spec: &v1alpha1.ScalingPolicySpec{}, Live: live, Usage: &signals.PastUsage{Span: span, Containers: map[string][]signals.PastSample{"app": samples}}}
}

func adopting(in Input, minReplicas int32) Input {
	in.Autoscaled, in.Spec = true, &v1alpha1.ScalingPolicySpec{
		Adopt: new(true), Replicas: &v1alpha1.ReplicaBounds{Min: &minReplicas, Max: 10},
		Signals: &v1alpha1.Signals{Metrics: []autoscalingv2.MetricSpec{autoscalers.CPUMetric(70)}},
	}
	return in
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= 0.02) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestAGapIsNeitherFreeNorIdle(t *testing.T) {
	whole, gapped := Run(adopting(level(nil), 1)), Run(adopting(level(func(step int, s *signals.PastSample) {
		if step >= 100 && step < 200 {
			*s = signals.PastSample{}
		} else if step == 200 {
			s.CPU /= 4
		}
	}), 1))
	near(t, "the present cost", gapped.Present.CostPerHour, 4*podPerHour)
	near(t, "the projected cost", gapped.Projected.CostPerHour, whole.Projected.CostPerHour)
	if want := (steps - 101) * signals.UsageStep; gapped.History != want {
		t.Errorf("the history is %v, want %v", gapped.History, want)
	}
}

func TestAWorkerThatSleepsPaysOnlyWhileAwake(t *testing.T) {
	in := adopting(level(func(step int, s *signals.PastSample) {
		if step >= steps/2 {
			*s = signals.PastSample{}
		}
	}), 0)
	in.Spec.Signals = &v1alpha1.Signals{Triggers: []v1alpha1.Trigger{{Type: "redis"}}}
	got := Run(in)
	near(t, "the present cost", got.Present.CostPerHour, 2*podPerHour)
	if !got.FollowsReplicas || got.MinReplicas != 0 || got.MaxReplicas < 4 || got.Projected.CostPerHour > got.Present.CostPerHour/2 {
		t.Errorf("got %+v, projected %+v", got, got.Projected)
	}
}

func TestWhatWasSavedBeforeIsNotPromisedAgain(t *testing.T) {
	many := func(step int, s *signals.PastSample) {
		if step < steps/2 {
			s.Pods, s.BusiestCPU, s.CPURequest, s.MemoryRequest = 8, 0.1, 0.5, quantity.GiB/2
		}
	}
	near(t, "the cost of replicas that were halved by hand", Run(level(many)).Present.CostPerHour, 4*podPerHour)
	near(t, "the cost of an HPA whose pods were half as large", Run(adopting(level(many), 1)).Present.CostPerHour, 4*podPerHour)
}

func TestPeaksAreSizedFor(t *testing.T) {
	spike := Run(level(func(step int, s *signals.PastSample) {
		if step == 7 {
			s.Memory = 0.7 * quantity.GiB
		}
	}))
	if memory := spike.Projected.Containers[0].Request.Memory; float64(memory) < 0.7*quantity.GiB {
		t.Errorf("%d bytes do not cover one step's peak", memory)
	}
	leader := Run(level(func(_ int, s *signals.PastSample) { s.BusiestCPU = 0.65 }))
	if cpu := leader.Projected.Containers[0].Request.CPU; cpu < 0.65 {
		t.Errorf("%g cores do not cover the busiest pod", cpu)
	}
	in := level(nil)
	in.Live.Pods[2].Containers[0].LastOOMKill = in.Live.Time.Add(-3 * time.Hour)
	killed := Run(in)
	if limit := killed.Projected.Containers[0].Limit.Memory; limit <= quantity.GiB || !strings.Contains(strings.Join(killed.Shortfalls, ""), "OOM-killed") {
		t.Errorf("after an OOM kill the limit is %d, and the shortfalls are %q", limit, killed.Shortfalls)
	}
}

func TestAnInjectedSidecarIsPaidForAndNotSized(t *testing.T) {
	in, proxy := level(nil), optimizer.Resources{CPU: 1, Memory: quantity.GiB}
	for i := range in.Live.Pods {
		in.Live.Pods[i].Containers = append(in.Live.Pods[i].Containers, optimizer.PodContainer{Name: "proxy", Request: proxy})
	}
	got := Run(in)
	near(t, "the present cost", got.Present.CostPerHour, 8*podPerHour)
	app := got.Projected.Containers[0].Request
	near(t, "the projected cost", got.Projected.CostPerHour, 4*(podPerHour+0.0336*app.CPU+0.0045*float64(app.Memory)/quantity.GiB))
	if app.CPU > 0.4 || got.Projected.Containers[1].Request != proxy {
		t.Errorf("got %+v", got.Projected.Containers)
	}
}

func TestUnknownUsagePromisesNothing(t *testing.T) {
	in := level(nil)
	in.Usage = nil
	if got := Run(in); got.Projected != nil {
		t.Errorf("got %+v", got.Projected)
	}
	got := Run(level(func(_ int, s *signals.PastSample) { s.Memory = 0 }))
	if got.Projected.CostPerHour < got.Present.CostPerHour*0.999 {
		t.Errorf("without memory usage, %g becomes %g", got.Present.CostPerHour, got.Projected.CostPerHour)
	}
}

func TestAWorkloadThatAScheduleScalesToZeroIsNotPricedAsAwake(t *testing.T) {
	for _, replicas := range []int32{0, 4} {
		halfAsleep := func() Input {
			return level(func(step int, s *signals.PastSample) {
				if replicas == 0 && step >= steps/2 || replicas > 0 && step >= steps/4 && step < 3*steps/4 {
					*s = signals.PastSample{}
				}
			})
		}
		for name, in := range map[string]Input{"an HPA's": adopting(halfAsleep(), 2), "fixed": halfAsleep()} {
			in.Spec.Mode, in.Spec.Schedules = v1alpha1.ModeApply, []v1alpha1.Schedule{{Name: "night", Sleep: true}}
			in.Live.Replicas, in.Live.Pods = replicas, in.Live.Pods[:replicas]
			near(t, fmt.Sprintf("the cost of %s replicas, now at %d,", name, replicas), Run(in).Present.CostPerHour, 2*podPerHour)
		}
	}
}

// A scan makes over a million Decisions, and each weighs dozens of pods.
func TestAStepAllocatesNothingForEachPodThatItWeighs(t *testing.T) {
	in := adopting(level(func(step int, s *signals.PastSample) { s.CPU *= 1.5 + float32(math.Sin(float64(step)/40)) }), 1)
	const allSteps, limit = steps + float64(settlingTime/settlingStep), 150
	if each := testing.AllocsPerRun(1, func() { Run(in) }) / allSteps; each > limit {
		t.Errorf("a step makes %.0f allocations, want at most %d", each, limit)
	}
}
