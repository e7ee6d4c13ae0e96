package doctor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

// link gives each workload its pods, autoscalers and surroundings.
func (in *inventory) link() {
	for w, name := range in.templateFrom {
		if from := in.byKey[keyFor(w.Namespace, "Deployment", name)]; from != nil {
			w.Template, w.Fields.Resources, w.TemplateSource = from.Template, from.Fields.Resources, &from.Object
			w.Fields.Mergeable = true
		}
	}
	in.linkScalers()
	in.linkCanaries()
	slices.SortFunc(in.engines, func(a, b *engine) int { return compareObjects(&a.Object, &b.Object) })
	in.engineIndex = indexEngines(in.engines)
	in.linkJobs()
	in.linkPods()
	in.targets = in.sorted()
	for _, w := range in.targets {
		w.live, w.quotas = w.LivePods(), in.quotas[w.Namespace]
		w.next = placement.NextPod(w.Workload, in.limitRanges[w.Namespace])
		w.sticky = selecting(in.services[w.Namespace], w.next)
		w.placeable = in.placeableFor(w)
	}
}

func (in *inventory) sorted() []*target {
	return slices.SortedFunc(maps.Values(in.byKey), func(a, b *target) int { return compareObjects(&a.Object, &b.Object) })
}

func compareObjects(a, b *workload.Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.GVK.Kind, b.GVK.Kind))
}

func selecting(services []*corev1.Service, pod *corev1.Pod) []*corev1.Service {
	return slices.DeleteFunc(slices.Clone(services), func(service *corev1.Service) bool {
		return !labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	})
}

func (in *inventory) linkScalers() {
	slices.SortFunc(in.scalers, func(a, b *autoscaler) int { return compareObjects(&a.Object, &b.Object) })
	byKey, children := map[objectKey]*autoscaler{}, map[objectKey][]*target{}
	for _, a := range in.scalers {
		byKey[keyOf(&a.Object)] = a
	}
	for _, w := range in.byKey {
		if owner := metav1.GetControllerOfNoCopy(&w.ObjectMeta); owner != nil && w.HasReplicas() {
			key := keyFor(w.Namespace, owner.Kind, owner.Name)
			children[key] = append(children[key], w)
		}
	}
	for _, a := range in.scalers {
		// KEDA scales through an HPA of its own, which does not compete with the ScaledObject and has its status.
		if parent := byKey[keyFor(a.Namespace, string(autoscalers.ScaledObject), a.ScaledObject)]; parent != nil {
			parent.DesiredReplicas, parent.Conditions = a.DesiredReplicas, slices.Concat(parent.Conditions, a.Conditions)
			continue
		}
		if a.DeletionTimestamp != nil || a.Target.Name == "" {
			continue
		}
		key, group := keyFor(a.Namespace, a.Target.Kind, a.Target.Name), a.Target.Group
		if w := in.byKey[key]; w != nil && !w.unseen && group != "" && group != w.GVK.Group {
			key.kind += "." + group
		}
		w := in.byKey[key]
		switch {
		case w != nil:
		case len(children[key]) == 1:
			w, a.throughOwner = children[key][0], true
		default:
			w = &target{unseen: true, Workload: &workload.Workload{Object: workload.Object{
				GVK: schema.GroupVersionKind{Group: group, Kind: a.Target.Kind}, ObjectMeta: metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Target.Name},
			}}}
			in.byKey[key] = w
		}
		w.scalers = append(w.scalers, a)
	}
	for _, w := range in.byKey {
		w.linkAdoption()
	}
}

// linkAdoption lets an adopted autoscaler stand for its policy, since that is where the replicas' bounds are changed.
func (w *target) linkAdoption() {
	horizontal := w.scalersThat(func(a *autoscaler) bool { return a.Policy == nil && a.HasReplicas() })
	if len(horizontal) != 1 {
		return
	}
	adoptee := horizontal[0]
	for _, a := range w.scalersThat(func(a *autoscaler) bool { return a.Policy != nil && a.Policy.Spec.Adopts() }) {
		a.Min, a.Max = 0, 0
		if a.Active {
			adoptee.adoptedBy = a
		}
	}
	if adoptee.HeldBy != "" && adoptee.adoptedBy != nil {
		adoptee.DesiredReplicas, adoptee.Conditions = 0, adoptee.adoptedBy.Conditions
	}
}

