package constraints

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

const (
	// commonTypes bounds the optimizer's work. A rarer type is kept only if it holds a pod that these do not.
	commonTypes = 8
	// memoryGrain is wider than nodes of one type differ by.
	memoryGrain = 256 << 20
)

// pool is the nodes that take one kind of pod. The workloads whose pods are placed alike share it, so that the work for
// each does not grow with the cluster.
type pool struct {
	usable []*node
	// reported leaves out those that have yet to say how large they are.
	reported    []*node
	sizedToPods bool
	// types groups the nodes by their room, and typeOf has each node's place in it.
	types  []nodeType
	typeOf map[string]int
}

// nodeType has what all pods on its nodes request.
type nodeType struct {
	optimizer.NodeType

	load podLoad
}

type poolKey struct {
	placing string
	pods    *scheduledPods
}

// poolFor takes nil for pods that are not known.
func (list *nodeList) poolFor(pod *corev1.Pod, pods *scheduledPods) *pool {
	placing := placement.Placing(pod)
	placing.Spec.Overhead = pod.Spec.Overhead
	encoded, _ := placing.Spec.Marshal() // It fails for no value of this type.
	key := poolKey{string(encoded), pods}
	list.mu.Lock()
	defer list.mu.Unlock()
	if list.pools[key] == nil {
		list.pools[key] = newPool(list.all, placing, pods)
	}
	return list.pools[key]
}

func newPool(nodes []node, pod *corev1.Pod, pods *scheduledPods) *pool {
	p, places := &pool{typeOf: map[string]int{}}, map[room]int{}
	takes, overhead := placement.Admits(pod), roomOf(pod.Spec.Overhead)
	for i := range nodes {
		n := &nodes[i]
		if !takes(n.Node) {
			continue
		}
		p.usable, p.sizedToPods = append(p.usable, n), p.sizedToPods || n.sizedToPods
		if !n.unreported() {
			p.reported = append(p.reported, n)
		}
		free := n.free.plus(-1, overhead)
		if pods == nil || free.milliCPU <= 0 || free.memory <= 0 {
			continue
		}
		// The nodes come with the most memory first, so a type has the room of its largest.
		key := room{free.milliCPU, free.memory / memoryGrain}
		place, met := places[key]
		if !met {
			place, places[key] = len(p.types), len(p.types)
			p.types = append(p.types, nodeType{NodeType: optimizer.NodeType{Name: n.Labels[corev1.LabelInstanceTypeStable], Room: free.resources(), Slots: max(n.slots, 0)}})
		}
		p.typeOf[n.Name] = place
		p.types[place].Count, p.types[place].load = p.types[place].Count+1, p.types[place].load.plus(1, pods.byNode[n.Name].load)
	}
	return p
}

// nodeTypes returns none where size says nothing of packing: a DaemonSet has a pod on each node, and the nodes for a
// pod that fits none of these are not known.
func (c *Cluster) nodeTypes(obs *optimizer.Observation, t *target, p *pool) []optimizer.NodeType {
	present := presentRequest(obs, t).plus(1, roomOf(t.next.Spec.Overhead))
	if c.scheduledPods == nil || t.GVK.Kind == "DaemonSet" || !slices.ContainsFunc(p.usable, func(n *node) bool { return n.holds(present) }) {
		return nil
	}
	own := make([]podLoad, len(p.types))
	for _, pod := range t.Pods {
		if place, usable := p.typeOf[pod.Spec.NodeName]; usable {
			own[place] = own[place].plus(1, c.scheduledPods.byPod[pod.UID].load)
		}
	}
	found := make([]optimizer.NodeType, len(p.types))
	for i, all := range p.types {
		others := all.load.plus(-1, own[i])
		found[i] = all.NodeType
		found[i].OtherPods, found[i].Others = others.pods, optimizer.Resources{CPU: float64(others.request.milliCPU) / 1000, Memory: others.request.memory}
	}
	return fewTypes(found)
}

func fewTypes(all []optimizer.NodeType) []optimizer.NodeType {
	slices.SortStableFunc(all, func(a, b optimizer.NodeType) int { return cmp.Compare(b.Count, a.Count) })
	var kept []optimizer.NodeType
	for _, t := range all {
		covers := func(other optimizer.NodeType) bool { return larger(other.Room, t.Room) == other.Room }
		if len(kept) < commonTypes || !slices.ContainsFunc(kept, covers) {
			kept = append(kept, t)
		}
	}
	return kept
}
