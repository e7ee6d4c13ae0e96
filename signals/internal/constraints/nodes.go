package constraints

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

// bootTime is how long a node is waited for. Cluster Autoscaler gives up after the same.
const bootTime = 15 * time.Minute

type node struct {
	*corev1.Node
	// free is what is allocatable, less the requests of the DaemonSets that run there.
	free room
	// slots is how many more pods it takes.
	slots int32
	// oldKubelet says that it predates in-place resize being on by default.
	oldKubelet bool
	// sizedToPods says that nodes like it come in whatever size a pod needs.
	sizedToPods bool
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

// nodeList is the nodes at one instant. It is safe for concurrent use.
type nodeList struct {
	// all has the most free memory first. Memory leads because more replicas can make up for a lack of CPU, and
	// nothing makes up for a lack of memory.
	all    []node
	byName map[string]*node

	mu    sync.Mutex
	pools map[poolKey]*pool
}

func newNodeList(nodes []node) *nodeList {
	slices.SortFunc(nodes, func(a, b node) int {
		return cmp.Or(cmp.Compare(b.free.memory, a.free.memory), cmp.Compare(b.free.milliCPU, a.free.milliCPU), strings.Compare(a.Name, b.Name))
	})
	list := &nodeList{all: nodes, byName: make(map[string]*node, len(nodes)), pools: map[poolKey]*pool{}}
	for i := range nodes {
		list.byName[nodes[i].Name] = &nodes[i]
	}
	return list
}

func (r *Reader) readNodes(ctx context.Context) (*nodeList, error) {
	var list corev1.NodeList
	var daemons appsv1.DaemonSetList
	if err := errors.Join(r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy), r.cache.List(ctx, &daemons, client.UnsafeDisableDeepCopy)); err != nil {
		return nil, err
	}
	nodes := make([]node, len(list.Items))
	for i := range list.Items {
		item := &list.Items[i]
		nodes[i] = node{
			Node: item, free: roomOf(item.Status.Allocatable), slots: int32(item.Status.Allocatable.Pods().Value()),
			oldKubelet: olderThan(item.Status.NodeInfo.KubeletVersion, 33), sizedToPods: placement.SizedToPods(item),
		}
	}
	for i := range daemons.Items {
		pod := &corev1.Pod{Spec: daemons.Items[i].Spec.Template.Spec}
		takes, request := placement.Admits(pod), templateRequest(pod.Spec)
		for j := range nodes {
			if takes(nodes[j].Node) {
				nodes[j].free, nodes[j].slots = nodes[j].free.plus(-1, request), nodes[j].slots-1
			}
		}
	}
	return newNodeList(nodes), nil
}

// templateRequest counts a limit without a request as the request, as the API server will.
func templateRequest(spec corev1.PodSpec) room {
	spec.Containers = slices.Clone(spec.Containers)
	for i := range spec.Containers {
		spec.Containers[i].Resources.Requests = workload.SizeOf(&spec.Containers[i]).Requests
	}
	return roomOf(resourcehelper.PodRequests(&corev1.Pod{Spec: spec}, resourcehelper.PodResourcesOptions{}))
}

func (n *node) booting(now time.Time) bool {
	return now.Sub(n.CreationTimestamp.Time) < bootTime && !n.Spec.Unschedulable &&
		slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return placement.Starting(&taint) })
}

func (c *Cluster) applyNodes(obs *optimizer.Observation, t *target) {
	pool := c.nodes.poolFor(t.next, c.scheduledPods)
	usable := pool.usable
	c.markNodeStarting(obs, t, usable)
	if len(usable) == 0 || pool.sizedToPods {
		return
	}
	obs.Rules.PodMaxRequest = tighter(obs.Rules.PodMaxRequest, largestPod(obs, t, pool.reported))
	obs.Nodes = c.nodeTypes(obs, t, pool)
	if !c.autoscaled && len(placement.ExclusiveKeys(t.Workload)) > 0 {
		nodes := make([]*corev1.Node, len(usable))
		for i, n := range usable {
			nodes[i] = n.Node
		}
		obs.Rules.PlaceableReplicas = placement.Placeable(t.Workload, nodes)
	}
}

func (c *Cluster) markNodeStarting(obs *optimizer.Observation, t *target, usable []*node) {
	for i, pod := range t.live {
		if obs.Pods[i].Waiting != optimizer.WaitUnschedulable {
			continue
		}
		needs := roomOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
		// A nominated pod has a node, on which other pods are being preempted.
		if pod.Status.NominatedNodeName != "" || obs.Time.Sub(c.scaleUps[pod.UID]) < bootTime ||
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
func largestPod(obs *optimizer.Observation, t *target, usable []*node) optimizer.Resources {
	if len(usable) == 0 {
		return optimizer.Resources{}
	}
	overhead, present := roomOf(t.next.Spec.Overhead), presentRequest(obs, t)
	var largest room
	if t.GVK.Kind == "DaemonSet" {
		// Its pods must fit every node, and their own request is among what was taken off.
		largest = usable[0].free
		for _, n := range usable {
			largest = room{min(largest.milliCPU, n.free.milliCPU), min(largest.memory, n.free.memory)}
		}
		largest = largest.plus(1, templateRequest(t.Template.Spec))
	} else {
		fits := slices.IndexFunc(usable, func(n *node) bool { return n.holds(present.plus(1, overhead)) })
		largest = usable[max(fits, 0)].free
	}
	largest = largest.plus(-1, overhead)
	// The nodes for a larger pod may be on their way, or scaled away while it is idle. Only pods that
	// have long found no node show that the present size is too large.
	longUnschedulable := len(obs.Pods) > 0 && !slices.ContainsFunc(obs.Pods, func(pod optimizer.Pod) bool {
		return pod.Waiting != optimizer.WaitUnschedulable || obs.Time.Sub(pod.Created) < bootTime
	})
	if longUnschedulable {
		return largest.resources()
	}
	return larger(largest.resources(), present.resources())
}

// presentRequest is the sum over a pod's long-running containers, at the size now asked for.
func presentRequest(obs *optimizer.Observation, t *target) room {
	var sum room
	for _, container := range workload.Containers(&t.next.Spec) {
		request := workload.Amount(container.Resources.Requests)
		if i := slices.IndexFunc(obs.Containers, func(c optimizer.Container) bool { return c.Name == container.Name }); i >= 0 {
			request = obs.Containers[i].Request
		}
		sum = sum.plus(1, room{int64(request.CPU*1000 + 0.5), request.Memory})
	}
	return sum
}
