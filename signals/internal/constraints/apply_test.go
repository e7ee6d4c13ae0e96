package constraints

import (
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func BenchmarkApplyToTenPodsAmongAThousandNodes(b *testing.B) {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi")}
	pool := map[string]string{"pool": "general"}
	var nodes []node
	for i := range 1000 {
		nodes = append(nodes, node{
			Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Labels: pool}, Status: corev1.NodeStatus{Allocatable: size}},
			free: roomOf(size),
		})
	}
	cluster := &Cluster{nodes: newNodeList(nodes), server: server{resizes: true, lowersMemoryLimits: true}}
	spec := corev1.PodSpec{NodeSelector: pool, Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: size}}}}
	w := workload.FromBuiltin(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}}})
	for range 10 {
		w.Pods = append(w.Pods, &corev1.Pod{Spec: spec, Status: corev1.PodStatus{QOSClass: corev1.PodQOSBurstable}})
	}
	for b.Loop() {
		cluster.Apply(&optimizer.Observation{Pods: make([]optimizer.Pod, len(w.Pods))}, w, v1alpha1.ResizeAuto)
	}
}
