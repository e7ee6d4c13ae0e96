package rules

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const (
	// bootTime is how long a node is waited for. Cluster Autoscaler gives up after the same.
	bootTime = 15 * time.Minute
	// eachNode stands for a topology key whose value differs on every node.
	eachNode = ""
)

type node struct {
	*corev1.Node
	// free is what is allocatable, less the requests of the DaemonSets that run there.
	free room
	// oldKubelet says that it predates in-place resize being on by default.
	oldKubelet bool
}

// room is counted in whole millicores, so that sums are exact.
type room struct{ milliCPU, memory int64 }

func roomOf(list corev1.ResourceList) room {
	return room{list.Cpu().MilliValue(), list.Memory().Value()}
}

func (r room) plus(times int64, other room) room {
	return room{r.milliCPU + times*other.milliCPU, r.memory + times*other.memory}
}

// resources is never zero, which would mean no bound.
func (r room) resources() optimizer.Resources {
	return optimizer.Resources{CPU: float64(max(r.milliCPU, 1)) / 1000, Memory: max(r.memory, 1)}
}

// readNodes returns the nodes with the most free memory first. Memory leads because more replicas can
// make up for a lack of CPU, and nothing makes up for a lack of memory.
func (r *Reader) readNodes(ctx context.Context) ([]node, error) {
	var list corev1.NodeList
	var daemons appsv1.DaemonSetList
	if err := errors.Join(r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy), r.cache.List(ctx, &daemons, client.UnsafeDisableDeepCopy)); err != nil {
		return nil, err
	}
	nodes := make([]node, len(list.Items))
	for i := range list.Items {
		item := &list.Items[i]
		nodes[i] = node{Node: item, free: roomOf(item.Status.Allocatable), oldKubelet: olderThan(item.Status.NodeInfo.KubeletVersion, 33)}
	}
	for i := range daemons.Items {
		pod := &corev1.Pod{Spec: daemons.Items[i].Spec.Template.Spec}
		takes, request := admits(pod), templateRequest(pod.Spec)
		for j := range nodes {
			if takes(&nodes[j]) {
				nodes[j].free = nodes[j].free.plus(-1, request)
			}
		}
	}
	slices.SortFunc(nodes, func(a, b node) int {
		return cmp.Or(cmp.Compare(b.free.memory, a.free.memory), cmp.Compare(b.free.milliCPU, a.free.milliCPU), strings.Compare(a.Name, b.Name))
	})
	return nodes, nil
}

// templateRequest counts a limit without a request as the request, as the API server will.
func templateRequest(spec corev1.PodSpec) room {
	spec.Containers = slices.Clone(spec.Containers)
	for i := range spec.Containers {
		spec.Containers[i].Resources.Requests = workload.SizeOf(&spec.Containers[i]).Requests
	}
	return roomOf(resourcehelper.PodRequests(&corev1.Pod{Spec: spec}, resourcehelper.PodResourcesOptions{}))
}

// admits tests whether a node is of a sort that the pod can use, however full or unwell it is now.
func admits(pod *corev1.Pod) func(*node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	lasting := func(taint *corev1.Taint) bool { return repels(taint) && !passing(taint) }
	return func(n *node) bool {
		if matches, err := affinity.Match(n.Node); err != nil || !matches || pod.Spec.NodeName != "" && pod.Spec.NodeName != n.Name {
			return false
		}
		_, barred := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), n.Spec.Taints, pod.Spec.Tolerations, lasting, true)
		return !barred
	}
}

func repels(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }

// passing tells a taint that describes a node's state from one that reserves it.
func passing(taint *corev1.Taint) bool {
	return starting(taint) || strings.HasPrefix(taint.Key, "node.kubernetes.io/") ||
		taint.Key == "ToBeDeletedByClusterAutoscaler" || taint.Key == "karpenter.sh/disrupted"
}

func starting(taint *corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered":
		return true
	}
	// Network and storage agents hold a node back with keys such as node.cilium.io/agent-not-ready.
	return strings.HasSuffix(taint.Key, "/agent-not-ready") || strings.HasPrefix(taint.Key, "startup-taint.cluster-autoscaler.kubernetes.io/")
}

func (n *node) booting(now time.Time) bool {
	return now.Sub(n.CreationTimestamp.Time) < bootTime && !n.Spec.Unschedulable &&
		slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return starting(&taint) })
}

func (n *node) virtual() bool {
	return n.Labels["eks.amazonaws.com/compute-type"] == "fargate" || n.Labels["type"] == "virtual-kubelet"
}

// madeToMeasure says that the node was chosen to fit its pods, so that its size limits nothing.
func (n *node) madeToMeasure() bool { return n.virtual() || n.Labels["karpenter.sh/nodepool"] != "" }

func (c *Cluster) applyNodes(obs *optimizer.Observation, s *subject) {
	var usable []*node
	for i, takes := 0, admits(s.next); i < len(c.nodes); i++ {
		if takes(&c.nodes[i]) {
			usable = append(usable, &c.nodes[i])
		}
	}
	c.markNodeStarting(obs, s, usable)
	if len(usable) == 0 || slices.ContainsFunc(usable, (*node).madeToMeasure) {
		return
	}
	obs.Rules.PodMaxRequest = tighter(obs.Rules.PodMaxRequest, largestPod(obs, s, usable))
	if !c.autoscaled {
		obs.Rules.PlaceableReplicas = placeable(s, usable)
	}
}

