package optimizer

import (
	"cmp"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

const (
	// surgeLoad is the multiple of what it can serve in time that a pod takes on in a surge.
	surgeLoad = 1.15
	// A memory request is cut once memoryCut of it would do. A limit that follows it keeps memoryLimitMargin over
	// the peak.
	memoryCut, memoryLimitMargin = 0.9, 1.25
)

// pod is one candidate for every container's size.
type pod struct {
	sizes []Container
	// load is what it carries within the SLO, and tooSmall says that its limit alone would break that.
	load     float64
	tooSmall bool
	// forced is why this differs from the present size even if nothing else is gained; empty if it need not.
	forced v1alpha1.Reason
	// fits says that the cluster admits the pod.
	fits bool
}

// force records a reason for a change that must be made. Those that end an outage outrank the others.
func (p *pod) force(reason v1alpha1.Reason) {
	if p.forced == "" || endsOutage(reason) && p.forced != v1alpha1.ReasonTrialReverted {
		p.forced = reason
	}
}

func endsOutage(reason v1alpha1.Reason) bool {
	return reason == v1alpha1.ReasonOOMKilled || reason == v1alpha1.ReasonTrialReverted || reason == v1alpha1.ReasonStartupCPU
}

// sizing says how freely buildPod may change a pod, beyond the changes that must be made.
type sizing struct {
	// cores is the main container's CPU, to which the others are matched. Zero leaves CPU as it is.
	cores float64
	// restarts permits changes that restart the pod, and mayShrink permits smaller requests.
	restarts, mayShrink bool
	// gradual cuts memory by half at most.
	gradual bool
	// newPods says that the size is for pods that have yet to be placed, so no node's room limits it.
	newPods bool
}

func (s sizing) permits(c Changeability) bool {
	return c == changeLive || c == ChangeRestarts && s.restarts
}

func buildPod(m *model, d *demand, l *limits, how sizing) pod {
	return buildPodIn(make([]Container, len(m.containers)), m, d, l, how)
}

// buildPodIn overwrites sizes, which has a place for each container.
func buildPodIn(sizes []Container, m *model, d *demand, l *limits, how sizing) pod {
	for i := range sizes {
		sizes[i] = m.containers[i].size
	}
	built := pod{sizes: sizes}
	sizeCPU(m, l, &built, m.main, cmp.Or(how.cores, firstCores(m, d)), how)
	cores := m.mainCores(built.sizes)
	built.load, built.tooSmall = m.mainLoad(cores)
	carried := min(built.load, d.peakPerPod)
	for i := range built.sizes {
		if wanted := 0.0; i != m.main {
			if m.st.Containers[i].CPU.Known() && (how.cores > 0 || m.containers[i].size.Request.CPU == 0 && m.st.Load.Evidence >= firstEvidence) {
				wanted = sidecarCPU(m, i, carried, cores)
			}
			sizeCPU(m, l, &built, i, wanted, how)
		}
		sizeMemory(m, l, &built, i, surgeLoad*carried, how)
	}
	built.fits = m.fitPod(built.sizes)
	if m.mainCores(built.sizes) != cores {
		built.load, built.tooSmall = m.mainLoad(m.mainCores(built.sizes))
	}
	built.load = m.limitBySidecars(built.sizes, built.load)
	for i, size := range built.sizes {
		if was := m.containers[i].size; size.Request == was.Request && !size.near(was) {
			built.force(v1alpha1.ReasonLimitRestored)
		}
	}
	return built
}

// firstCores is a CPU request for a main container that has none, once there is evidence for one; else zero.
func firstCores(m *model, d *demand) float64 {
	main, replicas := m.mainContainer(), float64(m.policy.within(m.obs.Replicas))
	if main.size.Request.CPU > 0 || !d.modelled || m.st.Load.Evidence < firstEvidence {
		return 0
	}
	use := m.mainState().CPU.At(m.st.Load.Forecast.Peak.Value() / replicas)
	return roundCores(max(use, main.cpu.highest, minCPU) / safeUtilisation * tolerance)
}

// sidecarCPU sizes another container for a pod that carries load on mainCores. The present request stays
// while it is near enough, so that sidecars do not change with every resize.
func sidecarCPU(m *model, i int, load, mainCores float64) float64 {
	c, cost := &m.containers[i], &m.st.Containers[i].CPU
	wanted := max(cost.At(load)/sidecarUtilisation, minCPU)
	if share := m.mainContainer().cpuCap; c.cpuCap > 0 {
		if share > 0 {
			load = min(load, m.mainState().CPU.LoadAt(share*mainCores))
		}
		wanted = max(wanted, 1.05*cost.At(load)/c.cpuCap)
	}
	if present := c.size.Request.CPU; present >= wanted*0.95 && present <= wanted*1.15 {
		return present
	}
	return roundCores(wanted)
}

// sizeCPU sets a request to wanted, or leaves it if that is zero, within the limits.
func sizeCPU(m *model, l *limits, built *pod, i int, wanted float64, how sizing) {
	c, limits := &m.containers[i], &l.containers[i]
	present := c.size.Request.CPU
	switch {
	case c.rules.CPU == ChangeNever, present == 0 && m.agenda.frozen():
		return
	case present == 0 && wanted > 0:
		built.force(v1alpha1.ReasonCPUDemand)
	case wanted == 0 || !how.permits(c.rules.CPU) || wanted < present && !how.mayShrink:
		wanted = present
	}
	wanted = max(wanted, min(present, limits.minCPU))
	if floor := c.cpuBounds.clamp(limits.cpu.amount); present > 0 {
		wanted = max(wanted, floor)
		if present < floor-millicore/2 && present >= c.cpuBounds.low {
			built.force(limits.cpu.reason)
		}
	}
	if granted := m.st.HeldResizes.Granted[c.size.Name].CPU; granted > 0 && wanted > granted && c.rules.CPU == changeLive && !how.newPods {
		wanted = max(granted, min(present, wanted))
		if m.st.HeldResizes.Withdraw && present > granted {
			wanted, built.forced = granted, v1alpha1.ReasonResizeRefused
		}
	}
	if c.cpuBounds.clamp(present) != present {
		built.force(v1alpha1.ReasonOutOfBounds)
	}
	built.sizes[i].Request.CPU = c.cpuBounds.clamp(roundCores(wanted))
}

func sizeMemory(m *model, l *limits, built *pod, i int, load float64, how sizing) {
	c, state, limits := &m.containers[i], &m.st.Containers[i], &l.containers[i]
	if c.rules.Memory == ChangeNever {
		return
	}
	if !how.permits(c.rules.Memory) || !m.policy.managesReplicas {
		// The load on a pod is then not being chosen, and the peak already shows its effect.
		load = 0
	}
	present := float64(c.size.Request.Memory)
	size := present
	minimum, wanted := memoryNeed(m, l, i, load)
	switch {
	case present == 0 && state.Memory.Floor == 0 && min(state.Memory.Sampled(), m.st.Load.Evidence) < firstEvidence:
	case present < minimum.amount && memoryCanWait(m, c, minimum):
	case present < minimum.amount:
		size = roundBytes(max(wanted, minMemory))
	case how.mayShrink && how.permits(c.rules.Memory) && limits.cutsMemory:
		if c.limits == limitsFollow && c.size.Limit.Memory > 0 && !state.Memory.LimitTracking.Proved {
			wanted = max(wanted, memoryLimitMargin*state.Memory.Peak.Value()/m.limitRatio(memoryDimension, i))
		}
		wanted = max(wanted, limits.minMemory)
		if how.gradual {
			wanted = max(wanted, present/2)
		}
		if wanted < memoryCut*present {
			size = roundBytes(wanted)
		}
	}
	if granted := float64(m.st.HeldResizes.Granted[c.size.Name].Memory); granted > 0 && size > granted {
		size, minimum.reason = granted, v1alpha1.ReasonResizeRefused
	}
	size = c.memoryBounds.clamp(size)
	switch {
	case c.memoryBounds.clamp(present) != present && (size <= present || present >= minimum.amount):
		built.force(v1alpha1.ReasonOutOfBounds)
	case size > present, size < present && minimum.reason == v1alpha1.ReasonResizeRefused:
		built.force(minimum.reason)
	}
	built.sizes[i].Request.Memory = int64(size)
}

// memoryNeed returns the smallest request that may stay, and the one to move to, for a pod that carries load.
func memoryNeed(m *model, l *limits, i int, load float64) (minimum floor, wanted float64) {
	c, memory, ratio := &m.containers[i], &m.st.Containers[i].Memory, m.limitRatio(memoryDimension, i)
	minimum.reason = v1alpha1.ReasonMemoryDemand
	switch {
	case memory.LimitTracking.Proved:
		minimum.amount, wanted = memory.LimitTracking.Size/ratio, memory.LimitTracking.Size/ratio
	case !c.rules.HeapFollowsLimit:
		minimum.amount, wanted = memory.Need(load, c.size.Limit.CPU == 0 && load > 0)
		minimum.amount, wanted = min(minimum.amount, memory.LimitTracking.MaxLimit()/ratio), min(wanted, memory.LimitTracking.MaxLimit()/ratio)
		if c.memoryCap > 0 && c.rules.Memory != ChangeNever {
			minimum.amount, wanted = max(minimum.amount, c.memory.mean()/c.memoryCap/(1+m.policy.behavior.Tolerance.Up)), max(wanted, memory.Peak.Value()/c.memoryCap)
		}
	}
	// A kill says that the limit was too small; the request follows it by their ratio.
	for _, f := range [...]floor{{memory.Floor / ratio, v1alpha1.ReasonOOMKilled}, l.containers[i].memory} {
		minimum.amount = max(minimum.amount, f.amount)
		if f.amount > float64(c.size.Request.Memory) {
			minimum.reason = f.reason
		}
	}
	return minimum, max(wanted, minimum.amount)
}

// podPrice is the hourly price of what a pod reserves and strands. A container with no CPU request is priced at its use.
func podPrice(m *model, sizes []Container) float64 {
	reserved := m.reserved(sizes)
	for i := range sizes {
		if sizes[i].Request.CPU == 0 {
			reserved.CPU += max(m.st.Containers[i].LastUse, minCPU)
		}
	}
	return m.packedPrice(reserved) + m.policy.price.AcceleratorsHour
}
