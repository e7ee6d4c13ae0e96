package optimizer

import "github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"

// room is what has been learned about the nodes' room for pods to grow in place.
type room struct {
	// Asked is the growth asked for, in cores over all pods, and Refused counts the pods that had to wait.
	Asked   float64 `json:"asked,omitempty"`
	Refused float64 `json:"refused,omitempty"`

	Held      int32  `json:"held,omitempty"`
	HeldSince moment `json:"heldSince,omitempty"`
	// Granted is the most that each container may newly ask for, until GrantedUntil.
	Granted      map[string]Resources `json:"granted,omitempty"`
	GrantedUntil moment               `json:"grantedUntil,omitempty"`
	// Withdraw says that a wish above Granted is not to be waited for any longer.
	Withdraw bool `json:"withdraw,omitempty"`
}

func (r *room) grew(pods int32, cores float64) {
	r.Asked += float64(pods) * max(0, cores)
}

// hazard is the chance that a pod is refused, for each core that it asks to grow by.
func (r *room) hazard() float64 {
	const priorRefused, priorAsked = 0.5, 10
	return (r.Refused + priorRefused) / (r.Asked + priorAsked)
}

// trackRoom caps sizes at what the nodes have granted, for a while: briefly if they are only full,
// and for hours if they are too small.
func (p *pass) trackRoom() {
	r := &p.Room
	keep := 1 - min(1, p.elapsed/(3*online.Day))
	r.Asked, r.Refused = r.Asked*keep, r.Refused*keep+float64(max(0, p.held-r.Held))
	r.Held = p.held
	heldFor := p.lasting(&r.HeldSince, p.held > 0)
	if r.Withdraw = false; p.now() > r.GrantedUntil {
		r.Granted = nil
	}
	if p.held == 0 {
		return
	}
	granted := p.grantedSizes()
	if len(granted) == 0 {
		return
	}
	// The scheduler counts a deferred wish, so it may be what keeps new pods from being placed.
	r.Withdraw = p.infeasible || heldFor >= 5*online.Minute || p.unschedulable > 0
	r.Granted, r.GrantedUntil = granted, p.now()
	switch {
	case p.infeasible:
		r.GrantedUntil += 6 * online.Hour
	case r.Withdraw:
		r.GrantedUntil += 15 * online.Minute
	}
}

func (p *pass) grantedSizes() map[string]Resources {
	granted := map[string]Resources{}
	for i := range p.containers {
		if c := &p.containers[i]; c.heldAt.CPU > 0 && c.heldAt.CPU < c.size.Request.CPU-millicore/2 {
			granted[c.size.Name] = Resources{CPU: c.heldAt.CPU}
		}
	}
	// Replicas are no cure for memory, so that wish stands unless it is the one that can never be met.
	if len(granted) > 0 || !p.infeasible {
		return granted
	}
	for i := range p.containers {
		if c := &p.containers[i]; c.heldAt.Memory > 0 && c.heldAt.Memory < c.size.Request.Memory {
			granted[c.size.Name] = Resources{Memory: c.heldAt.Memory}
		}
	}
	return granted
}

// likelyGranted is the largest main container that the nodes will probably allow: to the present
// pods all at once, and to each new one, which is born at the template's size.
func (p *pass) likelyGranted() float64 {
	// The chances of a refusal that are accepted. A new pod's costs more, since it takes its share of the load.
	const forGrowth, forNewPod, leastStep = 0.2, 0.06, 0.1
	main, hazard := p.main(), p.Room.hazard()
	present := p.realCores(main)
	largest := present + max(leastStep*present, forGrowth/hazard/float64(max(p.ready, 1)))
	if born := signalOf(&main.rules.TemplateCPU).value; born > 0 && p.policy.managesReplicas {
		largest = min(largest, max(born+forNewPod/hazard, present))
	}
	return largest
}
