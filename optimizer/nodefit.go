package optimizer

import "slices"

// fitsNode says that one type of node has both the CPU and the memory for the pod, or that none is known.
func (p *pass) fitsNode(sizes []Container) bool {
	if len(p.obs.Nodes) == 0 {
		return true
	}
	pod, known := p.reserved(sizes), false
	for i := range p.obs.Nodes {
		t := &p.obs.Nodes[i]
		if t.holds(pod) {
			return true
		}
		known = known || t.known()
	}
	return !known
}

// trimToNode takes back growth until the pod fits a node, and reports whether it took any. Limits are
// left for fitPod to set. Memory is kept before CPU, since more replicas make up only for CPU.
//
// A pod that fits no node even without its growth is left alone: its nodes may be on their way.
func (p *pass) trimToNode(sizes []Container) bool {
	if p.fitsNode(sizes) {
		return false
	}
	ungrown := slices.Clone(sizes)
	for i := range ungrown {
		ungrown[i].Request = ungrown[i].Request.least(p.containers[i].size.Request)
	}
	wanted, least := p.reserved(sizes), p.reserved(ungrown)
	var most Resources
	for i := range p.obs.Nodes {
		t := &p.obs.Nodes[i]
		if room := t.Room.least(wanted); t.holds(least) && (room.Memory > most.Memory || room.Memory == most.Memory && room.CPU > most.CPU) {
			most = room
		}
	}
	if most == (Resources{}) {
		return false
	}
	for i := range dimensions {
		if d := &dimensions[i]; d.get(most) < d.get(wanted) {
			p.trimPod(d, sizes, d.get(most), requestOf, p.injected.Request, p.obs.Rules.InitRequest)
		}
	}
	for i := range sizes {
		sizes[i].Limit = p.containers[i].size.Limit
	}
	return true
}

// keepOnNode guards a step that joins the CPU of one size to the memory of another, each of which
// may fit a different node.
func (p *pass) keepOnNode(result plan) plan {
	if p.fitsNode(result.step.sizes) {
		return result
	}
	if sizes := slices.Clone(result.step.sizes); p.trimToNode(sizes) {
		p.fitPod(sizes)
		result.step.sizes = sizes
	}
	return result
}
