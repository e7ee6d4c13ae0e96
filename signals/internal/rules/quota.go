package rules

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// quota returns the least that any ResourceQuota leaves once everyone else's use is taken off.
func (c *Cluster) quota(s *subject) optimizer.Quota {
	var left optimizer.Quota
	if len(c.limits.quotas) == 0 {
		return left
	}
	perPod := chargeOf(s.next)
	charges := make([]charge, len(s.Pods))
	for i, pod := range s.Pods {
		charges[i] = chargeOf(pod)
	}
	// A pod that is given a size stops being BestEffort, and so comes under other quotas.
	stillBestEffort := bestEffort(s.next) && s.mode != v1alpha1.ResizeAuto && s.mode != v1alpha1.ResizeRollout && s.mode != ""

	for i := range c.limits.quotas {
		quota := &c.limits.quotas[i]
		if !inScope(quota, s.next, stillBestEffort) {
			continue
		}
		for name, hard := range quota.Spec.Hard {
			others := quota.Status.Used[name].DeepCopy()
			for j, pod := range s.Pods {
				if inScope(quota, pod, bestEffort(pod)) {
					others.Sub(charges[j].of(name))
				}
			}
			free := hard.DeepCopy()
			if others.Sign() > 0 {
				free.Sub(others)
			}
			restrict(&left, name, free, perPod, s)
		}
	}
	if left != (optimizer.Quota{}) {
		left.SurgePods = surgePods(s)
	}
	return left
}

func restrict(left *optimizer.Quota, name corev1.ResourceName, free resource.Quantity, perPod charge, s *subject) {
	// The optimizer adds up containers, so the sandboxes of the present pods are taken off here.
	overhead, pods := workload.Amount(s.next.Spec.Overhead), max(s.Replicas, 1)
	cores := max(float64(free.MilliValue())/1000-overhead.CPU*float64(pods), 0)
	bytes := max(free.Value()-overhead.Memory*int64(pods), 0)
	switch name {
	case corev1.ResourceCPU, corev1.ResourceRequestsCPU:
		lower(&left.RequestCPU, cores)
	case corev1.ResourceLimitsCPU:
		lower(&left.LimitCPU, cores)
	case corev1.ResourceMemory, corev1.ResourceRequestsMemory:
		lower(&left.RequestMemory, bytes)
	case corev1.ResourceLimitsMemory:
		lower(&left.LimitMemory, bytes)
	default:
		// What Trimtab does not size, such as GPUs, still bounds the count.
		if each := perPod.of(name); each.Sign() > 0 {
			lower(&left.Pods, int32(min(max(free.Value()/each.Value(), 0), math.MaxInt32)))
		}
	}
}

func lower[N int32 | int64 | float64](bound **N, to N) {
	if *bound == nil || to < **bound {
		*bound = &to
	}
}

// surgePods is the room that a rollout cannot do without. A rolling update goes on, if slowly, with one
// pod to spare; a blue-green one needs a whole second set.
func surgePods(s *subject) int32 {
	switch {
	case s.mode == v1alpha1.ResizeInPlace || s.mode == v1alpha1.ResizeNever || !s.HasTemplate():
		return 0
	case s.GVK.Kind == "Rollout" && s.Surge >= s.Replicas:
		return s.Surge
	default:
		return min(s.Surge, 1)
	}
}

// A charge is what one pod counts against quotas.
type charge struct {
	finished         bool
	requests, limits corev1.ResourceList
}

func chargeOf(pod *corev1.Pod) charge {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return charge{finished: true}
	}
	// During a resize a pod is charged for the larger of its old and new sizes.
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true}
	return charge{requests: resourcehelper.PodRequests(pod, options), limits: resourcehelper.PodLimits(pod, options)}
}

func (c charge) of(name corev1.ResourceName) resource.Quantity {
	// A finished pod holds its place in count/pods until it is deleted, so that place is not free.
	if (name == corev1.ResourcePods || name == "count/pods") && !c.finished {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	if limited, ok := strings.CutPrefix(string(name), "limits."); ok {
		return c.limits[corev1.ResourceName(limited)]
	}
	return c.requests[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
}

func inScope(quota *corev1.ResourceQuota, pod *corev1.Pod, bestEffort bool) bool {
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

func bestEffort(pod *corev1.Pod) bool {
	if class := pod.Status.QOSClass; class != "" {
		return class == corev1.PodQOSBestEffort
	}
	var options resourcehelper.PodResourcesOptions
	none := optimizer.Resources{}
	return workload.Amount(resourcehelper.PodRequests(pod, options)) == none && workload.Amount(resourcehelper.PodLimits(pod, options)) == none
}
