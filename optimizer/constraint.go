package optimizer

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// While Trimtab chooses the size, a utilisation target caps demand over the capacity being chosen, and
// any other target is a floor under the count. No request is ever divided by, so none can feed back.

// metBySize reports whether a target is kept by the choice of requests, and so asks for no count.
func (p *pass) metBySize(t *target) bool {
	if t.container != "" && p.containerNamed(t.container) == nil {
		// An injected container has no size to choose.
		return false
	}
	if t.isUtilisation(corev1.ResourceCPU) {
		return !p.follows()
	}
	c := p.containerNamed(t.container)
	if c == nil {
		c = p.main()
	}
	return t.isUtilisation(corev1.ResourceMemory) && c.rules.Memory != ChangeNever && float64(c.size.Request.Memory) < c.memoryBounds.high
}

func (p *pass) containerNamed(name string) *containerReading {
	if i := slices.IndexFunc(p.containers, func(c containerReading) bool { return c.size.Name == name }); i >= 0 {
		return &p.containers[i]
	}
	return nil
}

// utilisationCap is the lowest target on a container's use of a resource, as a share, or zero.
func (s *settings) utilisationCap(container string, of corev1.ResourceName) float64 {
	share := 0.0
	for i := range s.targets {
		if t := &s.targets[i]; t.isUtilisation(of) && (t.container == "" || t.container == container) {
			share = leastSet(share, t.value/100)
		}
	}
	return share
}

// steadyUtilisation is the share of the main container's request that steady load may take with no SLO.
func (p *pass) steadyUtilisation() float64 {
	if share := p.main().cpuCap; share > 0 {
		return min(share, peakUtilisation)
	}
	return safeUtilisation
}

// podsForUtilisation is how many pods of these sizes keep CPU use at its targets.
func (p *pass) podsForUtilisation(sizes []Container) float64 {
	pods := 0.0
	for i := range p.policy.targets {
		t := &p.policy.targets[i]
		if !t.isUtilisation(corev1.ResourceCPU) {
			continue
		}
		named := p.Main
		if t.container != "" {
			named = t.container
		} else if len(sizes) > 1 {
			pods = max(pods, p.podsAt(t.value/100, sizes, ""))
		}
		pods = max(pods, p.podsAt(t.value/100, sizes, named))
	}
	return pods
}

// podsAt is how many pods keep one container, or with no name all of them, at a share of the request.
func (p *pass) podsAt(share float64, sizes []Container, container string) float64 {
	var work, overhead, room float64
	for i := range sizes {
		c := &p.containers[i]
		if container != "" && c.size.Name != container || sizes[i].Request.CPU == 0 {
			continue
		}
		room += share * sizes[i].Request.CPU
		if cost := &c.state.CPU; p.demand.modelled && cost.Known() {
			work, overhead = work+cost.PerLoad*max(p.Load.Forecast.Level(), p.demand.load.value), overhead+cost.Overhead
		} else {
			work += p.totalCPU(c, 0).value
		}
	}
	if room == 0 {
		return 0
	}
	// Replicas are no cure for overhead, so however large it is the count stays finite.
	return work / max(room-overhead, 0.2*room)
}

// followerForTarget is the least CPU that keeps a container other than the main one at its target, in
// a pod that can carry load. It is zero without a target.
func (p *pass) followerForTarget(c *containerReading, load float64, sizes []Container) float64 {
	if c.cpuCap == 0 {
		return 0
	}
	if main := p.main(); main.cpuCap > 0 {
		load = min(load, main.state.CPU.LoadAt(main.cpuCap*p.mainCores(sizes)))
	}
	wanted, present := c.state.CPU.At(load)/c.cpuCap, c.size.Request.CPU
	if present >= wanted && present <= 1.2*wanted {
		return present
	}
	return roundCores(1.05 * wanted)
}

// memoryForTarget raises the smallest request that may stay, and the one to move to, to a target's.
func (p *pass) memoryForTarget(c *containerReading, least, wanted float64) (float64, float64) {
	if c.memoryCap == 0 || c.rules.Memory == ChangeNever {
		return least, wanted
	}
	return max(least, c.memory.mean()/c.memoryCap/(1+p.policy.pace.Tolerance.Up)), max(wanted, c.state.Memory.Peak.Value()/c.memoryCap)
}

