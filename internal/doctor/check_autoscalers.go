package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// settleTime is how long a pod may take to get a node, or its first metrics.
const settleTime = 5 * time.Minute

func targetNotFound(s *Snapshot, w *target) (found []Finding) {
	if !w.unseen || !isBuiltin(w.GVK) || s.lacks(sourceLiveCluster) || s.lacks(sourceWorkloads) {
		return nil
	}
	for _, a := range w.scalers {
		found = append(found, Finding{
			Severity: errorIf(a.Active), Object: fullName(&a.Object),
			Evidence: fmt.Sprintf("%s points at %s, which does not exist.", a, &w.Object),
			Cause:    "It scales nothing. If the workload was renamed, it now has no autoscaler.",
			Fix:      s.fix().say("Correct %s, or if the workload is permanently gone:", strings.Join(a.Kind.Paths().Target, ".")).remove(&a.Object).String(),
		})
	}
	return found
}

func metricsAPIMissing(s *Snapshot, w *target) (found []Finding) {
	running := slices.ContainsFunc(w.live, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	for _, api := range []string{autoscalers.ResourceMetrics, autoscalers.CustomMetrics, autoscalers.ExternalMetrics} {
		readers := w.scalersThat(func(a *autoscaler) bool { return s.unserved[api] && slices.Contains(a.MetricsAPIs, api) })
		if len(readers) == 0 {
			continue
		}
		f := s.fix()
		switch api {
		case autoscalers.ResourceMetrics:
			f.say("Install metrics-server. If it is there, see why with: kubectl describe apiservice v1beta1.metrics.k8s.io")
			f.kubectl("apply", "-f", "https://github.com/kubernetes-sigs/metrics-server/releases/latest/download/components.yaml")
		case autoscalers.CustomMetrics:
			f.say("Install an adapter that serves it, such as prometheus-adapter. Then this must show it as available:")
			f.kubectl("get", "apiservices")
		default:
			f.say("Install KEDA, or another adapter that serves it. Then this must show it as available:")
			f.kubectl("get", "apiservice", "v1beta1."+api)
		}
		found = append(found, Finding{
			Severity: errorIf(running && slices.ContainsFunc(readers, func(a *autoscaler) bool { return a.Active })),
			Evidence: fmt.Sprintf("The metrics API %s, which %s must read, is missing or does not answer.", api, namesOf(readers)),
			Cause:    "Without its metric, an autoscaler does not scale the workload.",
			Fix:      f.String(),
		})
	}
	return found
}

// autoscalerFailing passes on an autoscaler's own failure condition, unless another check has its cause.
func autoscalerFailing(s *Snapshot, w *target) (found []Finding) {
	if len(targetNotFound(s, w)) > 0 {
		return nil
	}
	explained := []string{"ScalingDisabled", string(CompetingAutoscalers), string(GitOpsRevertsScaling), string(OwnerResetsReplicas)}
	if len(w.scalersThat((*autoscaler).WritesReplicas)) > 1 {
		explained = append(explained, "AmbiguousSelector")
	}
	for _, a := range w.scalers {
		if f := s.withoutController(a); f != nil {
			found = append(found, *f)
			continue
		}
		lacksRequest := a.Policy == nil && len(w.lacking(a, corev1.ResourceCPU))+len(w.lacking(a, corev1.ResourceMemory)) > 0
		// A paused autoscaler has the conditions of the policy that adopts it.
		standsIn := a.HeldBy != "" && a.adoptedBy != nil
		if !a.Active || standsIn || a.ScaleUpPaused() || lacksRequest || slices.ContainsFunc(a.MetricsAPIs, func(api string) bool { return s.unserved[api] }) {
			continue
		}
		found = append(found, s.failureOf(a, explained, func(metav1.Condition) string { return "It cannot scale with the load until that is fixed." })...)
	}
	return found
}

// failureOf passes on the first false condition whose reason is not explained.
func (s *Snapshot) failureOf(a *autoscaler, explained []string, consequence func(metav1.Condition) string) []Finding {
	for _, kind := range []v1alpha1.ConditionType{"Ready", "AbleToScale", "ScalingActive", "RecommendationProvided", v1alpha1.ConditionSignalsHealthy} {
		c := a.condition(kind)
		if c.Status != metav1.ConditionFalse || slices.Contains(explained, c.Reason) {
			continue
		}
		advice := "Fix the metric, trigger or target that the message names."
		if a.Policy != nil && shard.Released(a.Policy) {
			advice = shard.Of(a.Policy).Fix()
		}
		return []Finding{{
			// A new pod has no metrics for a minute, and a policy goes on with its other signals.
			Severity: errorIf(s.now.Sub(c.LastTransitionTime.Time) > settleTime && kind != v1alpha1.ConditionSignalsHealthy),
			Evidence: fmt.Sprintf("%s reports %s=False, %s: %s", a, kind, c.Reason, sentence(c.Message)),
			Cause:    consequence(c),
			Fix:      s.fix().say("%s Its events have more detail:", advice).on(&a.Object, "describe").String(),
		}}
	}
	return nil
}

func noRoomToScale(s *Snapshot, w *target) (found []Finding) {
	if len(w.scalers) == 1 && w.scalers[0].Policy != nil && w.scalers[0].Policy.LeftUnscaled() {
		a := w.scalers[0]
		return []Finding{{
			Severity: Error, Location: s.locations[keyOf(&a.Object)], Evidence: fmt.Sprintf("%s retired its autoscalers, and is not in Apply mode.", a),
			Cause: "Nothing scales it, whatever the load.", Fix: s.fix().merge(&a.Object, workload.Path{"spec", "mode"}.Nest(v1alpha1.ModeApply)).String(),
		}}
	}
	for _, a := range w.scalersThat((*autoscaler).HasReplicas) {
		// A policy with fixed replicas still scales the pods' size.
		f := Finding{Severity: errorIf(a.Active && !a.resizes()), Location: s.locations[keyOf(&a.Object)]}
		switch {
		case a.HeldBy != "" && a.adoptedBy == nil:
			f.Evidence = fmt.Sprintf("%s is paused for ScalingPolicy %.253q, but that policy is not scaling the workload.", a, a.HeldBy)
			f.Cause = "Replicas cannot change until it is resumed, and no controller has resumed it."
			f.Fix = s.fix().say("Start the Trimtab controller. If it has been removed, run: trimtab hand-back").String()
		// KEDA gives its HPA a minimum of one, and goes to zero by itself.
		case a.pinned() && (a.ScaledObject == "" || a.Max > 1):
			f.Evidence = fmt.Sprintf("%s has a minimum of %d and a maximum of %d replicas.", a, a.Min, a.Max)
			f.Cause = "Replicas can never change, whatever the load."
			f.Fix = s.fix().raiseMax(a).String()
		case a.ScaleUpDisabled:
			f.Evidence = fmt.Sprintf("%s has scaleUp.selectPolicy set to Disabled.", a)
			f.Cause = "The workload can never scale up, whatever the load."
			f.Fix = s.fix().merge(&a.Object, a.Kind.Paths().Behavior.Child("scaleUp", "selectPolicy").Nest("Max")).String()
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

func paused(s *Snapshot, w *target) (found []Finding) {
	for _, a := range w.scalersThat(func(a *autoscaler) bool { return a.Active }) {
		f := s.standstill(a)
		switch {
		case a.stopped():
			f = s.stopOf(a)
		case a.ScaleUpPaused():
			f = s.pauseOf(a)
		case a.Kind == autoscalers.HPA && a.ScaledObject == "" && a.Min > 0 && w.Replicas == 0 && w.HasReplicas() && !a.throughOwner && !w.parked && w.SleepRecord().Replicas == 0:
			f.Evidence = fmt.Sprintf("It has been scaled to zero, which switches %s off.", a)
			f.Fix = s.fix().merge(&w.Object, w.Fields.Replicas.Nest(a.Min)).String()
		default:
			continue
		}
		found = append(found, f)
	}
	return found
}

func (s *Snapshot) pauseOf(a *autoscaler) Finding {
	f := s.standstill(a)
	by := "the annotation " + a.PausedBy
	resume := workload.Path{"metadata", "annotations"}.Nest(tree{autoscalers.Paused: nil, autoscalers.PausedReplicas: nil, autoscalers.PausedScaleOut: nil})
	if a.Policy != nil {
		by, resume = "spec.pause", workload.Path{"spec", "pause"}.Nest(nil)
	}
	f.Evidence, f.Fix = fmt.Sprintf("%s is paused by %s.", a, by), s.fix().merge(&a.Object, resume).String()
	return f
}

func (a *autoscaler) stopped() bool {
	return a.Policy != nil && a.condition(v1alpha1.ConditionReady).Reason == string(v1alpha1.ReasonStopped)
}

// stopOf gives every policy the same fix, so that the stop switch is reported once.
func (s *Snapshot) stopOf(a *autoscaler) Finding {
	f := s.standstill(a)
	f.Severity, f.Evidence = Warning, fmt.Sprintf("%s reports that the stop switch is on: %s", a, sentence(a.condition(v1alpha1.ConditionReady).Message))
	f.Fix = s.fix().say("When the incident is over, delete this ConfigMap:").
		kubectl("get", "configmaps", "--all-namespaces", "--field-selector=metadata.name="+actuator.StopSwitchName).String()
	return f
}

func (s *Snapshot) standstill(a *autoscaler) Finding {
	return Finding{Severity: Info, Location: s.locations[keyOf(&a.Object)], Cause: "Nothing scales up until that is undone."}
}

func atMaximum(s *Snapshot, w *target) (found []Finding) {
	for _, a := range w.scalersThat(func(a *autoscaler) bool { return a.WritesReplicas() && !a.pinned() && !a.ScaleUpPaused() }) {
		limited := a.condition("ScalingLimited")
		held := limited.Reason == "TooManyReplicas" && a.DesiredReplicas >= a.Max
		if a.Policy != nil || a.HeldBy != "" {
			limited = a.condition(v1alpha1.ConditionLimited)
			held = limited.Reason == string(AtMaximum) && w.Replicas >= a.Max
		}
		if !held || limited.Status != metav1.ConditionTrue {
			continue
		}
		since := ""
		if at := limited.LastTransitionTime; !at.IsZero() {
			since = " since " + at.UTC().Format("2 Jan 15:04 MST")
		}
		found = append(found, Finding{
			Severity: Warning, Location: s.locations[keyOf(&a.Object)],
			Evidence: fmt.Sprintf("%s wants more than its maximum of %d replicas, and is limited to that%s.", a, a.Max, since),
			Cause:    "The load needs more than the maximum, so the pods run above their target.",
			Fix:      s.fix().raiseMax(a).String(),
		})
	}
	return found
}

// adoptionTimeout is longer than a failover or a move between shards takes, and allows for clocks that differ.
const adoptionTimeout = 2 * time.Minute

// withoutController finds a policy that no controller serves, whose own conditions are missing or out of date.
func (s *Snapshot) withoutController(a *autoscaler) *Finding {
	if a.Policy == nil || a.CreationTimestamp.IsZero() {
		return nil
	}
	wanted := shard.Of(a.Policy)
	holder, held := shard.Holder(a.Policy)
	f := &Finding{Cause: "It is not evaluated, and nothing is scaled for it.", Fix: s.fix().say("%s", wanted.Fix()).on(&a.Object, "get", "--show-labels").String()}
	since, renewed := a.CreationTimestamp.Time, s.renewed[wanted.Lease()]
	if shard.Released(a.Policy) {
		since = a.condition("Ready").LastTransitionTime.Time
	}
	switch {
	case !held && s.now.Sub(since) > adoptionTimeout:
		f.Severity = errorIf(a.Active)
		f.Evidence = fmt.Sprintf("%s belongs to %s, which has not started serving it in %s.", a, wanted, duration.HumanDuration(s.now.Sub(since)))
	case held && holder != wanted:
		// Nothing says when the label changed, so the move may be under way.
		f.Severity, f.Evidence = Warning, fmt.Sprintf("%s is labelled for %s, which has not yet taken it over from %s.", a, wanted, holder)
	case held && !renewed.IsZero() && s.now.Sub(renewed) > adoptionTimeout:
		f.Severity = Warning
		f.Evidence = fmt.Sprintf("%s belongs to %s, whose Lease %s was last renewed %s ago.", a, wanted, wanted.Lease(), duration.HumanDuration(s.now.Sub(renewed)))
		f.Cause = "Unless that shard now runs without --leader-elect, the policy is not evaluated and its status is out of date."
		if adopted := a.Policy.Status.Adopted; adopted != nil && adopted.Held {
			f.Severity = Error
			f.Cause += fmt.Sprintf(" Nothing scales the workload then, since %s %.253q is paused. To let it scale again, run trimtab hand-back.", adopted.Kind, adopted.Name)
		}
	default:
		return nil
	}
	return f
}
