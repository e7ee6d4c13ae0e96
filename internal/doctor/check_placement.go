package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

func antiAffinity(s *Snapshot, w *target) []Finding {
	keys := placement.ExclusiveKeys(w.Workload)
	if len(keys) == 0 {
		return nil
	}
	wanted, who := w.Replicas, fmt.Sprintf("It asks for %d replicas", w.Replicas)
	a := w.replicaScaler()
	if a != nil && a.Max >= wanted {
		wanted, who = a.Max, fmt.Sprintf("%s allows %d", a, a.Max)
	}
	// Lifting a pinned maximum would only reveal the next limit.
	pinned := a != nil && a.pinned()
	rule := "Required anti-affinity allows one pod for each " + inWords(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == placement.EachNode }))
	if len(keys) == 1 && keys[0] == placement.EachNode {
		rule = "A host port allows one pod on each node"
	}
	if pinned {
		who = fmt.Sprintf("%s allows %d, and would be limited to this once that is raised", a, a.Max)
	}
	f := Finding{Cause: "Any further replica stays Pending, however much room the nodes have."}
	nodesUnknown := len(s.nodes) == 0 && !s.nodesAutoscaled && !s.placeableKnown
	switch refusal := w.antiAffinityRefusal(); {
	case w.placeable > 0 && (w.placeable < wanted || pinned && w.placeable == wanted):
		f.Severity = errorIf(w.placeable <= w.Replicas)
		f.Evidence = fmt.Sprintf("%s, and the nodes that it can use have room for %d. %s.", rule, w.placeable, who)
	case refusal != "" && nodesUnknown:
		f.Severity, f.Evidence = Error, fmt.Sprintf("%s, and the scheduler says: %s", rule, sentence(refusal))
	case pinned && w.placeable == 0 && nodesUnknown:
		f.Severity, f.Evidence = Warning, fmt.Sprintf("%s, no node is known, and %s is held at %d.", rule, a, a.Max)
		f.Cause = fmt.Sprintf("A higher maximum helps only if there are more than %d such places; otherwise the new pods stay Pending.", wanted)
	default:
		return nil
	}
	f.Fix = s.preferApart(w, keys).String()
	return []Finding{f}
}

// antiAffinityRefusal returns the scheduler's message for a pod that the workload's other pods keep off every node.
func (w *target) antiAffinityRefusal() string {
	for _, pod := range w.live {
		if why := workload.SchedulerMessage(pod); workload.Unschedulable(pod) && (strings.Contains(why, "anti-affinity") || strings.Contains(why, "free ports")) {
			return why
		}
	}
	return ""
}

func (s *Snapshot) preferApart(w *target, keys []string) *fix {
	f := s.fix()
	if slices.Contains(keys, placement.EachNode) {
		f.say("Add nodes, or remove hostPort and hostNetwork from the template and reach the pods through a Service.")
	}
	if !slices.ContainsFunc(keys, func(key string) bool { return key != placement.EachNode }) {
		return f
	}
	apart := w.Template.Spec.Affinity.PodAntiAffinity
	var required []corev1.PodAffinityTerm
	preferred := slices.Clone(apart.PreferredDuringSchedulingIgnoredDuringExecution)
	for _, term := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
		if placement.RepelsItself(w.Workload, &term) {
			preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
		} else {
			required = append(required, term)
		}
	}
	if w.Fields.Template == nil {
		return f.say("Add nodes, or make the anti-affinity preferred in the spec of %s.", &w.Object)
	}
	patch := w.Fields.Template.Child("spec", "affinity", "podAntiAffinity").Nest(tree{
		"requiredDuringSchedulingIgnoredDuringExecution": required, "preferredDuringSchedulingIgnoredDuringExecution": preferred,
	})
	f.say("Add nodes, or prefer to keep the pods apart instead of requiring it.")
	holder := w.TemplateHolder()
	// The old pods repel the new ones too. Where they fill every place, a rollout that waits for a
	// new pod before it removes an old one never starts.
	replicas := max(w.Replicas, 1)
	switch {
	case w.placeable == 0 || w.placeable > replicas || w.GVK.Kind == "StatefulSet":
		return f.merge(holder, patch)
	case w.GVK.Kind != "Deployment" || w.rolling == nil || !stored(holder):
		return f.say("The anti-affinity of the old pods blocks the new ones, so a rolling update needs a maxUnavailable that lets one stop first.").merge(holder, patch)
	}
	strategy := workload.Path{"spec", "strategy"}
	if w.placeable == 1 {
		// A pod that is made while the old one still stops can wait five minutes for the scheduler's next try.
		f.say("The anti-affinity of the old pod blocks the new ones, so it must stop first: expect a short outage.").
			merge(holder, strategy.Nest(tree{"type": appsv1.RecreateDeploymentStrategyType, "rollingUpdate": nil}))
	} else {
		share := (100*(replicas-w.placeable+1) + replicas - 1) / replicas
		f.say("The anti-affinity of the old pods blocks the new ones, so one must stop first. The scheduler may take five minutes to replace it.").
			merge(holder, strategy.Child("rollingUpdate", "maxUnavailable").Nest(fmt.Sprintf("%d%%", share)))
	}
	return f.merge(holder, patch).on(holder, "rollout status", "--timeout=15m").
		merge(holder, strategy.Nest(appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: w.rolling}))
}

