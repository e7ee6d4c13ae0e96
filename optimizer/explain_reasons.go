package optimizer

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/triggers"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const sizeStays = " The pods are not resized yet, because other workloads' resizes are queued."

var fixedMessages = map[v1alpha1.Reason]string{
	v1alpha1.ReasonPaused:        "spec.pause is set.",
	v1alpha1.ReasonScaledToZero:  "Someone scaled the workload to zero. Scaling resumes when it has a replica again.",
	v1alpha1.ReasonIdle:          "No work is waiting, so the workload is scaled to zero.",
	v1alpha1.ReasonResizeRefused: "A node has no room for the new size, so the resize is cancelled and replicas are added instead.",
	v1alpha1.ReasonLimitRestored: "A limit is below the declared one, and no signal would show if that harmed the service, so it is raised.",
	v1alpha1.ReasonStartupCPU:    "A pod that is not ready is using all the CPU that it can get, so pods get more CPU to start.",
}

// explainFixed gives the reason of a step that is imposed, as by idling or a pause.
func explainFixed(m *model, next *step) (v1alpha1.Reason, string) {
	switch {
	case next.reason == v1alpha1.ReasonResizeRefused:
		return next.reason, fmt.Sprintf("%d of %d pods cannot be resized on their nodes, so those pods are replaced.", m.pods.held, len(m.obs.Pods))
	case next.reason == v1alpha1.ReasonIdle && m.targets.unsure:
		return v1alpha1.ReasonSignalUnknown, m.targets.unknown + " is unknown, so the workload stays idle."
	case next.reason == v1alpha1.ReasonIdle && next.replicas > 0:
		return next.reason, "No work is waiting, so the workload runs spec.replicas.idle."
	}
	return next.reason, fixedMessages[next.reason]
}

// targetBinds reports whether a metric or a trigger is what sets the replicas.
func targetBinds(m *model, l *limits, next *step) bool {
	highest := &m.targets.highest
	return highest.Known && (m.policy.hpaMode || l.proposed >= next.replicas && highest.Replicas >= max(next.replicas, m.obs.Replicas))
}

func explainHold(m *model, d *demand, l *limits, g *goal, next *step, decision *Decision) (v1alpha1.Reason, string) {
	hold, binds := l.scaleDownBlock, targetBinds(m, l, next)
	switch {
	case next.reason != "":
		return explainFixed(m, next)
	case m.targets.unknown != "":
		return v1alpha1.ReasonSignalUnknown, m.targets.unknown + " is unknown, so nothing is scaled down."
	case hold.Reason == v1alpha1.ReasonSignalUnknown && m.pods.ready > 0 && !m.policy.hpaMode && !m.targets.highest.fallback:
		return hold.Reason, hold.Message
	case decision.Limited != nil:
		return decision.Limited.Reason, decision.Limited.Message
	case binds && m.targets.highest.fallback:
		return v1alpha1.ReasonFallback, describeProposal(m, next)
	case next.rateLimited && binds:
		return v1alpha1.ReasonBehaviorLimited, describeProposal(m, next)
	case next.rateLimited:
		return v1alpha1.ReasonBehaviorLimited, "A different number of replicas would be better, but spec.behavior does not allow it yet."
	case m.policy.hpaMode:
		return v1alpha1.ReasonSteady, describeProposal(m, next)
	case m.pods.starting > 0, changes(m, g.allocation) && m.policy.managesReplicas:
		return v1alpha1.ReasonWaitingForPods, "Waiting for new capacity to be ready before scaling down."
	case hold.Reason != "" && (hold.Reason != v1alpha1.ReasonSteady || !binds):
		return hold.Reason, hold.Message
	case m.errorsUp:
		return v1alpha1.ReasonSteady, fmt.Sprintf("%.0f%% of requests fail, and more replicas did not help. Check the pods' logs and their dependencies.", 100*m.errors.value)
	case binds:
		return v1alpha1.ReasonSteady, describeProposal(m, next)
	case m.obs.ResizesQueued && m.anyChange(changeLive):
		return v1alpha1.ReasonSteady, describeLoad(m, d, l, g.allocation) + sizeStays
	case decision.SavingWithoutCPULimit > 0:
		return v1alpha1.ReasonSteady, fmt.Sprintf("%s The CPU request is not reduced, because its limit would decrease with it. Without a CPU limit, the workload would cost %.0f%% less.",
			describeLoad(m, d, l, g.allocation), 100*decision.SavingWithoutCPULimit/decision.CostPerHour)
	}
	return v1alpha1.ReasonSteady, describeLoad(m, d, l, g.allocation) + " No change would save enough to be worthwhile."
}

