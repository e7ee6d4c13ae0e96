package optimizer

import (
	"math"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// move is a change of shape that takes two steps. It is remembered so that the second is not
// mistaken for a new choice, and the first undone.
type move struct {
	// Cores is the main container's CPU at the end.
	Cores float64 `json:"cores"`
	// Restarts says that the size is yet to be written, and will restart the pods.
	Restarts bool   `json:"restarts,omitempty"`
	Begun    moment `json:"begun"`
	Until    moment `json:"until"`
	// Through is the count that a move which restarts the pods set out to wait for.
	Through int32 `json:"through,omitempty"`
}

func (p *pass) beginMove(sizes []Container, restarts bool) {
	if !p.moving() || p.Move.Cores != p.mainCores(sizes) || p.Move.Restarts != restarts {
		p.Move = &move{Cores: p.mainCores(sizes), Restarts: restarts, Begun: p.now(), Until: p.now() + moment(2*online.Minute+3*p.startup())}
	}
}

// moving reports whether a move is under way. It ends with its second step, or when time runs out.
func (p *pass) moving() bool {
	return p.Move != nil && p.now() <= p.Move.Until && (p.Move.Restarts || p.Track.Lowered <= p.Move.Begun)
}

// isDestination reports whether candidate i is the size to head for at no charge: that of a move
// under way, or else the present one.
func (p *pass) isDestination(i int, sizes []Container) bool {
	if p.moving() && !p.Move.Restarts && p.Move.Cores != p.mainCores(p.askedSizes()) {
		return p.mainCores(sizes) == p.Move.Cores
	}
	return i == 0
}

// safeStep returns target if the pods that are ready now would carry the load throughout the change.
// Otherwise it returns only the part of target that grows; the rest follows once that is ready.
func (p *pass) safeStep(target shape) shape {
	if p.restarts(target.sizes) {
		// Only a change that cannot wait comes this way, so the pods that it takes down are replaced at once.
		target.replicas = max(target.replicas, p.latitude.replicas, p.replicasThroughRollout(target.pod))
		return target
	}
	grown := shape{replicas: max(target.replicas, p.latitude.replicas), pod: target.pod}
	grown.sizes = slices.Clone(target.sizes)
	least := p.realSizes()
	for i := range least {
		c, size := &p.containers[i], &grown.sizes[i]
		least[i].Request.CPU = leastSet(least[i].Request.CPU, size.Request.CPU)
		// Withdrawing a size that no pod has reached takes nothing away.
		unreached := p.Room.Granted != nil && (p.held >= p.ready || p.infeasible)
		if kept := min(c.size.Request.CPU, c.cpuBounds.high); size.Request.CPU < kept && !unreached {
			size.Request.CPU = kept
			size.Limit.CPU = c.size.Limit.CPU
		}
	}
	if grown.replicas == target.replicas && slices.Equal(grown.sizes, target.sizes) {
		if target.replicas > p.latitude.replicas || !p.sameSize(target.sizes) {
			// The load has outgrown whatever move was under way.
			p.Move = nil
		}
		return target
	}
	if float64(min(p.ready, target.replicas))*p.podLoad(least) >= p.demand.tolerable {
		return target
	}
	p.beginMove(target.sizes, false)
	return grown
}

// replicasWhileGrowing orders the two halves of bounds that lower replicas.max and raise cpu.min at
// once: 10×100m cut to 4×400m at a stroke is 4×100m for a time. It gives up if a node refuses the
// growth, since the surplus may be what takes the room.
func (p *pass) replicasWhileGrowing(step shape) int32 {
	known := p.demand.modelled && p.usageKnown(p.main().cpu)
	patience := 15 * online.Minute
	if !known && !p.obs.RollingOut {
		// Bounds hold with no metrics too, so wait only as long as a resize takes.
		patience = 20
	}
	surplus := p.policy.managesReplicas && p.obs.Replicas > p.policy.maxReplicas && p.ready > 0
	if waited := p.lasting(&p.Track.SurplusSince, surplus); !surplus || waited >= patience || p.held > 0 {
		return step.replicas
	}
	actual := p.realSizes()
	carried := known && float64(step.replicas)*p.podLoad(actual) >= p.demand.tolerable
	if p.mainCores(actual) > min(p.main().cpuBounds.low, p.mainCores(step.sizes))-millicore/2 || carried {
		return step.replicas
	}
	return max(step.replicas, min(p.obs.Replicas, p.quotaReplicas(step.sizes)-max(p.obs.Rules.Quota.SurgePods, 0)))
}

// restarts reports whether moving to sizes restarts the pods.
func (p *pass) restarts(sizes []Container) bool {
	for i := range sizes {
		c := &p.containers[i]
		asked := c.state.Asked
		if c.rules.CPU == ChangeRestarts && math.Abs(sizes[i].Request.CPU-asked.Request.CPU) >= millicore/2 ||
			c.rules.Memory == ChangeRestarts && sizes[i].Request.Memory != asked.Request.Memory {
			return true
		}
	}
	return false
}

// replicasThroughRollout is the count that carries the load while old and new pods are mixed and a
// quarter of them, Kubernetes's default, are down.
func (p *pass) replicasThroughRollout(next pod) int32 {
	serving := math.Ceil(p.demand.wanted/min(next.load, p.podLoad(p.realSizes())) - 1e-9)
	needed := serving + math.Floor((serving-1)/3)
	most := min(p.latitude.mostReplicas, p.quotaReplicas(next.sizes)-max(p.obs.Rules.Quota.SurgePods, 0), p.quotaReplicas(p.askedSizes()))
	return int32(online.Clamp(needed, 0, float64(most)))
}

// applyBrakes has the last word: it holds a plan to the policy's pause, and leaves alone a count that
// is not Trimtab's.
func (p *pass) applyBrakes(result plan) plan {
	if pause := p.policy.spec.Pause; pause != nil {
		result.step = p.paused(result.step, pause)
		if whole := pause.Direction != v1alpha1.PauseUp && pause.Direction != v1alpha1.PauseDown; whole ||
			result.step.replicas == p.obs.Replicas && p.sameSize(result.step.sizes) {
			result.reason = v1alpha1.ReasonPaused
		}
		result.target = result.step
	}
	if !p.policy.managesReplicas {
		result.step.replicas, result.target.replicas = p.obs.Replicas, p.obs.Replicas
	}
	if parked := result.step.replicas == 0 && p.policy.managesReplicas && (p.obs.Replicas > 0 || p.policy.isIdle(0)); parked {
		p.saveNow = p.saveNow || !p.Track.Parked && p.policy.spec.Pause != nil
		p.Track.Parked = true
	} else if p.obs.Replicas > 0 {
		p.Track.Parked = false
	}
	p.notePace(result.step.replicas)
	return result
}

// growthPaused says that no plan may count on more or larger pods, even for a moment.
func (p *pass) growthPaused() bool {
	return p.policy.spec.Pause != nil && p.policy.spec.Pause.Direction == v1alpha1.PauseUp
}

func (p *pass) paused(step shape, pause *v1alpha1.Pause) shape {
	present := shape{replicas: p.obs.Replicas, pod: pod{sizes: p.askedSizes()}}
	pick := Resources.most
	switch pause.Direction {
	case v1alpha1.PauseUp:
		step.replicas, pick = min(step.replicas, present.replicas), Resources.least
	case v1alpha1.PauseDown:
		step.replicas = max(step.replicas, present.replicas)
	default:
		if pause.Replicas != nil {
			present.replicas = max(*pause.Replicas, 0)
		}
		for i := range present.sizes {
			present.sizes[i] = p.containers[i].state.Asked
		}
		return present
	}
	step.sizes = slices.Clone(step.sizes)
	for i, was := range present.sizes {
		size := &step.sizes[i]
		size.Request, size.Limit = pick(size.Request, was.Request), pick(size.Limit, was.Limit)
	}
	return step
}
