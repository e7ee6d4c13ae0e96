package optimizer

import (
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/budget"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// A goal that is not being applied moves when its cost does by materialChange: up at once, down after goalDecreaseDelay.
	materialChange, goalDecreaseDelay = 0.1, 5 * online.Minute
	// limitationHold is for how long a limitation is still reported, so that load at the edge does not flap a condition.
	limitationHold = online.Minute
)

// explain puts a step into a Decision. It changes nothing.
func explain(m *model, d *demand, l *limits, g *goal, next *step) Decision {
	st := m.st
	decision := Decision{
		Time: m.obs.Time, Replicas: next.replicas, Containers: asStated(m, next.sizes), Restarts: next.restarts, Template: next.template, Evict: next.evict,
		CostPerHour: requestedCost(m, next.allocation), Goal: steadyGoal(m, d, g, next), Lasting: gitRecommendation(m, d, l, g, next),
		Reverted: describeReverted(m), SavingWithoutCPULimit: savingWithoutCPULimit(m, d, l, next), SaveNow: m.saveNow,
	}
	if next.limited.Reason != "" {
		decision.Limited = new(next.limited)
	} else if st.Report.Limited != nil && st.since(st.Report.LimitedAt) <= limitationHold {
		decision.Limited = new(*st.Report.Limited)
	}
	if st.age(st.Track.UnknownSince) > longInterval && (m.pods.ready > 0 || m.targets.unsure) || heldByZero(m) {
		decision.Unknown = m.unknownSignal
	}
	changed := changes(m, next.allocation)
	if changed {
		decision.Reason, decision.Message = explainChange(m, d, l, g, next)
	} else {
		decision.Reason, decision.Message = explainHold(m, d, l, g, next, &decision)
	}
	explainBusyPods(m, d, l, g, next, &decision)
	explainSchedules(m, d, l, g, next, &decision)
	if last := st.Report.NextBest; !changed && last != nil && len(last.Containers) == len(m.containers) {
		decision.NextBest = last.clone()
	} else if g.runnerUp != nil {
		decision.NextBest = new(toShape(m, *g.runnerUp))
	}
	decision.LatencyTargetSeconds = st.Baseline.Target
	decision.LatencyIgnored = m.policy.spec.SLO != nil && m.policy.spec.SLO.Latency != nil && !m.policy.needsLatency()
	if m.policy.hasLatencySLO() || m.policy.judgesQueue {
		reportSLO(m, &decision)
	}
	return decision
}

// holdUnknownWorkload is the Decision where the workload could not be read. Only the bounds on replicas hold.
func holdUnknownWorkload(s *snapshot) Decision {
	d := Decision{Time: s.obs.Time, Replicas: s.obs.Replicas, Reason: v1alpha1.ReasonSignalUnknown, Message: "The workload's containers are unknown, so nothing is changed."}
	if within := s.policy.within(d.Replicas); d.Replicas > 0 && within != d.Replicas && s.policy.spec.Pause == nil {
		d.Replicas, d.Reason, d.Message = within, v1alpha1.ReasonOutOfBounds, describeReplicaBounds(s)
	}
	d.Goal.Replicas = d.Replicas
	return d
}

// changes reports whether an allocation differs from the workload's spec.
func changes(m *model, s allocation) bool { return s.replicas != m.obs.Replicas || resizes(m, s.sizes) }

func resizes(m *model, sizes []Container) bool {
	return !slices.EqualFunc(sizes, m.containers, func(size Container, c containerReading) bool { return size.near(c.desired) })
}

// asStated returns sizes as the workload should state them: unchanged ones exactly as it does now.
func asStated(m *model, sizes []Container) []Container {
	asStated := slices.Clone(sizes)
	for i := range asStated {
		if desired := m.obs.Containers[i]; asStated[i].near(m.containers[i].desired) {
			asStated[i].Request, asStated[i].Limit = desired.Request.plausible(), desired.Limit.plausible()
		}
	}
	return asStated
}

func requestedCost(m *model, s allocation) float64 {
	return float64(s.replicas)*m.policy.price.of(m.reserved(s.sizes)) + m.policy.price.Accelerators(s.replicas)
}