func explainChange(m *model, d *demand, l *limits, g *goal, next *step) (v1alpha1.Reason, string) {
	forced, scaled := next.forced, next.replicas != m.obs.Replicas
	if m.sameSize(next.sizes) {
		forced = ""
	}
	woken := scaled && m.policy.isIdle(m.obs.Replicas) && m.targets.busy && !m.hasQueue
	switch e := &m.st.Experiment; {
	case next.reason != "":
		return explainFixed(m, next)
	case forced == v1alpha1.ReasonTrialReverted:
		return forced, describeReverted(m)
	case forced == v1alpha1.ReasonOOMKilled, forced == v1alpha1.ReasonMemoryDemand:
		return forced, describeMemory(m, l, next.sizes, forced)
	case forced == v1alpha1.ReasonOutOfBounds:
		return forced, describeSizeBounds(m)
	case fixedMessages[forced] != "":
		return forced, fixedMessages[forced]
	case scaled && !woken && next.replicas == l.replicas && m.policy.minReplicas > 0:
		return v1alpha1.ReasonOutOfBounds, describeReplicaBounds(m.snapshot)
	case scaled && (woken || targetBinds(m, l, next)):
		return m.targets.highest.reason(next.replicas > m.obs.Replicas), describeProposal(m, next)
	case !scaled && m.sameSize(next.sizes):
		return v1alpha1.ReasonSteady, "The running pods request more than the pod template, so Trimtab starts from their size."
	case next.replicas > m.obs.Replicas && youngReplicas(m, d) >= next.replicas:
		return v1alpha1.ReasonCPUDemand, "Every pod is new, and their CPU usage is more than start-up explains."
	case hotPartition(m):
		return partitionSkewed.Reason, partitionSkewed.Message
	case m.st.Stall.Blocked:
		return consumersBlocked.Reason, consumersBlocked.Message
	case e.running() && next.replicas > m.obs.Replicas && next.replicas <= e.Replicas:
		return v1alpha1.ReasonTryingReplicas, describeExperiment(e)
	}
	return reasonForAllocation(m, d, g), describeLoad(m, d, l, g.allocation)
}

// reasonForAllocation compares the goal with the present replicas and size.
func reasonForAllocation(m *model, d *demand, g *goal) v1alpha1.Reason {
	before := allocation{m.obs.Replicas, pod{sizes: m.sizes(), load: m.podLoad(m.realSizes())}}
	capacity, cheaper := float64(before.replicas)*before.load, g.cost(m) < before.cost(m)
	traded := g.replicas != before.replicas && !m.sameSize(g.sizes) && (g.replicas > before.replicas) == (g.load < before.load)
	switch {
	case g.rollout && !g.short && capacity >= d.tolerable, cheaper && traded:
		return v1alpha1.ReasonCheaperShape
	case cheaper && float64(g.replicas)*g.load < 1.05*capacity:
		return v1alpha1.ReasonOverProvisioned
	case m.isConsumer() || d.byQueue:
		return v1alpha1.ReasonQueueBacklog
	case m.policy.hasLatencySLO():
		return v1alpha1.ReasonLatencyAtRisk
	}
	return v1alpha1.ReasonCPUDemand
}

func (p *proposal) reason(raised bool) v1alpha1.Reason {
	switch {
	case p.fallback:
		return v1alpha1.ReasonFallback
	case !raised:
		return v1alpha1.ReasonOverProvisioned
	case p.resource == corev1.ResourceCPU:
		return v1alpha1.ReasonCPUDemand
	case p.trigger != nil && triggers.IsQueue(*p.trigger):
		return v1alpha1.ReasonQueueBacklog
	}
	return v1alpha1.ReasonMetricAboveTarget
}

// describeLoad compares the deciding signal with what an allocation can serve.
func describeLoad(m *model, d *demand, l *limits, s allocation) string {
	name, amount := "Load", func(load float64) string { return round(load) + " " + string(m.st.Load.Unit) }
	if m.st.Load.Unit == unitCores {
		name, amount = "CPU usage", formatCores
	}
	replicas, load := formatReplicas(s.replicas), s.load
	if s.replicas < l.maxReplicas {
		load = min(load, l.trustedLoad)
	}
	serves := replicas + " of " + formatCores(m.mainCores(s.sizes)) + " can serve " + amount(float64(s.replicas)*load)
	if len(m.containers) > 1 {
		serves += ", limited by container " + m.st.Main
	}
	switch {
	case d.byExpected:
		return fmt.Sprintf("%s is %s, and %s is expected. %s.", name, amount(m.load.value), amount(m.expected.load), serves)
	case m.batched:
		return describeBatch(m, d, replicas+" can serve "+amount(float64(s.replicas)*load))
	case d.byQueue || m.isConsumer() && m.st.Queue.Busy:
		return fmt.Sprintf("%s messages are waiting. Processing them within %.0fs needs a capacity of %s. %s.", round(m.queue.backlog.value), m.policy.queueDelay, amount(d.wanted), serves)
	case m.overloaded && !m.isConsumer():
		return fmt.Sprintf("Pods are using all their available CPU, so the real demand may be %s. %s.", amount(d.wanted), serves)
	case !d.modelled, m.rate.known && m.load.value > 2*m.rate.value:
		return fmt.Sprintf("Going by CPU usage, the demand is %s. %s.", amount(d.wanted), serves)
	case m.overTarget():
		return fmt.Sprintf("Latency is %s, above the target of %s, at a load of %s. %s.", formatSeconds(m.latency.value), formatSeconds(m.policy.latency.Target), amount(m.load.value), serves)
	}
	return name + " is " + amount(m.load.value) + ", with a forecast peak of " + amount(max(d.risk.later.peak.Quantile(0.05), m.load.value)) + ". " + serves + "."
}

