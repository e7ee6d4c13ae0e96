package sim

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// materialLag is the share by which the template must differ from the pods to be worth a rollout.
const materialLag = 0.1

// Trimtab puts the optimizer in the loop. It shows it the signals that the policy asks for, and
// applies each Decision as the actuator would. The policy's mode is ignored.
type Trimtab struct {
	Policy *v1alpha1.ScalingPolicySpec
	// Watch, if set, sees every step. The Observation is reused afterwards.
	Watch func(*optimizer.Observation, *optimizer.Decision)
	// IgnorePacking keeps a Fleet's nodes from the optimizer, which then prices requests alone.
	IgnorePacking bool

	state optimizer.State
	// changedAt is the tick of the last change, plus one.
	changedAt int
	// templateCurrentAt is the last tick at which the template had the pods' size.
	templateCurrentAt int

	// The Observation points into these, so that a step allocates nothing.
	obs                                      optimizer.Observation
	containers                               [2]optimizer.Container
	rules                                    [1]optimizer.ContainerRules
	pods                                     []podScratch
	queues                                   [1]optimizer.Queue
	rate, latency, backlog, inFlight, arrive float64
}

type podScratch struct {
	containers [2]optimizer.PodContainer
	cpu        [2]float64
	memory     [2]int64
}

// Step observes, decides and applies.
func (t *Trimtab) Step(c *Cluster) {
	obs := t.observe(c)
	decision := optimizer.Decide(t.Policy, &t.state, obs)
	if t.Watch != nil {
		t.Watch(obs, &decision)
	}

	size, resized := c.asked, false
	for _, container := range decision.Containers {
		i := slices.IndexFunc(obs.Containers, func(o optimizer.Container) bool { return o.Name == container.Name })
		if i >= 0 && container != obs.Containers[i] {
			size[i] = sizeOf(container)
			resized = true
		}
	}
	changed := resized || int(decision.Replicas) != c.replicas
	if changed {
		t.changedAt = c.now + 1
	}
	if changed || t.changedAt <= c.now-c.now%ticksPerMinute {
		c.reason = string(decision.Reason)
	}

	if t.Policy.Replicas != nil {
		c.Scale(int(decision.Replicas))
	}
	switch mode := t.Policy.Resize; {
	case !resized || mode == v1alpha1.ResizeNever:
	case mode == v1alpha1.ResizeRollout, mode != v1alpha1.ResizeInPlace && (decision.Restarts || !obs.InPlace):
		c.RollOut(size)
	case obs.InPlace:
		c.Resize(size)
	}
	if cmp.Or(t.Policy.Resize, v1alpha1.ResizeAuto) == v1alpha1.ResizeAuto {
		t.updateTemplate(c, &decision, changed)
	}
}

// updateTemplate brings the template up to pods that were resized in place, which replaces them: at
// once after an OOM kill, else at a calm moment once it has lagged for a day.
func (t *Trimtab) updateTemplate(c *Cluster, d *optimizer.Decision, changed bool) {
	born := c.asked
	for i, container := range d.Template {
		born[i] = sizeOf(container)
	}
	if born == c.template {
		t.templateCurrentAt = c.now
		return
	}
	var lags, curesOOM bool
	for i := range c.Containers() {
		asked, declared := born[i], c.template[i]
		lags = lags || math.Abs(declared.CPU/asked.CPU-1) > materialLag || math.Abs(declared.Memory/asked.Memory-1) > materialLag
		curesOOM = curesOOM || asked.Memory > declared.Memory && slices.ContainsFunc(c.pods, func(p Pod) bool {
			return p.LastOOM.At > 0 && p.LastOOM.Container == i && c.now-p.LastOOM.At < Ticks(time.Hour)
		})
	}
	calm := !changed && d.Limited == nil && d.SLO != optimizer.SLOBreached &&
		d.Reason != v1alpha1.ReasonSignalUnknown && d.Reason != v1alpha1.ReasonWaitingForPods
	if !c.rollingOut && (curesOOM || lags && calm && c.now-t.templateCurrentAt > Ticks(day)) {
		asked := c.asked
		c.RollOut(born)
		c.Resize(asked)
		t.templateCurrentAt = c.now
	}
}