func toShape(m *model, s allocation) Shape {
	return Shape{Replicas: s.replicas, Containers: asStated(m, s.sizes), CostPerHour: requestedCost(m, s)}
}

func (s *Shape) clone() *Shape {
	if s == nil {
		return nil
	}
	return &Shape{s.Replicas, slices.Clone(s.Containers), s.CostPerHour}
}

// steadyGoal follows the goal exactly while Decisions are applied. While they are not, the goal wanders
// with the load, and only a material move is passed on.
func steadyGoal(m *model, d *demand, g *goal, next *step) Shape {
	target, last := g.allocation, m.st.Report.Goal
	if m.policy.spec.Pause != nil {
		return toShape(m, next.allocation)
	} else if !m.policy.managesReplicas {
		target.replicas = m.obs.Replicas
	}
	goal := toShape(m, target)
	if !m.st.Report.NotApplied || last == nil || !stillValid(m, last, next) || m.agenda.floor != nil && last.Replicas < min(m.agenda.floor.MinReplicas, goal.Replicas) {
		return goal
	}
	ratio := goal.CostPerHour / last.CostPerHour
	wouldStay := m.mainCores(last.Containers) >= d.minCores && float64(last.Replicas)*m.podLoad(last.Containers) >= max(d.tolerable, d.later) &&
		last.Replicas >= m.policy.within(m.targets.highest.Replicas) && float64(last.Replicas)*tolerance >= podsForUtilisation(m, d, last.Containers)
	if (ratio <= 1+materialChange || wouldStay) && (ratio >= 1-materialChange || m.st.since(m.st.Report.GoalNeeded) < goalDecreaseDelay) {
		return *last.clone()
	}
	return goal
}

// stillValid reports whether an earlier goal still suits the workload's containers and the policy's bounds.
func stillValid(m *model, goal *Shape, next *step) bool {
	if len(goal.Containers) != len(m.containers) || goal.CostPerHour == 0 || goal.Replicas < m.policy.minReplicas || goal.Replicas > m.policy.maxReplicas {
		return false
	}
	for i, size := range goal.Containers {
		c, memory, raised := &m.containers[i], float64(size.Request.Memory), next.sizes[i].Request.Memory
		if size.Name != c.size.Name || m.policy.spec.Resize == v1alpha1.ResizeNever && size != m.obs.Containers[i] ||
			c.rules.CPU != ChangeNever && c.cpuBounds.clamp(size.Request.CPU) != size.Request.CPU ||
			c.rules.Memory != ChangeNever && (c.memoryBounds.clamp(memory) != memory || raised > max(size.Request.Memory, c.size.Request.Memory)) {
			return false
		}
	}
	return true
}

func reportSLO(m *model, d *Decision) {
	account := &m.st.Budget
	if account.Kept.Known() {
		d.Compliance = new(account.Kept.Value)
	}
	d.Missed = m.judged && (m.verdict == budget.Missed || m.verdict == budget.Incurable)
	switch {
	case !m.judged:
	case account.Breached:
		d.SLO = SLOBreached
	case account.Overspent(m.policy.allowedMisses):
		d.SLO = SLOBudgetSpent
	default:
		d.SLO = SLOMet
	}
}

// savingWithoutCPULimit is the hourly price of the CPU that is requested only because its limit must follow it.
func savingWithoutCPULimit(m *model, d *demand, l *limits, next *step) float64 {
	spare := 0.0
	for i, size := range next.sizes {
		if held := l.containers[i].quotaCPU; d.modelled && held >= size.Request.CPU && next.replicas <= l.minReplicas {
			needed := m.st.Containers[i].CPU.At(max(d.wanted, l.minCapacity)/float64(max(next.replicas, 1))) / peakUtilisation
			spare += max(0, size.Request.CPU-max(needed, minCPU, m.containers[i].cpuBounds.low))
		}
	}
	if saving := float64(next.replicas) * spare * m.policy.price.CPUHour; saving >= materialChange*requestedCost(m, next.allocation) {
		return saving
	}
	return 0
}
