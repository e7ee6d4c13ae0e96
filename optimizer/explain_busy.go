package optimizer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// explainBusyPods names the busy pods and those to remove, and gives tasks as the reason where they set the replicas.
func explainBusyPods(m *model, d *demand, l *limits, g *goal, next *step, decision *Decision) {
	for i := range m.obs.Pods {
		if m.isSpared(i) {
			decision.Busy = append(decision.Busy, m.obs.Pods[i].Name)
		}
	}
	b, replicas := &l.busy, m.obs.Replicas
	decision.Remove = podsToRemove(m, b, next.replicas)
	switch decision.Reason {
	case v1alpha1.ReasonPaused, v1alpha1.ReasonSignalUnknown, v1alpha1.ReasonFallback, v1alpha1.ReasonResizeRefused:
		return
	default:
	}
	switch {
	case resizes(m, next.sizes):
	case next.replicas > replicas && b.needed >= next.replicas:
		decision.Reason = v1alpha1.ReasonQueueBacklog
		decision.Message = fmt.Sprintf("A backlog of %.0f waits while tasks hold the pods, which takes %d replicas.", m.tasks.work.backlog.value, b.needed)
	case next.replicas < replicas && next.replicas == b.kept && m.tasks.spared > 0:
		decision.Message += " No more pods are removed, because " + describeBusy(m, b) + "."
	case next.replicas != replicas, decision.Limited != nil && replicas <= m.policy.maxReplicas:
	case next.waitsForBusy || b.kept == replicas && b.needed < replicas && wantsFewer(m, d, l, next):
		decision.Reason, decision.Message = v1alpha1.ReasonPodsBusy, describeWait(m.policy.busyTimeout, "The scale-down", describeBusy(m, b))
		if t := &m.st.Tasks; t.Length == "" && !m.tasks.long && t.restless() {
			// Short tasks that keep every pod working look like long ones that a timer starts in batches.
			decision.Message += " If each task takes only seconds, set the queue's arrivalRate, or set spec.busyTimeout to 0s."
		}
	case g.restartWaits:
		decision.Reason, decision.Message = v1alpha1.ReasonPodsBusy, describeWait(m.policy.busyTimeout, "A size that restarts the pods", countBusy(len(decision.Busy), m.obs))
	}
}

// wantsFewer says that there would be a scale-down now, but for the busy pods.
func wantsFewer(m *model, d *demand, l *limits, next *step) bool {
	fewer := next.replicas - 1
	if fewer == 0 {
		return m.policy.isIdle(0) && m.tasks.work.backlog.value == 0
	}
	return l.mayScaleDown() && fewer >= max(m.policy.minReplicas, l.proposed, l.scheduled) && (m.policy.hpaMode || float64(fewer)*next.load >= d.wanted)
}

// podsToRemove is empty where the pods are all alike, or cannot be chosen.
func podsToRemove(m *model, b *busyLimits, replicas int32) (names []string) {
	alike := !slices.ContainsFunc(m.tasks.pods, func(a activity) bool { return a != m.tasks.pods[0] })
	if alike || m.removal() != RemoveNamed || replicas <= 0 || replicas >= m.obs.Replicas {
		return nil
	}
	for _, i := range b.order[:max(0, len(b.order)-int(replicas))] {
		names = append(names, m.obs.Pods[i].Name)
	}
	return names
}

func describeBusy(m *model, b *busyLimits) string {
	switch spared, next := int(m.tasks.spared), len(b.order)-int(b.kept); {
	case spared == 0:
		return fmt.Sprintf("the messages in flight (%.0f) need these replicas", m.tasks.work.inFlight.value)
	case spared < int(b.kept) && next >= 0 && m.isSpared(b.order[next]):
		return "pod " + m.obs.Pods[b.order[next]].Name + " would be removed first, and may be busy with a task"
	default:
		return countBusy(spared, m.obs)
	}
}

func countBusy(busy int, obs *Observation) string {
	if len(obs.Pods) == 1 {
		return "pod " + obs.Pods[0].Name + " may be busy with a task"
	}
	return fmt.Sprintf("%d of %d pods may be busy with tasks", busy, max(busy, min(len(obs.Pods), int(obs.Replicas))))
}

func describeWait(timeout float64, what, why string) string {
	limit := time.Duration(timeout * float64(time.Second)).String()
	limit = strings.Replace(strings.Replace(limit, "m0s", "m", 1), "h0m", "h", 1)
	return fmt.Sprintf("%s waits, because %s. A busy pod is waited for up to %s (spec.busyTimeout).", what, why, limit)
}
