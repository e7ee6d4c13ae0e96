package sim

import "github.com/trimtab-autoscaler/trimtab/optimizer"

const (
	// A pod's node has between none and a quarter of its CPU, and up to half its memory, unrequested.
	// The amount changes every five minutes as neighbours come and go.
	mostFreeCPU    = 0.25
	mostFreeMemory = 0.5
	roomTicks      = 5 * ticksPerMinute

	// A killed container waits twice as long each time, up to five minutes, until it has run for ten.
	longestBackOff = 5 * ticksPerMinute
	backOffReset   = 10 * ticksPerMinute

	// memoryKept is the share of its load's memory that a pod still holds a tick later: a half-life of seven minutes.
	memoryKept = 0.975

	// resizeInProgress is a lower memory limit that waits for use to fall, and holds the CPU change with it.
	resizeInProgress optimizer.HeldResize = "InProgress"
)

// Pod is one pod. Times are in ticks.
type Pod struct {
	ID int
	// Size is what the pod really has.
	Size    PodSize
	Created int
	// Started is when its containers last started. It lies ahead while the pod waits for a node or backs off.
	Started    int
	ReadySince int
	// WasReady stays set when a pod stops being Ready.
	Ready, WasReady bool
	// LastOOM is zero if the pod has never been killed.
	LastOOM OOMKill

	wants    PodSize
	held     optimizer.HeldResize
	revision int
	released bool
	name     string
	// seat is set in a Fleet, once the pod has a node.
	seat *seat

	// booted is the seconds of start-up done.
	booted  float64
	backOff int
	// backlog is the requests waiting in this pod.
	backlog float64
	// heldRate is the request rate whose memory the pod still holds.
	heldRate float64
	// cpu and memory are the last tick's use. The sampled ones are a tick older: what metrics-server shows.
	cpu, sampledCPU       [2]float64
	memory, sampledMemory float64
}

// OOMKill is a container's death for lack of memory.
type OOMKill struct {
	// At is the tick by whose start it had happened, and Ran is how long the container had run.
	At, Ran   int
	Container int
}

// resizePod carries out a resize, unless the kubelet would hold it.
func (c *Cluster) resizePod(p *Pod) {
	p.held = ""
	if p.wants == p.Size {
		return
	}
	nodes := &c.world.Case.Nodes
	room := mix(c.world.Case.Seed+uint64(p.ID)<<20, uint64((c.now+p.ID)/roomTicks))
	freeCPU := nodes.CPU * mostFreeCPU * float64(room>>32) / (1 << 32)
	freeMemory := nodes.Memory * mostFreeMemory * float64(uint32(room)) / (1 << 32)
	fits := c.fitsNode(&p.wants)
	if p.seat != nil {
		n := p.seat.node
		freeCPU, freeMemory = max(n.CPU-n.allocated.cpu, 0), max(n.Memory-n.allocated.memory, 0)
		fits = n.fullness(footprintAt(&p.wants)) <= 1
	}
	limit := p.wants[AppContainer].MemoryLimit
	switch {
	case !fits:
		p.held = optimizer.ResizeInfeasible
	case p.wants.CPU()-p.Size.CPU() > freeCPU || p.wants.Memory()-p.Size.Memory() > freeMemory:
		p.held = optimizer.ResizeDeferred
	case limit > 0 && limit < p.memory:
		p.held = resizeInProgress
	default:
		p.Size = p.wants
	}
}

// cores is the CPU that a container can have in this tick: its quota, or else its share by weight.
func (c *Cluster) cores(size *Size) float64 {
	if size.CPULimit > 0 {
		return size.CPULimit
	}
	return min(size.CPU*c.world.borrow[c.now], c.world.Case.Nodes.CPU)
}

// boot spends a tick of a pod that is not ready.
func (c *Cluster) boot(p *Pod) {
	if c.now < p.Started {
		c.consume(p, [2]float64{}, 0)
		return
	}
	s := &c.world.Case.Service
	cores := c.cores(&p.Size[AppContainer])
	pace := 1.0
	if cores < s.StartupCPU {
		pace = cores / s.StartupCPU
	}
	p.booted += pace * tickSeconds
	cpu := [2]float64{min(max(s.StartupCPU, s.IdleCPU), cores)}
	if s.Sidecar != nil {
		cpu[SidecarContainer] = s.Sidecar.IdleCPU
	}
	if p.booted >= s.Startup.Seconds()-1e-9 {
		p.Ready, p.WasReady, p.ReadySince, c.settled = true, true, c.now+1, false
	}
	c.run(p, cpu, 0)
}

// run spends a tick of a running pod that uses this CPU and serves this rate.
func (c *Cluster) run(p *Pod, cpu [2]float64, rate float64) {
	s := &c.world.Case.Service
	if s.WarmUp > 0 && c.now < p.ReadySince+Ticks(s.WarmUp) && c.now >= p.ReadySince {
		cpu[AppContainer] = min(cpu[AppContainer]+s.StartupCPU, c.cores(&p.Size[AppContainer]))
	}
	if p.heldRate *= memoryKept; rate > p.heldRate || p.heldRate < 1e-9 {
		p.heldRate = rate
	}
	memory := (s.Memory + s.MemoryPerRate*p.heldRate) * c.world.memoryFactor[c.now]
	if c.world.recordedMemory != nil {
		memory += c.world.recordedMemory[c.now]
	}
	if memory > c.peakMemory {
		c.peakMemory = memory
	}
	c.consume(p, cpu, memory)

	if limit := p.Size[AppContainer].MemoryLimit; limit > 0 && memory > limit {
		c.kill(p, AppContainer)
	} else if limit := p.Size[SidecarContainer].MemoryLimit; limit > 0 && s.Sidecar.Memory > limit {
		c.kill(p, SidecarContainer)
	}
}

func (c *Cluster) consume(p *Pod, cpu [2]float64, memory float64) {
	p.sampledCPU, p.sampledMemory = p.cpu, p.memory
	p.cpu, p.memory = cpu, memory
	c.cpuUsed += cpu[AppContainer] + cpu[SidecarContainer]
}

func (c *Cluster) kill(p *Pod, container int) {
	p.LastOOM = OOMKill{At: c.now + 1, Ran: c.now + 1 - p.Started, Container: container}
	if p.LastOOM.Ran >= backOffReset {
		p.backOff = 0
	}
	p.Started = c.now + 1 + p.backOff
	p.backOff = min(max(2*p.backOff, 1), longestBackOff)
	p.Ready, p.booted, p.backlog, p.heldRate, p.memory = false, 0, 0, 0, 0
	c.oomKills++
	c.settled = false
}
