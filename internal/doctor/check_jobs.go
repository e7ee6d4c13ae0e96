package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// orJobs is a check that judges a ScalingJob or a ScaledJob otherwise than other workloads, which nil leaves unjudged.
func orJobs(others, jobs func(*Snapshot, *target) []Finding) func(*Snapshot, *target) []Finding {
	return func(s *Snapshot, w *target) []Finding {
		switch {
		case w.job != nil:
			return jobs(s, w)
		case others != nil:
			return others(s, w)
		}
		return nil
	}
}

func jobsNotPermitted(s *Snapshot, w *target) []Finding {
	c := w.job.condition(v1alpha1.ConditionJobsPermitted)
	f := Finding{Severity: errorIf(w.job.Active), Cause: "It can start no Job, so its messages wait."}
	if !w.job.Active {
		f.Cause = "In Apply mode it would start no Job."
	}
	switch {
	case w.job.invalid != nil:
		f.Evidence = "Its Jobs would be refused: " + sentence(w.job.invalid.Error())
		f.Fix = s.fix().say("Correct that field of %s.", &w.Object).String()
	case c.Status != metav1.ConditionFalse:
		return nil
	default:
		f.Evidence = fmt.Sprintf("It reports %s=False, %s: %s", c.Type, c.Reason, sentence(c.Message))
		fix := s.fix().say("Do what the message says. Its events have more detail:").on(&w.Object, "describe")
		if c.Reason == string(v1alpha1.ReasonJobsNotEnabled) {
			fix = s.fix().say("Have an administrator set jobs.enabled=true in the values of the Trimtab chart.")
		}
		f.Fix = fix.String()
	}
	return []Finding{f}
}

func jobsLackCPURequest(s *Snapshot, w *target) []Finding {
	containers := w.withoutRequest(corev1.ResourceCPU, func(_ string, podLevel bool) bool { return !podLevel })
	if len(containers) == 0 {
		return nil
	}
	fix := s.fix()
	for _, name := range containers {
		fix.resize(w, name, corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: cores(max(defaultCPURequest, s.peakUse(w, name).CPU))}})
	}
	return []Finding{{
		Severity: Warning, Fix: fix.String(), Evidence: fmt.Sprintf("There is no CPU request on container %s.", inWords(containers)),
		Cause: "The scheduler reserves nothing, so many Jobs at once crowd the nodes that there are, and no node is added for them.",
	}}
}

func jobsFailing(s *Snapshot, w *target) []Finding {
	a := &w.job.autoscaler
	if f := s.withoutController(a); f != nil {
		return []Finding{*f}
	}
	if !w.job.startsJobs() || len(jobsNotPermitted(s, w)) > 0 {
		return nil
	}
	if c := a.condition(v1alpha1.ConditionLimited); c.Status == metav1.ConditionTrue && c.Reason == string(v1alpha1.ReasonJobsFailing) {
		return []Finding{{
			Severity: Error, Evidence: "Its last Jobs failed: " + sentence(c.Message), Cause: "The next ones are held back, and their messages wait.",
			Fix: s.fix().say("Read why they failed:").kubectl("-n", w.Namespace, "logs", "--prefix", "--selector="+v1alpha1.ScalingJobLabel+"="+w.Name).String(),
		}}
	}
	return s.failureOf(a, []string{string(CompetingAutoscalers)}, jobsConsequence)
}

// jobsConsequence tells a signal that counts the work, which a message names by its field, from one that only sizes the Jobs.
func jobsConsequence(c metav1.Condition) string {
	switch {
	case c.Type != string(v1alpha1.ConditionSignalsHealthy):
		return "Its messages may wait for a Job until that is fixed."
	case strings.Contains(c.Message, "spec.signals"):
		return "No Job is started for the work that this signal counts, until that is fixed."
	}
	return "Jobs are still started for the work, but their size does not follow their usage until that is fixed."
}

func jobsLeftUnscaled(s *Snapshot, w *target) []Finding {
	if w.job.Active || w.Annotations[v1alpha1.TookOverAnnotation] == "" || w.job.namesake != nil || s.lacks(sourceAutoscalers) {
		return nil
	}
	return []Finding{{
		Severity: Error, Evidence: "It retired its ScaledJob, and is not in Apply mode.", Cause: "Nothing starts Jobs, however many messages wait.",
		Fix: s.fix().merge(&w.Object, workload.Path{"spec", "mode"}.Nest(v1alpha1.ModeApply)).String(),
	}}
}

func jobsPaused(s *Snapshot, w *target) []Finding {
	if w.job.Active && w.job.stopped() {
		return []Finding{s.stopOf(&w.job.autoscaler)}
	}
	if other := w.job.namesake; !w.job.Active || w.job.Pause == nil || other != nil && other.job.startsJobs() {
		return nil
	}
	return []Finding{s.pauseOf(&w.job.autoscaler)}
}

// jobsCompete judges from the side of a ScalingJob, and names a pair of them once.
func jobsCompete(s *Snapshot, w *target) (found []Finding) {
	if w.job.Policy == nil || !w.job.startsJobs() {
		return nil
	}
	others := slices.Concat(w.job.sharing...)
	if w.job.namesake != nil {
		others = append(others, w.job.namesake)
	}
	slices.SortFunc(others, func(a, b *target) int { return compareObjects(&a.Object, &b.Object) })
	for _, other := range slices.Compact(others) {
		if !other.job.startsJobs() || other.job.Policy != nil && other.Name <= w.Name {
			continue
		}
		pause := workload.Path{"metadata", "annotations", autoscalers.Paused}.Nest("true")
		if other.job.Policy != nil {
			pause = workload.Path{"spec", "pause"}.Nest(tree{})
		}
		f := Finding{Fix: s.fix().say("Pause %s. Its running Jobs continue. Deleting a ScaledJob would delete its Jobs too.", &other.Object).merge(&other.Object, pause).String()}
		if other.Name == w.Name {
			f.Severity, f.Evidence = Error, fmt.Sprintf("It is in Apply mode, and %s is not paused.", &other.Object)
			f.Cause = "A ScalingJob starts no Job while the ScaledJob of its name does. trimtab migrate takeover retires that one."
		} else {
			f.Severity, f.Evidence = Warning, fmt.Sprintf("It has a trigger that reads the same as one of %s.", &other.Object)
			f.Cause = "Neither counts the other's Jobs, so each message gets a Job from both."
		}
		found = append(found, f)
	}
	return found
}

func rolloutKillsJobs(s *Snapshot, w *target) []Finding {
	if w.job.killsAt == nil {
		return nil
	}
	return []Finding{{
		Severity: Warning, Evidence: "Its rollout strategy is not gradual.",
		Cause: "At any edit of its spec, even of maxReplicaCount, KEDA deletes the running Jobs, and their work is lost.",
		Fix:   s.fix().merge(&w.Object, w.job.killsAt.Nest(scalingjob.Gradual)).String(),
	}}
}

func jobsAtMaximum(s *Snapshot, w *target) []Finding {
	if c := w.job.condition(v1alpha1.ConditionLimited); !w.job.startsJobs() || c.Status != metav1.ConditionTrue || c.Reason != string(AtMaximum) {
		return nil
	}
	const mostJobs = 10000
	return []Finding{{
		Severity: Warning, Evidence: fmt.Sprintf("The work calls for more than its maximum of %d Jobs.", w.job.Max), Cause: "Messages wait for a Job to finish.",
		Fix: s.fix().merge(&w.Object, workload.Path{"spec", "maxJobs"}.Nest(min(2*w.job.Max, mostJobs))).String(),
	}}
}
