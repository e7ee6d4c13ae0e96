package testenv

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kubelet stands in for a scheduler and a node: it binds a namespace's pods, and reports them as
// running, ready and having what their specs ask for. The real kubelet is left to the end-to-end suite.
type Kubelet struct {
	// amend may change the status that is about to be reported.
	amend atomic.Pointer[func(pod *corev1.Pod, status *corev1.PodStatus)]
}

// Report has amend change each status from now on.
func (k *Kubelet) Report(amend func(pod *corev1.Pod, status *corev1.PodStatus)) {
	k.amend.Store(&amend)
}

// StartKubelet runs a Kubelet for one namespace until the test ends.
func (c *Cluster) StartKubelet(t testing.TB, namespace string) *Kubelet {
	t.Helper()
	k := &Kubelet{}
	ctx, done := t.Context(), make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
			// What fails is tried again on the next tick.
			var pods corev1.PodList
			_ = c.Client.List(ctx, &pods, client.InNamespace(namespace))
			for i := range pods.Items {
				_ = k.sync(ctx, c.Client, &pods.Items[i])
			}
		}
	}()
	t.Cleanup(func() { <-done })
	return k
}

func (k *Kubelet) sync(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return c.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	}
	if pod.Spec.NodeName == "" {
		return c.SubResource("binding").Create(ctx, pod, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: "node"}})
	}
	born := pod.CreationTimestamp
	status := corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: born},
	}}
	running := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			statuses = append(statuses, corev1.ContainerStatus{
				Name: c.Name, Ready: true, Resources: c.Resources.DeepCopy(), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: born}},
			})
		}
		return statuses
	}
	status.ContainerStatuses, status.InitContainerStatuses = running(pod.Spec.Containers), running(pod.Spec.InitContainers)
	if amend := k.amend.Load(); amend != nil {
		(*amend)(pod, &status)
	}
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	pod.Status = status
	return c.Status().Update(ctx, pod)
}
