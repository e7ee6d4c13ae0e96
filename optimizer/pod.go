package optimizer

import (
	"cmp"
	"math"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// The smallest requests that Trimtab chooses by itself.
const (
	leastCPU    = 0.01
	leastMemory = 32 * mebibyte
)

// firstEvidence is for how many seconds the load must have been seen before anything is lowered or a
// missing request is set.
const firstEvidence = 5 * online.Minute

func (p *pass) askedSizes() []Container {
	sizes := make([]Container, len(p.containers))
	for i := range sizes {
		sizes[i] = p.containers[i].size
	}
	return sizes
}

// realSizes has, for each container, the least CPU that a ready pod has.
func (p *pass) realSizes() []Container {
	sizes := p.askedSizes()
	for i := range sizes {
		if actual := p.containers[i].smallest.Request.CPU; actual > 0 {
			sizes[i].Request.CPU = actual
		}
	}
	return sizes
}

// mainLoad is the load that the main container carries within the SLO, at a size. tooSmall says
// that its limit alone would break the latency target.
func (p *pass) mainLoad(cores float64) (load float64, tooSmall bool) {
	utilisation, ok := peakUtilisation, true
	podRate := math.Inf(1)
	switch {
	case p.policy.hasLatencySLO():
		utilisation, ok = p.Load.Latency.Utilisation(p.policy.latency, p.queueingPod(cores), p.demand.latencyAim)
	case p.consumes():
		utilisation, podRate = consumerUtilisation, p.podDrain()
		if p.Queue.PodCores > 0 {
			utilisation = waitingUtilisation
		}
	}
	cost, usable := &p.main().state.CPU, p.Cores.Usable(cores)
	if cost.PerLoad == 0 {
		// No load has been seen. Any scale will do, as long as every size is measured by it.
		return min(max(utilisation*usable-cost.Overhead, 0.1*usable), podRate), !ok
	}
	return min(cost.LoadAt(utilisation*usable), podRate), !ok
}

// podLoad is the load that a pod carries within the SLO: that of its tightest container.
func (p *pass) podLoad(sizes []Container) float64 {
	load, _ := p.mainLoad(p.mainCores(sizes))
	return p.limitByFollowers(sizes, load)
}

func (p *pass) mainCores(sizes []Container) float64 {
	if cores := sizes[p.mainIndex()].Request.CPU; cores > 0 {
		return cores
	}
	return assumedCores
}

func (p *pass) limitByFollowers(sizes []Container, load float64) float64 {
	for i := range sizes {
		c, cores := &p.containers[i], sizes[i].Request.CPU
		if c == p.main() || cores == 0 {
			continue
		}
		if c.rules.CPU == ChangeNever || cores >= c.cpuBounds.high {
			// A small request that cannot be raised is no reason to buy whole pods, unless a limit enforces it.
			if cores = sizes[i].Limit.CPU; cores == 0 {
				cores = max(sizes[i].Request.CPU, assumedCores)
			}
		}
		load = min(load, c.state.CPU.LoadAt(followerPeak*cores))
	}
	return load
}

// podPrice is the hourly price of what a pod reserves and strands.
// A container with no CPU request is priced at its use.
func (p *pass) podPrice(sizes []Container) float64 {
	reserved := p.reserved(sizes)
	for i := range sizes {
		if sizes[i].Request.CPU == 0 {
			reserved.CPU += max(p.containers[i].state.LastUse, leastCPU)
		}
	}
	return p.packedPrice(reserved)
}

// sizing says how freely buildPod may change a pod.
type sizing struct {
	// cores is the main container's CPU, to which the others are matched. Zero changes only what must change.
	cores float64
	// restarts permits changes that restart the pod.
	restarts bool
	// lower permits smaller requests, and leap lifts the limit on how far memory falls at once.
	lower, leap bool
}

func (s sizing) permits(c Changeability) bool {
	return c == changeLive || c == ChangeRestarts && s.restarts
}

// pod is one candidate for every container's size.
type pod struct {
	sizes    []Container
	load     float64
	tooSmall bool
	// forced is why this differs from the present size even if nothing else is gained; empty if it need not.
	forced v1alpha1.Reason
	// fits says that the cluster admits the pod.
	fits bool
}

// buildPod writes a candidate into sizes.
func (p *pass) buildPod(how sizing, sizes []Container) pod {
	built := pod{sizes: sizes}
	for i := range sizes {
		sizes[i] = p.containers[i].size
	}
	main := p.mainIndex()
	p.sizeCPU(&built, main, cmp.Or(how.cores, p.firstCores()), how)
	built.load, built.tooSmall = p.mainLoad(p.mainCores(sizes))
	carried := min(built.load, p.demand.peakPerPod)
	for i := range sizes {
		c := &p.containers[i]
		if wanted := 0.0; i != main {
			if c.state.CPU.Known() && (how.cores > 0 || c.size.Request.CPU == 0 && p.Load.Evidence >= firstEvidence) {
				wanted = max(c.followerCPU(carried), p.followerForTarget(c, carried, sizes))
			}
			p.sizeCPU(&built, i, wanted, how)
		}
		if how.permits(c.rules.Memory) {
			// In a surge a pod takes on more than it can serve in time.
			p.sizeMemory(&built, i, 1.15*carried, how)
		}
	}
	cores := p.mainCores(sizes)
	p.trimToNode(sizes)
	built.fits = p.fitPod(sizes) && p.fitsNode(sizes)
	if p.mainCores(sizes) != cores {
		built.load, built.tooSmall = p.mainLoad(p.mainCores(sizes))
	}
	built.load = p.limitByFollowers(sizes, built.load)
	return built
}

// firstCores is a CPU request for a main container that has none, once there is evidence for one; else zero.
func (p *pass) firstCores() float64 {
	main := p.main()
	if main.size.Request.CPU > 0 || !p.demand.modelled || p.Load.Evidence < firstEvidence {
		return 0
	}
	use := main.state.CPU.At(p.Load.Forecast.Peak.Value() / float64(p.latitude.replicas))
	cores := roundCores(max(use, main.cpu.highest, leastCPU) / safeUtilisation * tolerance)
	for p.policy.hasLatencySLO() && cores < assumedCores {
		if load, _ := p.mainLoad(cores); load*float64(p.latitude.replicas) >= p.demand.wanted {
			break
		}
		cores = roundCores(cores * 1.25)
	}
	return cores
}

// followerCPU keeps the present request while it is near enough, so that sidecars do not change with every resize.
func (c *containerReading) followerCPU(load float64) float64 {
	wanted, present := max(c.state.CPU.At(load)/followerUtilisation, leastCPU), c.size.Request.CPU
	if present >= wanted*0.95 && present <= wanted*1.15 {
		return present
	}
	return roundCores(wanted)
}

// sizeCPU sets a request to wanted, or leaves it if that is zero, within the bounds.
func (p *pass) sizeCPU(built *pod, i int, wanted float64, how sizing) {
	c := &p.containers[i]
	if !how.permits(c.rules.CPU) {
		return
	}
	present := c.size.Request.CPU
	if wanted == 0 || wanted < present && !how.lower {
		wanted = present
	}
	if granted := p.Room.Granted[c.size.Name].CPU; granted > 0 && wanted > granted {
		if p.Room.Withdraw || present <= granted {
			wanted = granted
		} else {
			wanted = present
		}
	}
	if granted := p.Room.Granted[c.size.Name].CPU; granted > 0 && present > granted && wanted <= granted {
		built.force(v1alpha1.ReasonResizeRefused)
	}
	if c.cpuBounds.clamp(present) != present {
		built.force(v1alpha1.ReasonOutOfBounds)
	} else if present == 0 && wanted > 0 {
		built.force(v1alpha1.ReasonCPUDemand)
	}
	built.sizes[i].Request.CPU = c.cpuBounds.clamp(wanted)
}

func (p *pass) sizeMemory(built *pod, i int, load float64, how sizing) {
	c := &p.containers[i]
	present := float64(c.size.Request.Memory)
	least, wanted, reason := p.memoryNeed(c, load)
	size := present
	switch {
	case present == 0 && c.state.Memory.Floor == 0 && (c.state.Memory.Sampled() < firstEvidence || p.Load.Evidence < firstEvidence):
	case present < least:
		size = roundBytes(max(wanted, leastMemory))
		if c.rules.Memory == ChangeRestarts && reason != v1alpha1.ReasonOOMKilled && !c.state.Memory.Echo.Proved {
			// Each step restarts the pods, so take fewer and longer ones.
			step := 1.03
			if p.since(c.state.MemoryChanged) < online.Hour {
				step = 1.5
			}
			size = roundBytes(size * step)
		}
	case how.cores > 0 && how.lower && p.mayLowerMemory(c) && wanted < 0.95*present:
		if !how.leap {
			wanted = max(wanted, present/2)
		}
		size = min(present, roundBytes(max(wanted, leastMemory, float64(c.rules.MemoryFloor)/max(1, c.state.Ratio.Memory))))
	}
	if granted := float64(p.Room.Granted[c.size.Name].Memory); granted > 0 && size > granted {
		size, reason = granted, v1alpha1.ReasonResizeRefused
	}
	size = c.memoryBounds.clamp(size)
	switch {
	case c.memoryBounds.clamp(present) != present && (size <= present || present >= least):
		built.force(v1alpha1.ReasonOutOfBounds)
	case size > present, size < present && reason == v1alpha1.ReasonResizeRefused:
		built.force(reason)
	}
	built.sizes[i].Request.Memory = int64(size)
}

// memoryNeed returns the smallest request that may stay, the one to move to, and why.
func (p *pass) memoryNeed(c *containerReading, load float64) (least, wanted float64, reason v1alpha1.Reason) {
	model := &c.state.Memory
	if !p.policy.managesReplicas {
		// The load on a pod is then not of Trimtab's choosing, and the peak already shows its effect.
		load = 0
	}
	if !c.rules.HeapFollowsLimit {
		least, wanted = model.Need(load, c.size.Limit.CPU == 0 && load > 0)
		least, wanted = p.memoryForTarget(c, least, wanted)
	}
	if model.Echo.Proved {
		least, wanted = model.Echo.Size/max(1, c.state.Ratio.Memory), model.Echo.Size/max(1, c.state.Ratio.Memory)
	}
	// A kill says that the limit was too small; the request follows it by their ratio.
	afterKill := model.Floor / max(1, c.state.Ratio.Memory)
	reason = v1alpha1.ReasonMemoryDemand
	if afterKill > float64(c.size.Request.Memory) {
		reason = v1alpha1.ReasonOOMKilled
	}
	return max(least, afterKill), max(wanted, afterKill), reason
}

func (p *pass) mayLowerMemory(c *containerReading) bool {
	// A day shows the nightly peak. After a lost checkpoint the size may be there for a weekly one.
	evidence := online.Day
	if p.Relearning {
		evidence = 7 * online.Day
	}
	return !c.rules.HeapFollowsLimit && !c.state.Memory.Echo.Proved && p.usageKnown(c.memory) &&
		c.state.Memory.Sampled() >= evidence && p.since(c.state.MemoryChanged) >= 12*online.Hour
}

// force records a reason for a change that must be made. An OOM kill outranks the others.
func (b *pod) force(reason v1alpha1.Reason) {
	if b.forced == "" || reason == v1alpha1.ReasonOOMKilled {
		b.forced = reason
	}
}
