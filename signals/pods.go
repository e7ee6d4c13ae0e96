package signals

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/metricsapi"
)

// firstReport is how far apart the kubelet may stamp a pod's start and its first Ready condition.
const firstReport = 2 * time.Second

func (r *Reader) readPods(ctx context.Context, now time.Time, w *workload.Workload) ([]optimizer.Pod, []Problem) {
	pods := w.LivePods()
	if len(pods) == 0 && (w.Replicas == 0 || w.Batch) {
		return nil, nil
	}
	samples, err := r.usage.Namespace(ctx, now, w.Namespace)
	seen := slices.Grow([]optimizer.Pod(nil), len(pods))
	for _, pod := range pods {
		seen = append(seen, observePod(now, pod, samples[pod.Name]))
	}
	switch {
	case err != nil:
	case len(pods) == 0:
		err = fetch.Errorf(v1alpha1.ReasonNoData, "%s owns no pods to measure; see its events for why none is created", w)
	default:
		err = checkSampled(now, seen, samples)
	}
	if err != nil {
		return seen, []Problem{newProblem(podMetricsSignal, err)}
	}
	return seen, nil
}

// checkSampled fails when no pod has usage although some should. One pod without is routine.
func checkSampled(now time.Time, pods []optimizer.Pod, samples metricsapi.Usage) error {
	var overdue, stale bool
	for _, pod := range pods {
		if slices.ContainsFunc(pod.Containers, func(c optimizer.PodContainer) bool { return c.Usage != optimizer.Usage{} }) {
			return nil
		}
		if pod.ReadySince.IsZero() {
			continue
		}
		sample, sampled := samples[pod.Name]
		stale = stale || sampled && now.Sub(sample.Time) > metricsapi.MaxAge
		overdue = overdue || now.Sub(pod.ReadySince) > metricsapi.MaxAge
	}
	switch {
	case stale:
		return fetch.Errorf(v1alpha1.ReasonStaleData, "every sample is more than %.0f minutes old; check metrics-server's log and the nodes' clocks", metricsapi.MaxAge.Minutes())
	case overdue:
		return fetch.Errorf(v1alpha1.ReasonNoData, "the metrics API has no sample of these pods; check `kubectl top pods` and metrics-server's log")
	}
	return nil
}

// observePod describes a pod. The sample is its latest usage, or the zero Sample.
func observePod(now time.Time, pod *corev1.Pod, sample metricsapi.PodUsage) optimizer.Pod {
	seen := optimizer.Pod{Name: pod.Name, Created: pod.CreationTimestamp.UTC(), Resize: heldResize(pod), DeletionCost: workload.DeletionCost(pod)}
	if ready, since := workload.Readiness(pod); ready {
		seen.ReadySince = since
	} else {
		seen.Waiting, seen.Pending = waiting(now, pod), pod.Status.Phase == corev1.PodPending
		// The condition is false from the pod's start, so any later change of it was from true.
		seen.WasReady = pod.Status.StartTime != nil && since.Sub(pod.Status.StartTime.Time) > firstReport
	}
	// A StatefulSet's pod shares its name with the one before it, whose sample may still be served.
	current := now.Sub(sample.Time) <= metricsapi.MaxAge && !sample.Time.Before(seen.Created)

	containers := workload.Containers(&pod.Spec)
	seen.Containers = slices.Grow(seen.Containers, len(containers))
	for _, spec := range containers {
		status := workload.ContainerStatus(pod, spec.Name)
		// The kubelet may have deferred or refused the size in the spec.
		has := &spec.Resources
		if status.Resources != nil {
			has = status.Resources
		}
		container := optimizer.PodContainer{
			Name:        spec.Name,
			Request:     workload.Amount(has.Requests),
			Limit:       workload.Amount(has.Limits),
			LastOOMKill: workload.LastOOMKill(status),
			LastRestart: workload.LastCrash(pod, spec),
		}
		if current && sampledThisRun(status.State, sample.Time) {
			container.Usage, seen.Sampled = sample.Of(spec.Name), sample.Time.UTC()
		}
		seen.Containers = append(seen.Containers, container)
	}
	return seen
}

// finishedOOMKills returns each container's newest OOM kill among finished pods, in order of name. A
// Job's pod ends with the kill, so no live pod ever shows it.
func finishedOOMKills(now time.Time, pods []*corev1.Pod) []optimizer.PodContainer {
	newest := map[string]optimizer.PodContainer{}
	for _, pod := range pods {
		if !workload.Finished(pod) {
			continue
		}
		for _, container := range observePod(now, pod, metricsapi.PodUsage{}).Containers {
			if container.LastOOMKill.After(newest[container.Name].LastOOMKill) {
				newest[container.Name] = container
			}
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b optimizer.PodContainer) int { return strings.Compare(a.Name, b.Name) })
}

func sampledThisRun(state corev1.ContainerState, sampled time.Time) bool {
	if state.Running != nil {
		return !sampled.Before(state.Running.StartedAt.Time)
	}
	return state.Waiting == nil && state.Terminated == nil
}

func heldResize(pod *corev1.Pod) optimizer.HeldResize {
	switch reason, _ := workload.HeldResize(pod); reason {
	case v1alpha1.ReasonResizeInfeasible:
		return optimizer.ResizeInfeasible
	case v1alpha1.ReasonResizeDeferred:
		return optimizer.ResizeDeferred
	default:
		return ""
	}
}

func waiting(now time.Time, pod *corev1.Pod) optimizer.PodWait {
	switch {
	case workload.Unschedulable(pod):
		return optimizer.WaitUnschedulable
	case workload.Crashing(now, pod):
		return optimizer.WaitCrashing
	}
	return ""
}

const (
	// A surge is a rise by surgeFactor or more, to busyShare of the request or more: from 0.4 to 0.5 of
	// a core requested, or from 1.2 to 1.5. Less than that can wait for the policy's next evaluation.
	surgeFactor = 1.25
	busyShare   = 0.5
)

// UsageSample is what a namespace's pods use, sampled between evaluations.
type UsageSample struct{ samples metricsapi.Usage }

// SampleUsage makes one request at most, whose answer also serves a Read that follows at once.
func (r *Reader) SampleUsage(ctx context.Context, now time.Time, namespace string) (UsageSample, error) {
	samples, err := r.usage.Namespace(ctx, now, namespace)
	return UsageSample{samples}, err
}

// SurgedSince says that the CPU of the containers that were measured both times has surged.
func (g UsageSample) SurgedSince(obs *optimizer.Observation) bool {
	var before, now, requested float64
	for i := range obs.Pods {
		pod := &obs.Pods[i]
		sample := g.samples[pod.Name]
		for j := range pod.Containers {
			c := &pod.Containers[j]
			if used := sample.Of(c.Name).CPU; used != nil && c.Usage.CPU != nil && !pod.ReadySince.IsZero() {
				before, now, requested = before+*c.Usage.CPU, now+*used, requested+c.Request.CPU
			}
		}
	}
	return now > 0 && now >= surgeFactor*before && now >= busyShare*requested
}