// linkPods needs no list of ReplicaSets or Jobs, since each is named for its owner plus one suffix.
func (in *inventory) linkPods() {
	byNamespace := map[string][]*target{}
	for _, w := range in.sorted() {
		byNamespace[w.Namespace] = append(byNamespace[w.Namespace], w)
	}
	slices.SortFunc(in.pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range in.pods {
		if w := in.jobTargetOf(pod); w != nil {
			w.Pods = append(w.Pods, pod)
			continue
		}
		candidates := byNamespace[pod.Namespace]
		if owners := pod.OwnerReferences; len(owners) > 0 {
			candidates = in.possibleOwners(pod.Namespace, cmp.Or(metav1.GetControllerOfNoCopy(pod), &owners[0]))
		}
		i := slices.IndexFunc(candidates, func(w *target) bool {
			return w != nil && (w.Selector == nil && len(pod.OwnerReferences) > 0 || w.Selector != nil && w.Selector.Matches(labels.Set(pod.Labels)))
		})
		if i >= 0 {
			candidates[i].Pods = append(candidates[i].Pods, pod)
		} else {
			in.addUnmatchedPod(pod)
		}
	}
}

// addUnmatchedPod lets a pod's owner of any other kind, or else the pod itself, stand for its workload.
func (in *inventory) addUnmatchedPod(pod *corev1.Pod) {
	view := &workload.Workload{Pods: []*corev1.Pod{pod}}
	if len(view.LivePods()) == 0 {
		return
	}
	view.GVK, view.Namespace, view.Name = corev1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "Node" {
		view.GVK, view.Name = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), owner.Name
	}
	if w := in.byKey[keyOf(&view.Object)]; w != nil {
		w.Pods = append(w.Pods, pod)
	} else {
		in.byKey[keyOf(&view.Object)] = &target{Workload: view}
	}
}

func (in *inventory) possibleOwners(namespace string, ref *metav1.OwnerReference) []*target {
	find := func(kind, name string) *target { return in.byKey[keyFor(namespace, kind, name)] }
	switch ref.Kind {
	case "ReplicaSet":
		return []*target{find(ref.Kind, ref.Name), find("Rollout", withoutSuffix(ref.Name)), find("Deployment", withoutSuffix(ref.Name))}
	case "Job":
		return []*target{find("CronJob", withoutSuffix(ref.Name))}
	}
	return []*target{find(ref.Kind, ref.Name)}
}

func withoutSuffix(name string) string { return name[:max(strings.LastIndexByte(name, '-'), 0)] }

func (s *Snapshot) usableNodes(w *target) []*corev1.Node {
	admits := placement.Admits(w.next)
	return slices.DeleteFunc(slices.Clone(s.nodes), func(node *corev1.Node) bool { return !admits(node) })
}

func (s *Snapshot) addsNodes(usable []*corev1.Node) bool {
	return s.nodesAutoscaled || slices.ContainsFunc(usable, placement.SizedToPods)
}

func (s *Snapshot) placeableFor(w *target) int32 {
	keys := placement.ExclusiveKeys(w.Workload)
	if len(keys) == 0 {
		return 0
	}
	for _, key := range keys {
		if _, fixed := w.next.Spec.NodeSelector[cmp.Or(key, corev1.LabelHostname)]; fixed || w.next.Spec.NodeName != "" {
			return 1
		}
	}
	usable := s.usableNodes(w)
	if s.addsNodes(usable) {
		return 0
	}
	for i, node := range usable {
		// A kubelet always sets this label. A Node that was written by hand may lack it.
		if node.Labels[corev1.LabelHostname] == "" {
			named := *node
			named.Labels = labels.Merge(node.Labels, labels.Set{corev1.LabelHostname: node.Name})
			usable[i] = &named
		}
	}
	return placement.Placeable(w.Workload, usable)
}