// meetsTargets reports whether a shape may stay as far as the targets go.
func (p *pass) meetsTargets(replicas int32, sizes []Container) bool {
	return replicas >= p.policy.within(p.asked.highest.Replicas) && float64(replicas)*(1+p.policy.pace.Tolerance.Up) >= p.podsForUtilisation(sizes) ||
		len(p.policy.targets) == 0
}

func (p *pass) findFloor() {
	a := &p.asked
	if !a.highest.Known || p.follows() || p.idle() {
		return
	}
	// With a behavior, the joint choice as a whole is paced.
	if a.floor = p.policy.within(a.highest.Replicas); p.policy.spec.Behavior == nil {
		goal, step := p.pacedAsk()
		// While no step is being taken, what matters is where they would end.
		if a.floor = step; p.Report.Ignored {
			a.floor = goal
		}
	}
}

// applyFloor holds the joint choice to the count that the targets ask for, as far as growth is of use.
func (p *pass) applyFloor() {
	a, l := &p.asked, &p.latitude
	if a.floor == 0 {
		return
	}
	l.fewestReplicas = min(a.floor, l.mostReplicas)
	if a.highest.Replicas > l.mostReplicas && a.floor >= l.mostReplicas {
		a.capped = l.ceiling
	}
	p.Targets.UsualFloor.Add(float64(l.fewestReplicas), p.elapsed, online.Day)
	if main := p.main(); main.rules.CPU != ChangeNever {
		p.demand.leastCores = max(p.demand.leastCores, p.Cores.Usable(main.cpuBounds.clamp(p.coresForTargets())))
	}
}

// usualFloor is the fewest replicas to plan for over days.
func (p *pass) usualFloor() float64 {
	if p.policy.managesReplicas && p.policy.pace.NeverFalls() {
		return float64(p.latitude.replicas)
	}
	if !p.asked.highest.Known || !p.Targets.UsualFloor.Known() {
		return 0
	}
	return math.Floor(p.Targets.UsualFloor.Value + 0.5)
}

// trial follows a cut in the main container's CPU. A metric such as latency or work in progress rises
// when pods shrink, which would ask for more pods, each of which could shrink again.
type trial struct {
	// Cores, Replicas and Load are from before the cut, which was seen at Begun.
	Cores       float64 `json:"cores,omitempty"`
	Replicas    int32   `json:"replicas,omitempty"`
	Load        float64 `json:"load,omitempty"`
	Begun       moment  `json:"begun,omitempty"`
	RaisedSince moment  `json:"raisedSince,omitempty"`
	// Kept is the size that a failed trial went back to, at Failed.
	Kept   float64 `json:"kept,omitempty"`
	Failed moment  `json:"failed,omitempty"`
}

// coresForTargets is the smallest main container that the targets on the count allow.
func (p *pass) coresForTargets() float64 {
	const lasts, proof, remembered = 10 * online.Minute, 3 * online.Minute, 3 * online.Day
	t, asks := &p.Targets.Trial, p.asked.highest.Replicas
	cores, load := p.main().size.Request.CPU, p.Load.Forecast.Level()
	if t.Begun == 0 && cores < t.Cores-millicore/2 || t.Begun != 0 && p.obs.RollingOut {
		t.Begun = p.now()
	}
	// A rise that the load explains is not the size's doing.
	raised := t.Begun != 0 && asks > max(t.Replicas, p.policy.minReplicas, 1) && float64(asks)*t.Load > 1.05*float64(t.Replicas)*load
	if p.lasting(&t.RaisedSince, raised) >= proof {
		*t = trial{Kept: t.Cores, Failed: p.now()}
	}
	if t.Begun == 0 || p.since(t.Begun) > lasts+p.startup() && !raised {
		t.Cores, t.Replicas, t.Load, t.Begun = cores, asks, load, 0
	}
	least := 0.0
	if p.since(t.Failed) < remembered {
		least = t.Kept
	}
	// Until the pods that are asked for share the load, the others' use does not say what each needs.
	if t.Begun != 0 || p.latitude.fewestReplicas > p.ready {
		least = max(least, cores)
	}
	return least
}
