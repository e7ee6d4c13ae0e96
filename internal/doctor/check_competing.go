package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

func competingAutoscalers(s *Snapshot, w *target) (found []Finding) {
	if len(w.scalers) < 2 {
		return nil
	}
	compete := func(competitors []*autoscaler, field, cause string) {
		if len(competitors) < 2 {
			return
		}
		// The one to keep comes first: the most capable kind, then the oldest. A Canary cannot name a policy.
		order := []autoscalers.Kind{autoscalers.Policy, autoscalers.ScaledObject, autoscalers.HPA, autoscalers.VPA}
		if w.parked || isFlaggersCopy(&w.Object) {
			order = append(order[1:], autoscalers.Policy)
		}
		slices.SortStableFunc(competitors, func(a, b *autoscaler) int {
			return cmp.Or(cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
		})
		fix := s.fix().say("Keep %s, and move the metrics of the other autoscalers into it. Then:", competitors[0])
		for _, a := range competitors[1:] {
			fix.retire(a)
		}
		found = append(found, Finding{
			Severity: Error, Cause: cause, Fix: fix.String(), Location: s.locations[keyOf(&competitors[1].Object)],
			Evidence: fmt.Sprintf("%s each set its %s.", namesOf(competitors), field),
		})
	}
	active := w.scalersThat(func(a *autoscaler) bool { return a.Active && a.adoptedBy == nil })
	if slices.ContainsFunc(active, func(a *autoscaler) bool { return a.Policy != nil }) {
		compete(active, "replicas or requests", "A policy only recommends while another autoscaler scales its target.")
		return found
	}
	compete(w.scalersThat((*autoscaler).WritesReplicas), "replicas", "Each reverts the other's decisions, so replicas go up and down and neither target is met.")
	compete(w.scalersThat((*autoscaler).activeVPA), "requests", "Only one of them takes effect, and nothing shows which.")
	return found
}

// retire stops an autoscaler from writing, and leaves the workload as it is.
func (f *fix) retire(a *autoscaler) *fix {
	switch {
	case a.Policy != nil:
		return f.merge(&a.Object, workload.Path{"spec", "mode"}.Nest(v1alpha1.ModeRecommend))
	case a.Kind == autoscalers.VPA:
		return f.merge(&a.Object, autoscalers.UpdateModePath.Nest(autoscalers.Off))
	case a.RestoresReplicas:
		f.merge(&a.Object, autoscalers.RestoreReplicasPath.Nest(false))
	}
	return f.remove(&a.Object)
}

func denominatorCollapse(s *Snapshot, w *target) (found []Finding) {
	for _, vertical := range w.scalersThat((*autoscaler).activeVPA) {
		// conflicting has the requests that one autoscaler sets and another divides by.
		conflicting := map[string][]corev1.ResourceName{}
		var resources []string
		dividing := w.scalersThat(func(a *autoscaler) (divides bool) {
			for _, share := range a.Utilisation {
				for _, name := range w.containersOf(share) {
					if a.WritesReplicas() && slices.Contains(vertical.ContainerPolicies.For(name).Controlled, share.Resource) {
						conflicting[name], resources, divides = append(conflicting[name], share.Resource), append(resources, string(share.Resource)), true
					}
				}
			}
			return divides
		})
		if len(dividing) == 0 {
			continue
		}
		found = append(found, Finding{
			Severity: Error, Location: s.locations[keyOf(&vertical.Object)],
			Evidence: fmt.Sprintf("%s sets the %s request, and %s scales on usage as a percentage of it.",
				vertical, inWords(slices.Compact(slices.Sorted(slices.Values(resources)))), namesOf(dividing)),
			Cause: "A lower request makes utilization look higher, so pods are added. Then each pod uses less, so the request is lowered again.",
			Fix: s.fix().say("Stop the VPA from changing that request. Or replace both with one policy: trimtab migrate").
				merge(&vertical.Object, autoscalers.ContainerPoliciesPath.Nest(without(vertical.ContainerPolicies, conflicting))).String(),
		})
	}
	return found
}

// containersOf returns the containers whose requests a target is a share of.
func (w *target) containersOf(share autoscalers.UtilisationTarget) (names []string) {
	if share.Container != "" {
		return []string{share.Container}
	}
	for _, c := range workload.Containers(&w.next.Spec) {
		names = append(names, c.Name)
	}
	if len(names) == 0 {
		return []string{v1alpha1.AllContainers}
	}
	return names
}

// without returns a VPA's entries with some containers' resources taken out of its control.
func without(policies autoscalers.ContainerPolicies, conflicting map[string][]corev1.ResourceName) (entries []tree) {
	for _, c := range policies {
		if conflicting[c.Name] == nil {
			entries = append(entries, c.Written)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(conflicting)) {
		c, entry := policies.For(name), tree{}
		maps.Copy(entry, c.Written)
		entry["containerName"] = name
		left := slices.DeleteFunc(slices.Clone(c.Controlled), func(resource corev1.ResourceName) bool { return slices.Contains(conflicting[name], resource) })
		if len(left) == 0 {
			entry["mode"] = autoscalers.Off
		} else {
			entry["controlledResources"] = left
		}
		entries = append(entries, entry)
	}
	return entries
}
