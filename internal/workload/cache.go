package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// CacheOptions keeps out of the cache what no reader needs from its most numerous objects.
func CacheOptions() cache.Options {
	return cache.Options{DefaultTransform: func(obj any) (any, error) {
		switch obj := obj.(type) {
		case *corev1.Pod:
			stripPod(obj)
		case *corev1.Node:
			obj.ManagedFields, obj.Status.Images = nil, nil
		case *metav1.PartialObjectMetadata:
			obj.ManagedFields, obj.Annotations = nil, nil
		}
		return obj, nil
	}}
}

func stripPod(pod *corev1.Pod) {
	pod.ManagedFields, pod.Annotations = nil, nil
	pod.Spec.Volumes, pod.Spec.SecurityContext = nil, nil
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			c := &containers[i]
			c.VolumeMounts, c.SecurityContext, c.Lifecycle = nil, nil, nil
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe = nil, nil, nil
		}
	}
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].VolumeMounts = nil
	}
}
