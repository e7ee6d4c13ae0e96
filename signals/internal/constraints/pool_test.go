package constraints

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyPodsThatArePlacedAlikeShareAPool(t *testing.T) {
	list := newNodeList([]node{
		{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "plain"}}},
		{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "fast", Labels: map[string]string{"disk": "ssd"}}}},
		{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "reserved"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}}}},
	})
	ordinary := list.poolFor(&corev1.Pod{}, nil)
	withoutSSD := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "disk", Operator: corev1.NodeSelectorOpDoesNotExist}}}}}
	for name, c := range map[string]struct {
		spec  corev1.PodSpec
		nodes int
	}{
		"other containers": {corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}, Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}}}, 2},
		"a selector":       {corev1.PodSpec{NodeSelector: map[string]string{"disk": "ssd"}}, 1},
		"a node's name":    {corev1.PodSpec{NodeName: "plain"}, 1},
		"a toleration":     {corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}, 3},
		"an affinity":      {corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: withoutSSD}}}, 1},
	} {
		got := list.poolFor(&corev1.Pod{Spec: c.spec}, nil)
		if len(got.usable) != c.nodes || (got == ordinary) != (c.nodes == len(ordinary.usable)) {
			t.Errorf("%s: %d nodes, want %d; shared: %t", name, len(got.usable), c.nodes, got == ordinary)
		}
	}
	if list.poolFor(&corev1.Pod{}, &scheduledPods{}) == ordinary {
		t.Error("a pool outlives the sums of the pods that it was made from")
	}
}
