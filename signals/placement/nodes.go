// Package placement says what a workload's next pod will be, and where the cluster lets it run.
package placement

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// Admits tests whether a node is of a kind that the pod can use, however full or unhealthy it is now.
func Admits(pod *corev1.Pod) func(*corev1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	lasting := func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !temporary(taint)
	}
	return func(n *corev1.Node) bool {
		if matches, err := affinity.Match(n); err != nil || !matches || pod.Spec.NodeName != "" && pod.Spec.NodeName != n.Name {
			return false
		}
		_, barred := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), n.Spec.Taints, pod.Spec.Tolerations, lasting, true)
		return !barred
	}
}

// Placing returns a pod with only what Admits reads of this one. It shares memory with it.
func Placing(pod *corev1.Pod) *corev1.Pod {
	placing := &corev1.Pod{Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName, NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		placing.Spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return placing
}

// temporary tells a taint that describes a node's state from one that reserves it.
func temporary(taint *corev1.Taint) bool {
	return Starting(taint) || strings.HasPrefix(taint.Key, "node.kubernetes.io/") ||
		taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "karpenter.sh/disrupted"
}

// Starting says that the taint is one that a node has only while it boots.
func Starting(taint *corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered":
		return true
	}
	// Network and storage agents hold a node back with keys such as node.cilium.io/agent-not-ready.
	return strings.HasSuffix(taint.Key, "/agent-not-ready") || strings.HasPrefix(taint.Key, "startup-taint.cluster-autoscaler.kubernetes.io/")
}

// Virtual says that the node is Fargate or a virtual kubelet.
func Virtual(n *corev1.Node) bool {
	return n.Labels["eks.amazonaws.com/compute-type"] == "fargate" || n.Labels["type"] == "virtual-kubelet"
}

// SizedToPods says that the node was chosen to fit its pods, so that its size limits nothing.
func SizedToPods(n *corev1.Node) bool { return Virtual(n) || n.Labels["karpenter.sh/nodepool"] != "" }

// Sticky says that a Service pins each client to a pod. A headless one has no proxy, so its
// affinity does nothing.
func Sticky(service *corev1.Service) bool {
	spec := &service.Spec
	return spec.SessionAffinity == corev1.ServiceAffinityClientIP && spec.ClusterIP != corev1.ClusterIPNone && len(spec.Selector) > 0
}

// EachNode stands for a topology key whose value differs on every node.
const EachNode = ""

// ExclusiveKeys returns the topology keys within whose every domain only one of the pods can run.
func ExclusiveKeys(w *workload.Workload) []string {
	spec := &w.Template.Spec
	var keys []string
	if !w.HasReplicas() {
		return nil
	}
	for _, container := range workload.Containers(spec) {
		if slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 || spec.HostNetwork }) {
			keys = []string{EachNode}
		}
	}
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return keys
	}
	for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if RepelsItself(w, &term) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

// RepelsItself says that an anti-affinity term keeps the workload's pods apart from one another.
func RepelsItself(w *workload.Workload, term *corev1.PodAffinityTerm) bool {
	own := labels.Set(w.Template.Labels)
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	return err == nil && selector.Matches(own) && coversNamespace(term, w.Namespace) && !slices.ContainsFunc(term.MismatchLabelKeys, own.Has)
}

// coversNamespace knows a namespace only by the label that holds its name.
func coversNamespace(term *corev1.PodAffinityTerm, namespace string) bool {
	if slices.Contains(term.Namespaces, namespace) || len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	return err == nil && selector.Matches(labels.Set{corev1.LabelMetadataName: namespace})
}

// Placeable returns how many replicas can be placed, or zero for no limit.
func Placeable(w *workload.Workload, usable []*corev1.Node) int32 {
	keys := ExclusiveKeys(w)
	if len(keys) == 0 {
		return 0
	}
	hosts := map[string]bool{}
	for _, pod := range w.LivePods() {
		if pod.Spec.NodeName != "" {
			hosts[pod.Spec.NodeName] = true
		}
	}
	var limit int32
	for _, key := range keys {
		if count := domains(key, usable, hosts); count > 0 && (limit == 0 || count < limit) {
			limit = count
		}
	}
	if limit == 0 {
		return 0
	}
	// Pods that run are placed, whatever has become of their nodes' labels.
	return max(limit, int32(len(hosts)))
}

// domains counts a topology key's values over the nodes that take or hold a pod. It returns zero if one
// of them lacks the key, since anti-affinity does not bind there.
func domains(key string, usable []*corev1.Node, hosts map[string]bool) int32 {
	values := map[string]bool{}
	for _, n := range usable {
		if n.Spec.Unschedulable && !hosts[n.Name] {
			continue
		}
		value, labelled := n.Labels[key]
		if key == EachNode {
			value = n.Name
		} else if !labelled {
			return 0
		}
		values[value] = true
	}
	return int32(len(values))
}
