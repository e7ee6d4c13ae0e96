package placement

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// NextPod predicts the workload's next pod: the template, with what
// admission has added to the pods before it. It shares memory with them.
func NextPod(w *workload.Workload, ranges []corev1.LimitRange) *corev1.Pod {
	next := &corev1.Pod{Spec: w.Template.Spec}
	next.Namespace, next.Labels = w.Namespace, w.Template.Labels
	spec := &next.Spec
	spec.Containers, spec.InitContainers = slices.Clone(spec.Containers), slices.Clone(spec.InitContainers)
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			containers[i].Resources = admitted(ranges, &containers[i])
		}
	}
	live := w.LivePods()
	if len(live) == 0 {
		return next
	}
	newest := slices.MaxFunc(live, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	next.Labels = merged(newest.Labels, next.Labels)
	spec.NodeSelector = merged(newest.Spec.NodeSelector, spec.NodeSelector)
	spec.Tolerations = slices.Concat(spec.Tolerations, newest.Spec.Tolerations)
	spec.Overhead = newest.Spec.Overhead
	if spec.PriorityClassName == "" {
		spec.PriorityClassName = newest.Spec.PriorityClassName
	}
	spec.Containers = withInjected(spec.Containers, newest.Spec.Containers)
	spec.InitContainers = withInjected(spec.InitContainers, newest.Spec.InitContainers)
	return next
}

// merged is labels.Merge, which copies nothing where base has all of top, as a pod mostly has of its template.
func merged(base, top map[string]string) map[string]string {
	for key, value := range top {
		if has, found := base[key]; !found || has != value {
			return labels.Merge(base, top)
		}
	}
	return base
}

// admitted returns a container's resources as the API server will complete them.
func admitted(ranges []corev1.LimitRange, container *corev1.Container) corev1.ResourceRequirements {
	declared, complete := &container.Resources, len(ranges) == 0
	for name := range declared.Limits {
		_, requested := declared.Requests[name]
		complete = complete && requested
	}
	if complete {
		return corev1.ResourceRequirements{Requests: declared.Requests, Limits: declared.Limits}
	}
	size := workload.SizeOf(container)
	AddDefaults(ranges, &size)
	// Other resources, such as GPUs, count against quotas.
	for name, limit := range container.Resources.Limits {
		size.Limits[name], size.Requests[name] = limit, limit
	}
	maps.Copy(size.Requests, container.Resources.Requests)
	return corev1.ResourceRequirements{Requests: size.Requests, Limits: size.Limits}
}

func withInjected(declared, running []corev1.Container) []corev1.Container {
	for _, container := range running {
		if !slices.ContainsFunc(declared, func(c corev1.Container) bool { return c.Name == container.Name }) {
			declared = append(declared, container)
		}
	}
	return declared
}

// AddDefaults gives a size what LimitRanges will give its pods. A request that is raised above a
// default limit which the template does not mention would have every new pod refused.
func AddDefaults(ranges []corev1.LimitRange, size *v1alpha1.ContainerSize) {
	for i := range ranges {
		for _, item := range ranges[i].Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				size.Requests, size.Limits = withDefaults(size.Requests, item.DefaultRequest), withDefaults(size.Limits, item.Default)
			}
		}
	}
}

func withDefaults(declared, defaults corev1.ResourceList) corev1.ResourceList {
	merged := make(corev1.ResourceList, len(defaults))
	maps.Copy(merged, defaults)
	maps.Copy(merged, declared)
	return merged
}

// A Charge is what one pod counts against quotas.
type Charge struct {
	finished         bool
	requests, limits corev1.ResourceList
}

// ChargeOf follows the quota controller.
func ChargeOf(pod *corev1.Pod) Charge {
	if workload.Finished(pod) {
		return Charge{finished: true}
	}
	// During a resize a pod is charged for the larger of its old and new sizes.
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
	return Charge{requests: resourcehelper.PodRequests(pod, options), limits: resourcehelper.PodLimits(pod, options)}
}

// Of takes a resource as a quota names it, such as limits.cpu.
func (c Charge) Of(name corev1.ResourceName) resource.Quantity {
	// A finished pod holds its place in count/pods until it is deleted, so that place is not free.
	if (name == corev1.ResourcePods || name == "count/pods") && !c.finished {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	if limited, ok := strings.CutPrefix(string(name), "limits."); ok {
		return c.limits[corev1.ResourceName(limited)]
	}
	return c.requests[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
}

// InScope says that the quota applies to the pod, if bestEffort says whether that is its QoS class.
func InScope(quota *corev1.ResourceQuota, pod *corev1.Pod, bestEffort bool) bool {
	for _, scope := range quota.Spec.Scopes {
		if !meets(corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}, pod, bestEffort) {
			return false
		}
	}
	return quota.Spec.ScopeSelector == nil || !slices.ContainsFunc(quota.Spec.ScopeSelector.MatchExpressions,
		func(scope corev1.ScopedResourceSelectorRequirement) bool { return !meets(scope, pod, bestEffort) })
}

func meets(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod, bestEffort bool) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return bestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !bestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(pod.Spec.Affinity)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		switch scope.Operator {
		case corev1.ScopeSelectorOpIn:
			return slices.Contains(scope.Values, class)
		case corev1.ScopeSelectorOpNotIn:
			return !slices.Contains(scope.Values, class)
		default:
			return (class != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
		}
	default:
		return false
	}
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	var terms []corev1.PodAffinityTerm
	for _, rule := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rule == nil {
			continue
		}
		terms = append(terms, rule.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, preferred := range rule.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, preferred.PodAffinityTerm)
		}
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}

// BestEffort goes by the pod's status, or else by its spec.
func BestEffort(pod *corev1.Pod) bool {
	if class := pod.Status.QOSClass; class != "" {
		return class == corev1.PodQOSBestEffort
	}
	var options resourcehelper.PodResourcesOptions
	none := optimizer.Resources{}
	return workload.Amount(resourcehelper.PodRequests(pod, options)) == none && workload.Amount(resourcehelper.PodLimits(pod, options)) == none
}
