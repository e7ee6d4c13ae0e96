package served

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// isNumerous says that each workload has objects of this kind, and that only its own namespace's policies read them.
// DaemonSets are not among them, since they take room on every node.
func isNumerous(kind client.Object) bool {
	switch kind := kind.(type) {
	case *corev1.Pod, *corev1.Service, *appsv1.Deployment, *appsv1.StatefulSet, *batchv1.CronJob, *policyv1.PodDisruptionBudget, *v1alpha1.ScalingPolicy:
		return true
	case *metav1.PartialObjectMetadata:
		return kind.Kind == "ReplicaSet" || kind.Kind == "Job"
	}
	return false
}

// outline cuts an object of another shard down to what this one needs. It returns false if that is nothing.
func outline(object client.Object) bool {
	switch object := object.(type) {
	case *corev1.Pod:
		*object = roomTakenBy(object)
	case *v1alpha1.ScalingPolicy:
		*object = claimOf(object)
	default:
		return false
	}
	return true
}

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, DeletionTimestamp: meta.DeletionTimestamp}
}

// roomTakenBy keeps what a pod takes of its node.
func roomTakenBy(pod *corev1.Pod) corev1.Pod {
	sized := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, c := range containers {
			kept = append(kept, corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests}})
		}
		return kept
	}
	kept := corev1.Pod{
		ObjectMeta: identity(&pod.ObjectMeta),
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName, Overhead: pod.Spec.Overhead, Resources: pod.Spec.Resources,
			Containers: sized(pod.Spec.Containers), InitContainers: sized(pod.Spec.InitContainers),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "DaemonSet" {
		kept.OwnerReferences = slices.Clone(pod.OwnerReferences)
	}
	// Until a resize has ended, the status says what the kubelet has set aside.
	if workload.Resizing(pod) || workload.ResizePending(pod) {
		kept.Generation, kept.Spec.Containers, kept.Spec.InitContainers, kept.Status = pod.Generation, pod.Spec.Containers, pod.Spec.InitContainers, pod.Status
	}
	return kept
}

// claimOf keeps whose a policy is, and which workload it has, so that none is taken for abandoned.
func claimOf(policy *v1alpha1.ScalingPolicy) v1alpha1.ScalingPolicy {
	only := func(all map[string]string, key string) map[string]string {
		if value, found := all[key]; found {
			return map[string]string{key: value}
		}
		return nil
	}
	kept := v1alpha1.ScalingPolicy{
		ObjectMeta: identity(&policy.ObjectMeta),
		Spec:       v1alpha1.ScalingPolicySpec{TargetRef: policy.Spec.TargetRef, Mode: policy.Spec.Mode},
		Status:     v1alpha1.ScalingPolicyStatus{Shard: policy.Status.Shard},
	}
	kept.Generation, kept.Labels = policy.Generation, only(policy.Labels, v1alpha1.ShardLabel)
	// Only a shard that holds the policy hands its workload back.
	if policy.Status.Shard != "" {
		kept.Annotations = only(policy.Annotations, shard.HoldsAnnotation)
	}
	return kept
}
