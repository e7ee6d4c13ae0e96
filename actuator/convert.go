package actuator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/actuator/planner"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

func amount(size v1alpha1.ContainerSize) planner.Size {
	return planner.Size{Name: size.Name, Request: workload.Amount(size.Requests), Limit: workload.Amount(size.Limits)}
}

func amounts(sizes []v1alpha1.ContainerSize) []planner.Size {
	all := slices.Grow([]planner.Size(nil), len(sizes))
	for _, size := range sizes {
		all = append(all, amount(size))
	}
	return all
}

// quantities converts sizes back. A value that a known size has keeps that quantity, such as 1G or
// 1.1Gi, so that what has not changed is not rewritten. The last known size counts most. The lists must not be changed.
func quantities(sizes []planner.Size, known ...[]v1alpha1.ContainerSize) []v1alpha1.ContainerSize {
	all := slices.Grow([]v1alpha1.ContainerSize(nil), len(sizes))
	for _, size := range sizes {
		next := v1alpha1.ContainerSize{Name: size.Name, Requests: workload.SharedQuantities(size.Request), Limits: workload.SharedQuantities(size.Limit)}
		for _, sizes := range known {
			if old := workload.FindSize(sizes, size.Name); old != nil {
				next.Requests, next.Limits = keepQuantities(next.Requests, old.Requests), keepQuantities(next.Limits, old.Limits)
			}
		}
		all = append(all, next)
	}
	return all
}

func keepQuantities(list, old corev1.ResourceList) corev1.ResourceList {
	for name, exact := range old {
		written, listed := list[name]
		if listed && written.Format == exact.Format && written.Equal(exact) {
			continue
		}
		if workload.Amount(corev1.ResourceList{name: exact}) == workload.Amount(corev1.ResourceList{name: written}) {
			list = maps.Clone(list)
			list[name] = exact
		}
	}
	return list
}

var heldPredicates = map[v1alpha1.Reason]string{
	v1alpha1.ReasonResizeInfeasible: "cannot be resized, because its node is too small: ",
	v1alpha1.ReasonResizeDeferred:   "is waiting for free capacity on its node: ",
	v1alpha1.ReasonResizeFailed:     "is waiting for its kubelet to retry the resize: ",
}

// describe returns the pod as the planner sees it.
func (s *Startups) describe(pod *corev1.Pod) *planner.Pod {
	p := &planner.Pod{
		Name: pod.Name, Ready: workload.IsReady(pod), Resizing: workload.Resizing(pod),
		Scheduled: pod.Spec.NodeName != "", Unschedulable: workload.AwaitsNode(pod),
		AwaitsKubelet: workload.AwaitsKubelet(pod), SawWebhook: pod.Annotations[workload.AdmissionAnnotation] != "",
	}
	if reason, message := workload.HeldResize(pod); reason != "" {
		p.Held = &planner.Blocker{Reason: reason, Predicate: heldPredicates[reason] + message}
	}
	if own := pod.Spec.Resources; own != nil && len(own.Requests)+len(own.Limits) > 0 {
		p.FixedQoS = pod.Status.QOSClass
	}
	if start := s.pods[pod.UID]; start != nil {
		p.Starting, p.Boost = !start.warm, start.boost
		if start.awaitsRoom {
			p.Boost = max(p.Boost, planner.BoostLimit)
		}
	}
	p.Containers = make([]planner.Container, 0, len(pod.Spec.Containers)+len(pod.Spec.InitContainers))
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			p.Containers = append(p.Containers, describeContainer(pod, &containers[i], p.Resizing))
		}
	}
	return p
}

func describeContainer(pod *corev1.Pod, c *corev1.Container, resizing bool) planner.Container {
	spec, status := amount(workload.SizeIn(c)), workload.ContainerStatus(pod, c.Name)
	described := planner.Container{
		Spec: spec, Status: spec, Running: status.State.Running != nil, Ready: status.Ready, OOMKilled: workload.OOMKilled(status),
		RestartsOnCPU: workload.RestartsOnResize(c, corev1.ResourceCPU), RestartsOnMemory: workload.RestartsOnResize(c, corev1.ResourceMemory),
		MemoryInEnv: memoryInEnv(pod, c.Name),
	}
	switch reported := status.Resources; {
	case described.Running && resizing:
		described.Status = amount(workload.ActualSize(pod, c))
	case !described.Running && reported != nil:
		described.Status = planner.Overlay(spec, amount(v1alpha1.ContainerSize{Requests: reported.Requests, Limits: reported.Limits}))
	}
	return described
}

// memoryInEnv says whether any container's environment is filled from the named one's memory.
func memoryInEnv(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(workload.Containers(&pod.Spec), func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(env corev1.EnvVar) bool {
			if env.ValueFrom == nil || env.ValueFrom.ResourceFieldRef == nil {
				return false
			}
			ref := env.ValueFrom.ResourceFieldRef
			return strings.HasSuffix(ref.Resource, ".memory") && cmp.Or(ref.ContainerName, c.Name) == name
		})
	})
}
