package actuator

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const (
	// templateUpdateAfter is how long the template may lag behind the running pods. An update ends
	// the lag, so there is at most one a day.
	templateUpdateAfter = 24 * time.Hour
	// materialLag is the share by which a value must differ for that update to be worth a rollout.
	materialLag = 0.1
	// recentOOMKill outlasts a rollout that was under way when the kill happened.
	recentOOMKill = time.Hour
)

// Situation is what a Change is planned from.
type Situation struct {
	Policy   *v1alpha1.ScalingPolicySpec
	Workload *workload.Workload
	// Observation is the one that Decision was made on.
	Observation *optimizer.Observation
	Decision    *optimizer.Decision

	// TemplateDeclared says that a deploy tool declares the template's size, and would put it back.
	TemplateDeclared bool
	// TemplateLagsSince is when the pods' size left the template's, or zero.
	TemplateLagsSince time.Time
	// NeedsRollout says that some pod cannot take the standing size in place.
	NeedsRollout bool
}

// Hold returns the Change that keeps what the workload asks for now, as far as the policy manages it.
func Hold(policy *v1alpha1.ScalingPolicySpec, w *workload.Workload) Change {
	var change Change
	if policy.Replicas != nil && w.HasReplicas() {
		change.Replicas = new(w.Replicas)
	}
	_, annotated := w.Annotations[workload.SizeAnnotation]
	stale := annotated && policy.Resize != v1alpha1.ResizeRollout
	if (w.InPlace != nil || stale) && policy.Resize != v1alpha1.ResizeNever && !w.Fields.Opaque {
		change.InPlace = w.Size()
	}
	return change
}

// Plan returns the Change that carries out the Decision, and chooses the way that its size takes.
func Plan(s Situation) Change {
	w := s.Workload
	change := Hold(s.Policy, w)
	if change.Replicas != nil {
		change.Replicas = new(s.Decision.Replicas)
	}
	if s.Policy.Resize == v1alpha1.ResizeNever || w.Fields.Opaque {
		return change
	}
	size := s.decidedSize()
	resized := !workload.SameSize(size, w.Size())
	if resized && s.Policy.Resize != v1alpha1.ResizeRollout {
		change.InPlace = size
	}
	// The annotation goes once it says nothing. A template inferred from a pod says nothing of the pods to come.
	if !resized && w.InPlace != nil && w.Fields.Template != nil && workload.SameSize(size, w.TemplateSize()) && w.PodsHave(size) {
		change.InPlace = nil
	}
	if !s.writesTemplate(size, resized) {
		return change
	}
	change.Template, change.InPlace = size, nil
	// A rollout alone reaches neither pods that it keeps, nor a container without a declared path,
	// and is slow to reach pods that are being killed.
	partly := len(changedContainers(w, change)) < differing(size, w.TemplateSize())
	if s.Policy.Resize != v1alpha1.ResizeRollout && s.resizesLive() && (w.KeepsPods || partly || s.curesOOM(size)) {
		change.InPlace = size
	}
	return change
}

// decidedSize keeps the workload's own quantity for each value that the Decision repeats.
func (s Situation) decidedSize() []v1alpha1.ContainerSize {
	sizes := s.Workload.Size()
	for _, decided := range s.Decision.Containers {
		size := workload.FindSize(sizes, decided.Name)
		if size == nil || slices.Contains(s.Observation.Containers, decided) {
			continue
		}
		*size = v1alpha1.ContainerSize{
			Name:     size.Name,
			Requests: overlay(size.Requests, workload.Quantities(decided.Request)),
			Limits:   overlay(size.Limits, workload.Quantities(decided.Limit)),
		}
	}
	return sizes
}

func overlay(now, decided corev1.ResourceList) corev1.ResourceList {
	for name, amount := range now {
		if value, ok := decided[name]; !ok || value.Equal(amount) {
			decided[name] = amount
		}
	}
	return decided
}

func (s Situation) resizesLive() bool { return s.Observation.InPlace && !s.Workload.Batch }

func (s Situation) writesTemplate(size []v1alpha1.ContainerSize, resized bool) bool {
	w, mode := s.Workload, s.Policy.Resize
	switch {
	case mode == v1alpha1.ResizeInPlace || len(changedContainers(w, Change{Template: size})) == 0:
		return false
	case resized && (mode == v1alpha1.ResizeRollout || s.Decision.Restarts || !s.resizesLive()):
		return true
	// What follows only brings the template up to the pods, which can wait.
	case w.RollingOut || s.Policy.Pause != nil && !resized:
		return false
	case mode == v1alpha1.ResizeRollout || w.Batch || !resized && (s.NeedsRollout || s.readAtStart(size)):
		return true
	case s.TemplateDeclared:
		return false
	case s.curesOOM(size):
		return true
	}
	calm := !resized && s.Decision.Replicas == w.Replicas && s.Decision.Limited == nil && s.Decision.SLO != optimizer.SLOBreached &&
		s.Decision.Reason != v1alpha1.ReasonSignalUnknown && s.Decision.Reason != v1alpha1.ReasonWaitingForPods
	due := !s.TemplateLagsSince.IsZero() && s.Observation.Time.Sub(s.TemplateLagsSince) >= templateUpdateAfter
	return calm && due && !w.RolloutInterrupts && lagsMaterially(size, w.TemplateSize())
}

// readAtStart says that the template lags in a value which a running container would not take up.
func (s Situation) readAtStart(size []v1alpha1.ContainerSize) bool {
	for i, declared := range s.Workload.TemplateSize() {
		rules := rulesOf(s.Observation, declared.Name)
		if rules.CPU == optimizer.ChangeRestarts && !workload.SameResource(&size[i], &declared, corev1.ResourceCPU) ||
			rules.Memory == optimizer.ChangeRestarts && !workload.SameResource(&size[i], &declared, corev1.ResourceMemory) {
			return true
		}
	}
	return false
}

// curesOOM says that the size gives a recently killed container more memory than the template does.
func (s Situation) curesOOM(size []v1alpha1.ContainerSize) bool {
	template := s.Workload.TemplateSize()
	for i := range size {
		if size[i].Limits.Memory().Cmp(*template[i].Limits.Memory()) <= 0 && size[i].Requests.Memory().Cmp(*template[i].Requests.Memory()) <= 0 {
			continue
		}
		if s.Decision.Reason == v1alpha1.ReasonOOMKilled {
			return true
		}
		killed := func(c optimizer.PodContainer) bool {
			return c.Name == size[i].Name && s.Observation.Time.Sub(c.LastOOMKill) < recentOOMKill
		}
		if slices.ContainsFunc(s.Observation.Pods, func(pod optimizer.Pod) bool { return slices.ContainsFunc(pod.Containers, killed) }) {
			return true
		}
	}
	return false
}

func lagsMaterially(size, template []v1alpha1.ContainerSize) bool {
	for i := range size {
		for _, name := range workload.Sized {
			asked, declared := size[i].Requests[name], template[i].Requests[name]
			if math.Abs(asked.AsApproximateFloat64()-declared.AsApproximateFloat64()) > materialLag*asked.AsApproximateFloat64() {
				return true
			}
		}
	}
	return false
}

// differing counts the containers whose sizes differ between two lists in the same order.
func differing(a, b []v1alpha1.ContainerSize) int {
	count := 0
	for i := range a {
		if !workload.SameSize(a[i:i+1], b[i:i+1]) {
			count++
		}
	}
	return count
}
