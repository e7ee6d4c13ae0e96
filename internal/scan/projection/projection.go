// Package projection finds what a workload would cost under a policy. It plays the workload's recorded CPU and memory
// usage to optimizer.Decide in a closed loop, under the rules and prices of its present Observation.
//
// It is a hundred times cheaper than the simulator, because it models no requests and so no latency, and takes steps of
// five minutes, each at the load of its busiest minute. It does no I/O.
package projection

import (
	"cmp"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/trimtab-autoscaler/trimtab/api/triggers"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

// The policy first runs unscored, in long steps, until it has seen a week's peak and has cut memory as far as it will.
const (
	settlingTime = 9 * 24 * time.Hour
	settlingStep = 30 * time.Minute
)

// Input is one workload. Nothing in it is changed.
type Input struct {
	// Spec is what the policy runs by. Its SLO, schedules and queries are not replayed.
	Spec        *v1alpha1.ScalingPolicySpec
	MemoryPeaks []workload.MemoryPeak
	// Live is the workload as the controller would see it now.
	Live *optimizer.Observation
	// Usage may be nil.
	Usage *signals.PastUsage
	// Autoscaled says that the replicas vary today, so that the present ones do not give the present cost.
	Autoscaled bool
}

// Result compares a workload as it is with the same under the policy, over the same history.
type Result struct {
	// Present is what the pods request now, with the mean cost of the workload as it is.
	Present optimizer.Shape
	// Projected is what the policy runs at the end of the history, with its mean cost. It is nil if no usage is known.
	Projected *optimizer.Shape
	// MinReplicas and MaxReplicas are the fewest and the most that the policy ran.
	MinReplicas, MaxReplicas int32

	// History is how much there was. It is zero if the only evidence is the present moment.
	History time.Duration
	// LatestPods is how many pods the history has at its end.
	LatestPods int32
	// FollowsReplicas says that the policy has metrics or triggers with no history, for which the recorded replicas stood in.
	FollowsReplicas bool
	// Shortfalls say how the workload, as it is, has less than it uses.
	Shortfalls []string
	// Limited is what kept the policy from the capacity that it wanted, if that was often so.
	Limited *optimizer.Limitation
	// SavingWithoutCPULimit is the mean of the Decisions'.
	SavingWithoutCPULimit float64
}

// Run gives the same Result for the same Input.
func Run(in Input) Result {
	live := in.Live
	spec, follows := replayable(in.Spec, live)
	p := newPast(live, in.Usage, live.Rules.Batch || live.Replicas == 0 || mayIdle(in.Spec) || sleeps(in.Spec))
	r := Result{Present: Present(live), FollowsReplicas: follows, Shortfalls: p.shortfalls(live)}
	if len(p.steps) == 0 || len(live.Containers) == 0 {
		return r
	}
	if !p.sampled {
		r.History, r.LatestPods = time.Duration(len(p.steps))*signals.UsageStep, p.steps[len(p.steps)-1].whole()
	}
	start := p.steps[0].at
	run := &run{Input: &in, loop: newLoop(p, &in, spec, start.Add(-settlingTime)), follows: follows}
	run.settle(start)
	run.score(&r)
	return r
}

// Present is what a workload's pods request now, and what that costs while they all run.
func Present(live *optimizer.Observation) optimizer.Shape {
	containers := podContainers(live)
	return optimizer.Shape{Replicas: live.Replicas, Containers: containers, CostPerHour: costOf(live, float64(live.Replicas), containers)}
}

// costOf is what pods cost an hour, with their accelerators. A part of a pod is one that runs for a part of the time.
func costOf(live *optimizer.Observation, pods float64, containers []optimizer.Container) (cost float64) {
	for _, c := range containers {
		cost += pods * (c.Request.CPU*live.Price.CPUHour + float64(c.Request.Memory)/quantity.GiB*live.Price.GiBHour)
	}
	if whole := wholePods(pods); whole > 0 {
		cost += live.Price.Accelerators(whole) * pods / float64(whole)
	}
	return cost
}

// wholePods rounds up, less the error of a sum of float32s.
func wholePods(pods float64) int32 { return int32(math.Ceil(pods - 1e-3)) }

func mayIdle(spec *v1alpha1.ScalingPolicySpec) bool {
	bounds := spec.Replicas
	return bounds != nil && (bounds.Min != nil && *bounds.Min == 0 || bounds.Idle != nil && *bounds.Idle == 0)
}

// sleeps says that a schedule of the policy scales the workload to zero.
func sleeps(spec *v1alpha1.ScalingPolicySpec) bool {
	return spec.Mode == v1alpha1.ModeApply && slices.ContainsFunc(spec.Schedules, func(s v1alpha1.Schedule) bool { return s.Sleep })
}

// replayable keeps of a policy's signals the targets on CPU and memory. dropped says that it had others that set replicas.
func replayable(full *v1alpha1.ScalingPolicySpec, live *optimizer.Observation) (spec *v1alpha1.ScalingPolicySpec, dropped bool) {
	spec = full.DeepCopy()
	// The loop carries each Decision out. In any other mode, the optimizer would also search for a size to propose.
	spec.Mode, spec.SLO, spec.GitOps, spec.Schedules = v1alpha1.ModeApply, nil, nil, nil
	if live.Rules.FixedReplicas {
		spec.Replicas = nil
	}
	if s := spec.Signals; s != nil {
		before := len(s.Metrics) + len(s.Triggers)
		s.Metrics = slices.DeleteFunc(s.Metrics, func(m autoscalingv2.MetricSpec) bool { return m.Resource == nil && m.ContainerResource == nil })
		s.Triggers = slices.DeleteFunc(s.Triggers, func(t v1alpha1.Trigger) bool { return !triggers.IsResource(t.Type) })
		dropped = spec.Replicas != nil && len(s.Metrics)+len(s.Triggers) < before
		s.Prometheus, s.ScalingModifiers = nil, nil
	}
	if spec.Replicas != nil {
		spec.Replicas.Idle, spec.Replicas.Fallback = nil, nil
	}
	return spec, dropped
}

// run is one workload's projection under way.
type run struct {
	*Input
	*loop
	follows bool
}

// today is how many pods the workload, as it is, runs in a step.
func (r *run) today(s *step) float64 {
	switch bounds := r.Spec.Replicas; {
	case r.Live.Rules.FixedReplicas, s.pods == 0:
		return s.pods
	case !r.Autoscaled && !sleeps(r.Spec):
		return float64(r.Live.Replicas)
	case bounds != nil && r.Spec.Adopts():
		// The autoscaler's bounds may have changed since.
		return min(max(s.pods, float64(*cmp.Or(bounds.Idle, bounds.Min, new(int32(1))))), float64(bounds.Max))
	}
	return s.pods
}

// todaysCost is what those pods cost an hour. Replicas that an autoscaler chose for smaller pods are not priced as today's.
func (r *run) todaysCost(s *step, scratch []optimizer.Container) float64 {
	copy(scratch, r.containers)
	for c, sample := range s.samples {
		if request := &scratch[c].Request; r.Autoscaled && sample.CPURequest > 0 && sample.MemoryRequest > 0 {
			request.CPU, request.Memory = min(request.CPU, math.Round(1000*float64(sample.CPURequest))/1000), min(request.Memory, int64(sample.MemoryRequest))
		}
	}
	return costOf(r.Live, r.today(s), scratch)
}

// play takes the step that ends at a time. It returns the pods that run at its end, and what it costs an hour.
func (r *run) play(s *step, at time.Time, length time.Duration) (pods, cost float64, decision optimizer.Decision) {
	pods = r.today(s)
	switch {
	case s.pods == 0 && !r.Live.Rules.Batch:
		return 0, 0, decision
	case r.spec.Replicas == nil:
		r.scale(wholePods(pods), at.Add(-length))
	case r.follows:
		// A metric that no size changes would have asked for the same replicas again.
		r.spec.Replicas.Min = new(min(max(wholePods(pods), 1), r.spec.Replicas.Max))
		fallthrough
	default:
		r.keepUp(s, at.Add(-length))
	}
	// The optimizer waits a while from when it sees a change. It is shown one at half a step, or the wait would take two.
	times := []time.Time{at.Add(-length / 2), at}
	if !r.changed {
		times = times[1:]
	}
	for _, now := range times {
		decision = r.decide(s, now)
		if r.spec.Replicas != nil {
			pods = float64(decision.Replicas)
		}
		cost += costOf(r.Live, pods, r.sizes) / float64(len(times))
	}
	return pods, cost, decision
}

// keepUp adds the pods that the controller, which decides twenty times a step, would have added as the load rose. A pod would
// otherwise be seen to use cores that no real one has, and be trusted with them.
func (r *run) keepUp(s *step, at time.Time) {
	var load, perPod float64
	for c, sample := range s.samples[:len(r.Live.Containers)] {
		if cores := float64(sample.CPU); cores > load {
			load, perPod = cores, max(r.containers[c].Request.CPU, r.sizes[c].Request.CPU, cores/s.pods)
		}
	}
	if load > 0 && r.spec.Pause == nil {
		r.scale(max(r.obs.Replicas, min(wholePods(load/perPod), r.spec.Replicas.Max)), at)
	}
}

// settle plays the history, over and over if it is short. Each long step has the last load and the most memory of those that it covers.
func (r *run) settle(end time.Time) {
	const stride = int(settlingStep / signals.UsageStep)
	merged := step{samples: make([]signals.PastSample, len(r.containers))}
	for i := range int(settlingTime / settlingStep) {
		merged.pods = 0
		clear(merged.samples)
		for j := i * stride; j < (i+1)*stride; j++ {
			s := &r.steps[j%len(r.steps)]
			for c := 0; s.pods > 0 && c < len(s.samples); c++ {
				peak := max(merged.samples[c].Memory, s.samples[c].Memory)
				merged.pods, merged.samples[c] = s.pods, s.samples[c]
				merged.samples[c].Memory = peak
			}
		}
		r.play(&merged, end.Add(time.Duration(i)*settlingStep-settlingTime), settlingStep)
	}
}

func (r *run) score(result *Result) {
	var today, projected, withoutLimit float64
	var limited int
	scratch := make([]optimizer.Container, len(r.containers))
	result.MinReplicas, result.Projected = math.MaxInt32, &optimizer.Shape{}
	for i := range r.steps {
		s := &r.steps[i]
		pods, cost, decision := r.play(s, s.at, signals.UsageStep)
		today, projected = today+r.todaysCost(s, scratch), projected+cost
		withoutLimit += decision.SavingWithoutCPULimit
		replicas := wholePods(pods)
		result.Projected.Replicas, result.MinReplicas, result.MaxReplicas = replicas, min(result.MinReplicas, replicas), max(result.MaxReplicas, replicas)
		if decision.Limited != nil {
			limited, result.Limited = limited+1, decision.Limited
		}
	}
	steps := float64(len(r.steps))
	// Recorded replicas at the maximum are no demand of the policy's own.
	if float64(limited) < oftenShare*steps || r.follows {
		result.Limited = nil
	}
	if r.spec.Replicas == nil {
		result.Projected.Replicas = r.Live.Replicas
	}
	result.Present.CostPerHour, result.SavingWithoutCPULimit = today/steps, withoutLimit/steps
	result.Projected.Containers, result.Projected.CostPerHour = r.sizes, projected/steps
}