func (t *Trimtab) observe(c *Cluster) *optimizer.Observation {
	nodes := &c.world.Case.Nodes
	t.obs = optimizer.Observation{
		Time: c.timeAt(c.now), Replicas: int32(c.replicas), Containers: t.containers[:c.Containers()], Pods: t.obs.Pods[:0],
		Price: nodes.Price, InPlace: nodes.InPlace, RollingOut: c.rollingOut, Nodes: t.obs.Nodes[:0],
		Rules: optimizer.Rules{PodMaxRequest: resources(nodes.CPU, nodes.Memory)},
	}
	if c.shared != nil && !t.IgnorePacking {
		t.obs.Nodes = c.shared.types(c, t.obs.Nodes)
	}
	t.rules[0] = optimizer.ContainerRules{Name: cmp.Or(c.world.Case.Container, "app"), TemplateCPU: c.template[AppContainer].CPU}
	t.obs.Rules.Containers = t.rules[:]
	names := [2]string{cmp.Or(c.world.Case.Container, "app"), "sidecar"}
	for i := range t.obs.Containers {
		size := c.asked[i]
		t.containers[i] = optimizer.Container{Name: names[i], Request: resources(size.CPU, size.Memory), Limit: resources(size.CPULimit, size.MemoryLimit)}
	}
	if len(t.pods) < len(c.pods) {
		t.pods = make([]podScratch, 2*len(c.pods))
	}
	for i := range c.pods {
		t.obs.Pods = append(t.obs.Pods, t.pods[i].observe(c, &c.pods[i], names))
	}
	if signals := t.Policy.Signals; signals != nil && signals.Prometheus != nil {
		t.observeSignals(c, signals.Prometheus)
	}
	return &t.obs
}

func (t *Trimtab) observeSignals(c *Cluster, asked *v1alpha1.PrometheusSignals) {
	var known bool
	if !c.world.Case.Service.IsWorker() {
		if t.rate, known = c.RequestRate(); known && asked.RequestRate != "" {
			t.obs.RequestRate = &t.rate
		}
		if t.latency, known = c.Latency(); known && asked.Latency != "" {
			t.obs.LatencySeconds = &t.latency
		}
		return
	}
	if len(asked.Queues) == 0 {
		return
	}
	t.backlog, t.inFlight = c.Queue()
	t.queues[0] = optimizer.Queue{Name: asked.Queues[0].Name, Backlog: &t.backlog}
	if asked.Queues[0].InFlight != "" {
		t.queues[0].InFlight = &t.inFlight
	}
	if t.arrive, known = c.ArrivalRate(); known && asked.Queues[0].ArrivalRate != "" {
		t.queues[0].ArrivalRate = &t.arrive
	}
	t.obs.Queues = t.queues[:]
}

func (s *podScratch) observe(c *Cluster, p *Pod, names [2]string) optimizer.Pod {
	if p.name == "" {
		p.name = "pod-" + strconv.Itoa(p.ID)
	}
	pod := optimizer.Pod{Name: p.name, Created: c.timeAt(p.Created), Containers: s.containers[:c.Containers()]}
	if p.held != resizeInProgress {
		pod.Resize = p.held
	}
	switch {
	case p.Ready:
		pod.ReadySince = c.timeAt(p.ReadySince)
	case p.Started == never:
		pod.Waiting = optimizer.WaitUnschedulable
	case p.Started > c.now && p.LastOOM.At > 0:
		pod.Waiting = optimizer.WaitCrashing
	case p.Started > c.now:
		pod.Waiting = optimizer.WaitNodeStarting
	}
	for i := range pod.Containers {
		size := p.Size[i]
		container := &pod.Containers[i]
		*container = optimizer.PodContainer{Name: names[i], Request: resources(size.CPU, size.Memory), Limit: resources(size.CPULimit, size.MemoryLimit)}
		if c.HasMetrics(p) {
			s.cpu[i], s.memory[i] = c.CPUUsage(p, i), int64(c.MemoryUsage(p, i))
			container.Usage = optimizer.Usage{CPU: &s.cpu[i], Memory: &s.memory[i]}
		}
		if p.LastOOM.At > 0 && p.LastOOM.Container == i {
			container.LastOOMKill = c.timeAt(p.LastOOM.At)
		}
	}
	return pod
}

func resources(cpu, memory float64) optimizer.Resources {
	return optimizer.Resources{CPU: cpu, Memory: int64(math.Round(memory))}
}

func sizeOf(c optimizer.Container) Size {
	return Size{c.Request.CPU, c.Limit.CPU, float64(c.Request.Memory), float64(c.Limit.Memory)}
}