func describeProposal(m *model, next *step) string {
	p := &m.targets.highest
	var text string
	switch {
	case !p.Known && m.targets.busy:
		return "Work is waiting."
	case !p.Known:
		return "No metric or trigger determines the replicas."
	case p.fallback:
		text = fmt.Sprintf("%s keeps failing, so spec.replicas.fallback asks for %s", p.label, formatReplicas(p.Replicas))
	case p.kind == autoscalingv2.AverageValueMetricType:
		text = fmt.Sprintf("%s is %s per replica, with a target of %s, which needs %s", p.label, p.format(p.Measured), p.format(p.value), formatReplicas(p.Replicas))
	default:
		text = fmt.Sprintf("%s is %s, with a target of %s, which needs %s", p.label, p.format(p.Measured), p.format(p.value), formatReplicas(p.Replicas))
	}
	if next.rateLimited {
		return fmt.Sprintf("%s; the stabilization window and scaling policies allow %s for now.", text, formatReplicas(next.replicas))
	}
	return text + "."
}

func (t *target) format(value float64) string {
	switch {
	case t.kind == autoscalingv2.UtilizationMetricType:
		return fmt.Sprintf("%.0f%%", value)
	case t.resource == corev1.ResourceCPU:
		return formatCores(value)
	case t.resource == corev1.ResourceMemory:
		return formatBytes(value)
	}
	return round(value)
}

func describeExperiment(e *experiment) string {
	seen := "The service is slow or failing"
	if e.Before.Plateau {
		seen = "CPU usage stays at " + formatCores(e.Before.Use) + " per pod although more is available"
	}
	return fmt.Sprintf("%s, so Trimtab is trying %d replicas. It scales back down if they do not help.", seen, e.Replicas)
}

// describeReverted says what the trials that are remembered have shown.
func describeReverted(m *model) string {
	var said []string
	for i := range m.st.Containers {
		state := &m.st.Containers[i]
		if floor := state.CPUTrial.floor(m.st); floor > 0 {
			said = append(said, state.CPUTrial.Seen+" It was reverted to "+formatCores(floor)+".")
		}
		if floor := state.MemoryTrial.floor(m.st); floor > 0 {
			said = append(said, state.MemoryTrial.Seen+" It was reverted to "+formatBytes(floor)+".")
		}
	}
	return strings.Join(said, " ")
}

func describeMemory(m *model, l *limits, sizes []Container, reason v1alpha1.Reason) string {
	for i, size := range sizes {
		memory, next := &m.st.Containers[i].Memory, formatBytes(float64(size.Request.Memory))
		if minimum, _ := memoryNeed(m, l, i, 0); size.Request.Memory <= m.containers[i].size.Request.Memory || minimum.reason != reason {
			continue
		}
		if reason == v1alpha1.ReasonOOMKilled {
			return fmt.Sprintf("Container %s was OOM-killed at %s, so it now requests %s.", size.Name, formatBytes(memory.KilledAt), next)
		}
		return fmt.Sprintf("Container %s has used %s, so it now requests %s.", size.Name, formatBytes(memory.Peak.Value()), next)
	}
	return "A container needs more memory."
}

func describeReplicaBounds(s *snapshot) string {
	if nearest := s.policy.within(s.obs.Replicas); nearest < s.obs.Replicas {
		return fmt.Sprintf("The maximum is %s.", formatReplicas(nearest))
	}
	return fmt.Sprintf("The minimum is %s.", formatReplicas(max(s.policy.minReplicas, 1)))
}

func describeSizeBounds(m *model) string {
	describe := func(name, resource string, bounds span, request float64, format func(float64) string) string {
		side := "least"
		if request > bounds.high {
			side = "most"
		}
		return fmt.Sprintf("Container %s requests %s of %s, but the policy or the namespace allows at %s %s.", name, format(request), resource, side, format(bounds.clamp(request)))
	}
	for i := range m.containers {
		c := &m.containers[i]
		switch cpu, memory := c.size.Request.CPU, float64(c.size.Request.Memory); {
		case c.rules.CPU != ChangeNever && c.cpuBounds.clamp(cpu) != cpu:
			return describe(c.size.Name, "CPU", c.cpuBounds, cpu, formatCores)
		case c.rules.Memory != ChangeNever && c.memoryBounds.clamp(memory) != memory:
			return describe(c.size.Name, "memory", c.memoryBounds, memory, formatBytes)
		}
	}
	return "A request is outside the bounds of the policy or the namespace."
}

// round writes a number to three figures, without an exponent.
func round(value float64) string {
	decimals := 0
	if value > 0 {
		decimals = int(online.Clamp(2-math.Floor(math.Log10(value)), 0, 4))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func formatReplicas(replicas int32) string {
	if replicas == 1 {
		return "1 replica"
	}
	return fmt.Sprint(replicas, " replicas")
}

func formatSeconds(seconds float64) string { return fmt.Sprintf("%.0fms", seconds*1000) }
