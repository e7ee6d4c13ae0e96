package doctor

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

const (
	historyStep = DefaultWindow / trendSteps
	// Over rewriteWindow, minRewritesInWindow is more than people and releases make.
	rewriteWindow, minRewritesInWindow = time.Minute, 10
)

// TargetHistory is the controller's record of one target, which the checks read in place of Prometheus and a watch.
// It has a fixed size, and its zero value is ready to use.
type TargetHistory struct {
	// sums has the totals of each step, the latest last, and counts the Observations in them.
	sums    [trendSteps + 1]step
	counts  [trendSteps + 1]float64
	current time.Time

	last           *workload.Workload
	rewrites, done rewrites
	countedSince   time.Time
}

// CheckInput is what the controller knows at one evaluation. None of it is changed.
type CheckInput struct {
	Policy      *v1alpha1.ScalingPolicy
	Target      *workload.Workload
	Observation *optimizer.Observation
	// Services are those of the target's namespace. They matter only if its traffic is sticky.
	Services []corev1.Service
}

// Check records a CheckInput, and runs the checks with these codes on it.
func (h *TargetHistory) Check(in CheckInput, codes []Code) (found []Finding) {
	obs := in.Observation
	s := &Snapshot{now: obs.Time, placeableKnown: true, podUse: map[podKey]containerUse{}}
	w := &target{
		Workload: in.Target, scalers: []*autoscaler{{Autoscaler: settingsOf(in.Policy)}}, live: in.Target.LivePods(),
		next: placement.NextPod(in.Target, nil), placeable: obs.Rules.PlaceableReplicas,
	}
	// The Observation's sizes have what LimitRanges add.
	for _, c := range obs.Containers {
		if declared := workload.FindContainer(&w.next.Spec, c.Name); declared != nil {
			declared.Resources.Requests = workload.SharedQuantities(c.Request)
		}
	}
	for i := range in.Services {
		if placement.Sticky(&in.Services[i]) {
			w.sticky = append(w.sticky, &in.Services[i])
		}
	}
	w.sticky = selecting(w.sticky, w.next)
	slices.SortFunc(w.sticky, func(a, b *corev1.Service) int { return strings.Compare(a.Name, b.Name) })
	if len(w.sticky) > 0 {
		s.readUse(in)
	}
	w.trend, w.rewrites = h.record(obs), h.countRewrites(obs.Time, in.Target)
	w.trend.target = w.latencyTarget()
	for _, c := range allChecks() {
		if slices.Contains(codes, c.code) {
			found = append(found, s.run(c, w)...)
		}
	}
	return found
}

// allChecks spares each evaluation the making of the list.
var allChecks = sync.OnceValue(checks)

func (s *Snapshot) readUse(in CheckInput) {
	for _, pod := range in.Observation.Pods {
		use := containerUse{}
		for _, c := range pod.Containers {
			if c.Usage.CPU != nil && !pod.ReadySince.IsZero() {
				use[c.Name] = optimizer.Resources{CPU: *c.Usage.CPU}
			}
		}
		s.podUse[podKey{in.Target.Namespace, pod.Name}] = use
	}
}

// record adds an Observation, and returns the steps that are complete.
func (h *TargetHistory) record(obs *optimizer.Observation) trend {
	if obs.Time.Sub(h.current) > DefaultWindow || obs.Time.Before(h.current) {
		h.sums, h.counts, h.current = [len(h.sums)]step{}, [len(h.counts)]float64{}, obs.Time
	}
	for ; obs.Time.Sub(h.current) >= historyStep; h.current = h.current.Add(historyStep) {
		copy(h.sums[:], append(h.sums[1:], step{}))
		copy(h.counts[:], append(h.counts[1:], 0))
	}
	if load := busiest(obs); obs.LatencySeconds != nil && load.cores > 0 {
		sum := &h.sums[trendSteps]
		*sum = step{sum.latency + *obs.LatencySeconds, sum.rate + ptr.Deref(obs.RequestRate, 0), cpuLoad{sum.cpu.cores + load.cores, sum.cpu.share + load.share}}
		h.counts[trendSteps]++
	}
	t := trend{steps: make([]step, trendSteps), span: DefaultWindow, signal: "the policy's latency"}
	for i := range t.steps {
		if sum, n := h.sums[i], h.counts[i]; n > 0 {
			t.steps[i] = step{sum.latency / n, sum.rate / n, cpuLoad{sum.cpu.cores / n, sum.cpu.share / n}}
		}
	}
	return t
}

func busiest(obs *optimizer.Observation) (peak cpuLoad) {
	for _, pod := range obs.Pods {
		var load cpuLoad
		for _, c := range pod.Containers {
			load.addContainer(ptr.Deref(c.Usage.CPU, 0), cmp.Or(c.Limit.CPU, c.Request.CPU, 1))
		}
		peak.raise(load)
	}
	return peak
}

// countRewrites returns the rewrites of the last whole window, if they were many.
func (h *TargetHistory) countRewrites(now time.Time, target *workload.Workload) rewrites {
	// A new size in place is a change, and Trimtab's own.
	if h.last != nil && workload.SameSize(h.last.InPlace, target.InPlace) {
		h.rewrites.note(h.last, target)
	}
	h.last = new(*target)
	h.last.Pods, h.last.Selector, h.last.Fields.Resources = nil, nil, nil
	if elapsed := now.Sub(h.countedSince); elapsed >= rewriteWindow {
		h.done, h.rewrites, h.countedSince = h.rewrites, rewrites{}, now
		h.done.within = elapsed.Round(time.Second)
	}
	if h.done.count < minRewritesInWindow {
		return rewrites{}
	}
	return h.done
}

// settingsOf views a policy as the object in which its bounds are changed: an adopted autoscaler, or else itself.
func settingsOf(policy *v1alpha1.ScalingPolicy) *autoscalers.Autoscaler {
	a := autoscalers.FromPolicy(policy)
	if adopted := policy.Status.Adopted; adopted != nil && policy.Spec.Adopts() {
		a.Kind, a.Name, a.OwnerReferences = autoscalers.Kind(adopted.Kind), adopted.Name, nil
		a.GVK = a.Kind.GVK()
	}
	return a
}