func podsPending(s *Snapshot, w *target) []Finding {
	waiting := slices.DeleteFunc(slices.Clone(w.live), func(pod *corev1.Pod) bool { return !workload.Unschedulable(pod) })
	if len(waiting) == 0 || w.antiAffinityRefusal() != "" && len(antiAffinity(s, w)) > 0 {
		return nil
	}
	if s.addsNodes(s.usableNodes(w)) {
		// A node may be on its way.
		waiting = slices.DeleteFunc(waiting, func(pod *corev1.Pod) bool { return s.now.Sub(pod.CreationTimestamp.Time) < settleTime })
		if len(waiting) == 0 {
			return nil
		}
	}
	pod := waiting[0]
	why, fix := workload.SchedulerMessage(pod), s.fix()
	cause := "No node meets the pod's constraints, so the desired replicas cannot run."
	switch {
	case strings.Contains(why, "Insufficient") || strings.Contains(why, "Too many pods"):
		cause = "The nodes that it can use are full by requests, so the desired replicas cannot run."
		fix.say("Add nodes or raise the maximum of their pool, or reduce unused requests. This shows what is requested on each node:")
		fix.kubectl("describe", "nodes")
	case strings.Contains(strings.ToLower(why), "volume"):
		fix.say("Bind its volume claims, in a zone that has nodes. This shows them:")
		fix.kubectl("-n", w.Namespace, "describe", "persistentvolumeclaims")
	default:
		fix.say("Add a node that fits, or relax the nodeSelector, affinity, tolerations or spread that the message names. This shows the nodes:")
		fix.kubectl("get", "nodes", "-o", "custom-columns=NAME:.metadata.name,TAINTS:.spec.taints[*].key,LABELS:.metadata.labels")
	}
	return []Finding{{
		Severity: Error, Cause: cause, Fix: fix.String(),
		Evidence: fmt.Sprintf("%d of its %d pods are Pending. For %s the scheduler says: %s", len(waiting), len(w.live), pod.Name, sentence(why)),
	}}
}

func quotaReached(s *Snapshot, w *target) (found []Finding) {
	if len(w.quotas) == 0 || !w.HasReplicas() {
		return nil
	}
	present, wanted := w.Replicas, w.Replicas
	if !s.lacks(sourcePods) {
		present = int32(len(w.live))
	}
	refused := strings.Contains(w.createFailure, "exceeded quota")
	if a := w.replicaScaler(); a != nil {
		wanted = max(wanted, a.Max)
	}
	if wanted <= present && !refused {
		return nil
	}
	charge := placement.ChargeOf(w.next)
	for _, quota := range w.quotas {
		if !placement.InScope(quota, w.next, placement.BestEffort(w.next)) {
			continue
		}
		var full []string
		raised := corev1.ResourceList{}
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			hard, each := quota.Spec.Hard[name], charge.Of(name)
			times := func(count int32) resource.Quantity {
				total := each.DeepCopy()
				total.Mul(int64(count))
				return total
			}
			used, known := quota.Status.Used[name]
			if !known {
				used = times(present)
			}
			after, needed := used.DeepCopy(), used.DeepCopy()
			after.Add(each)
			if each.Sign() <= 0 || after.Cmp(hard) <= 0 {
				continue
			}
			// A rollout needs room for one pod more.
			needed.Add(times(max(wanted-present, 0) + 1))
			full, raised[name] = append(full, fmt.Sprintf("%s of %s %s, and a pod takes %s", &used, &hard, name, &each)), needed
		}
		if len(full) > 0 {
			found = append(found, Finding{
				Severity: errorIf(refused || present < w.Replicas),
				Evidence: fmt.Sprintf("ResourceQuota %s has used %s.", quota.Name, strings.Join(full, "; ")),
				Cause:    fmt.Sprintf("The API server refuses any further pod, so the workload cannot reach %d replicas.", wanted),
				Fix: s.fix().merge(&workload.Object{GVK: corev1.SchemeGroupVersion.WithKind("ResourceQuota"), ObjectMeta: quota.ObjectMeta},
					workload.Path{"spec", "hard"}.Nest(raised)).String(),
			})
		}
	}
	return found
}