func (c *Cluster) markNodeStarting(obs *optimizer.Observation, s *subject, usable []*node) {
	for i, pod := range s.live {
		if obs.Pods[i].Waiting != optimizer.WaitUnschedulable {
			continue
		}
		needs := roomOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
		// A nominated pod has a node, on which others are making way.
		if pod.Status.NominatedNodeName != "" || obs.Time.Sub(c.ordered[pod.UID]) < bootTime ||
			slices.ContainsFunc(usable, func(n *node) bool { return n.booting(obs.Time) && (n.unreported() || n.holds(needs)) }) {
			obs.Pods[i].Waiting = optimizer.WaitNodeStarting
		}
	}
}

func (n *node) unreported() bool { return len(n.Status.Allocatable) == 0 }

func (n *node) holds(pod room) bool {
	return n.free.milliCPU >= pod.milliCPU && n.free.memory >= pod.memory
}

// largestPod takes CPU and memory from one node, since the most of each may be on different ones.
func largestPod(obs *optimizer.Observation, s *subject, usable []*node) optimizer.Resources {
	usable = slices.DeleteFunc(slices.Clone(usable), (*node).unreported)
	if len(usable) == 0 {
		return optimizer.Resources{}
	}
	overhead, present := roomOf(s.next.Spec.Overhead), presentRequest(obs, s)
	var most room
	if s.GVK.Kind == "DaemonSet" {
		// Its pods must fit every node, and their own request is among what was taken off.
		most = usable[0].free
		for _, n := range usable {
			most = room{min(most.milliCPU, n.free.milliCPU), min(most.memory, n.free.memory)}
		}
		most = most.plus(1, templateRequest(s.Template.Spec))
	} else {
		fits := slices.IndexFunc(usable, func(n *node) bool { return n.holds(present.plus(1, overhead)) })
		most = usable[max(fits, 0)].free
	}
	most = most.plus(-1, overhead)
	// The nodes for a larger pod may be on their way, or scaled away while it is idle. Only pods that
	// have long found no node show that the present size is too large.
	stranded := len(obs.Pods) > 0 && !slices.ContainsFunc(obs.Pods, func(pod optimizer.Pod) bool {
		return pod.Waiting != optimizer.WaitUnschedulable || obs.Time.Sub(pod.Created) < bootTime
	})
	if stranded {
		return most.resources()
	}
	return larger(most.resources(), present.resources())
}

// presentRequest is the sum over a pod's long-running containers, at the size now asked for.
func presentRequest(obs *optimizer.Observation, s *subject) room {
	var sum room
	for _, container := range workload.Containers(&s.next.Spec) {
		request := workload.Amount(container.Resources.Requests)
		if i := slices.IndexFunc(obs.Containers, func(c optimizer.Container) bool { return c.Name == container.Name }); i >= 0 {
			request = obs.Containers[i].Request
		}
		sum = sum.plus(1, room{int64(request.CPU*1000 + 0.5), request.Memory})
	}
	return sum
}

// exclusiveKeys returns the topology keys within whose every domain only one of the pods can run.
func exclusiveKeys(w *workload.Workload) []string {
	spec := &w.Template.Spec
	var keys []string
	if !w.HasReplicas() {
		return nil
	}
	for _, container := range workload.Containers(spec) {
		if slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 || spec.HostNetwork }) {
			keys = []string{eachNode}
		}
	}
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return keys
	}
	own := labels.Set(w.Template.Labels)
	for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err == nil && selector.Matches(own) && coversNamespace(&term, w.Namespace) && !slices.ContainsFunc(term.MismatchLabelKeys, own.Has) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}

// coversNamespace knows a namespace only by the label that holds its name.
func coversNamespace(term *corev1.PodAffinityTerm, namespace string) bool {
	if slices.Contains(term.Namespaces, namespace) || len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	return err == nil && selector.Matches(labels.Set{corev1.LabelMetadataName: namespace})
}

// placeable returns the most replicas that can be placed, or zero for no limit.
func placeable(s *subject, usable []*node) int32 {
	keys := exclusiveKeys(s.Workload)
	if len(keys) == 0 {
		return 0
	}
	hosts := map[string]bool{}
	for _, pod := range s.live {
		if pod.Spec.NodeName != "" {
			hosts[pod.Spec.NodeName] = true
		}
	}
	var most int32
	for _, key := range keys {
		most = leastSet(most, domains(key, usable, hosts))
	}
	if most == 0 {
		return 0
	}
	// Pods that run are placed, whatever has become of their nodes' labels.
	return max(most, int32(len(hosts)))
}

// domains counts a topology key's values over the nodes that take or hold a pod. It returns zero if one
// of them lacks the key, since anti-affinity does not bind there.
func domains(key string, usable []*node, hosts map[string]bool) int32 {
	values := map[string]bool{}
	for _, n := range usable {
		if n.Spec.Unschedulable && !hosts[n.Name] {
			continue
		}
		value, labelled := n.Labels[key]
		if key == eachNode {
			value = n.Name
		} else if !labelled {
			return 0
		}
		values[value] = true
	}
	return int32(len(values))
}
