// Package doctor finds why workloads do not scale, and which writers conflict over them. It first gathers a
// Snapshot, from a cluster or from manifests, and then passes it through a list of pure checks.
package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
)

// Code names a kind of finding.
type Code string

const (
	AntiAffinityBlocksScaling = Code(v1alpha1.ReasonAntiAffinityBlocksScaling)
	AtMaximum                 = Code(v1alpha1.ReasonAtMaximum)
	CompetingAutoscalers      = Code(v1alpha1.ReasonCompetingAutoscalers)
	GitOpsRevertsScaling      = Code(v1alpha1.ReasonGitOpsRevertsScaling)
	HotReconcileLoop          = Code(v1alpha1.ReasonHotReconcileLoop)
	LoadSkewed                = Code(v1alpha1.ReasonLoadSkewed)
	MetricsAPIMissing         = Code(v1alpha1.ReasonMetricsAPIMissing)
	MissingCPURequest         = Code(v1alpha1.ReasonMissingCPURequest)
	NoRoomToScale             = Code(v1alpha1.ReasonNoRoomToScale)
	OOMLoop                   = Code(v1alpha1.ReasonOOMLoop)
	OwnerResetsReplicas       = Code(v1alpha1.ReasonOwnerResetsReplicas)
	Paused                    = Code(v1alpha1.ReasonPaused)
	PodsPending               = Code(v1alpha1.ReasonPodsPending)
	QuotaReached              = Code(v1alpha1.ReasonQuotaReached)
	ReleaseWouldReset         = Code(v1alpha1.ReasonReleaseWouldReset)
	SerialBottleneck          = Code(v1alpha1.ReasonSerialBottleneck)
	SessionAffinitySkew       = Code(v1alpha1.ReasonSessionAffinitySkew)
	TargetNotFound            = Code(v1alpha1.ReasonTargetNotFound)
	TriggerRefused            = Code(v1alpha1.ReasonTriggerRefused)

	AutoscalerFailing    Code = "AutoscalerFailing"
	CheckNotPermitted    Code = "CheckNotPermitted"
	CPUThrottled         Code = "CPUThrottled"
	DenominatorCollapse  Code = "DenominatorCollapse"
	JobsNotPermitted     Code = "JobsNotPermitted"
	ManifestUnreadable   Code = "ManifestUnreadable"
	MissingMemoryRequest Code = "MissingMemoryRequest"
	RequestsInflateNodes Code = "RequestsInflateNodes"
	RolloutKillsJobs     Code = "RolloutKillsJobs"
	WebhookNotWorking    Code = "WebhookNotWorking"
)

// Severity says how sure and how harmful a finding is.
type Severity string

const (
	// Error stops or undoes scaling.
	Error Severity = "error"
	// Warning costs money or will stop scaling later, or is not certain.
	Warning Severity = "warning"
	// Info is probably meant, but explains why nothing scales.
	Info Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

func errorIf(blocks bool) Severity {
	if blocks {
		return Error
	}
	return Warning
}

// Finding is one problem of one object.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	// Object is a kind and a name, as in "Deployment shop/web".
	Object string `json:"object"`
	// Message is Evidence, then Cause.
	Message string `json:"message"`
	// Fix is shell commands for an object of a cluster, and YAML for one of a manifest.
	Fix      string `json:"fix"`
	Evidence string `json:"evidence"`
	Cause    string `json:"cause"`
	// Location is FILE:LINE, for an object that was read from a file.
	Location string `json:"location,omitempty"`
}

// Unchecked says which findings may have been missed, and why.
type Unchecked struct {
	Codes  []Code `json:"codes"`
	Reason string `json:"reason"`
}

// Report is the result of all checks.
type Report struct {
	// Findings are ordered by what blocks scaling first.
	Findings  []Finding   `json:"findings"`
	Unchecked []Unchecked `json:"unchecked"`
	Workloads int         `json:"workloads"`
}

// Count returns the number of findings of one severity.
func (r *Report) Count(severity Severity) (count int) {
	for i := range r.Findings {
		if r.Findings[i].Severity == severity {
			count++
		}
	}
	return count
}

// check judges one workload. It says nothing where the Snapshot lacks what it needs.
type check struct {
	code  Code
	run   func(*Snapshot, *target) []Finding
	needs []source
}

// checks are in the order in which their causes stop scaling: no decision is made, a decision is
// undone, it cannot be carried out, it does not help, or it only wastes.
func checks() []check {
	return []check{
		{TargetNotFound, targetNotFound, []source{sourceLiveCluster, sourceWorkloads, sourceAutoscalers}},
		{MetricsAPIMissing, metricsAPIMissing, []source{sourceLiveCluster, sourceAutoscalers}},
		{MissingCPURequest, orJobs(missingRequest(corev1.ResourceCPU, "CPU"), jobsLackCPURequest), []source{sourceWorkloads, sourceAutoscalers, sourceLimitRanges}},
		{MissingMemoryRequest, missingRequest(corev1.ResourceMemory, "memory"), []source{sourceWorkloads, sourceAutoscalers, sourceLimitRanges}},
		{JobsNotPermitted, orJobs(nil, jobsNotPermitted), []source{sourceLiveCluster, sourceAutoscalers}},
		{TriggerRefused, triggerRefused, []source{sourceAutoscalers}},
		{AutoscalerFailing, orJobs(autoscalerFailing, jobsFailing), []source{sourceLiveCluster, sourceAutoscalers}},
		{NoRoomToScale, orJobs(noRoomToScale, jobsLeftUnscaled), []source{sourceAutoscalers}},
		{Paused, orJobs(paused, jobsPaused), []source{sourceAutoscalers}},
		{OwnerResetsReplicas, ownerResetsReplicas, []source{sourceWorkloads, sourceAutoscalers}},
		{GitOpsRevertsScaling, gitOpsReverts, []source{sourceWorkloads, sourceAutoscalers, sourceEngines}},
		{ReleaseWouldReset, releaseWouldReset, []source{sourceWorkloads, sourceAutoscalers, sourceEngines}},
		{CompetingAutoscalers, orJobs(competingAutoscalers, jobsCompete), []source{sourceAutoscalers}},
		{DenominatorCollapse, denominatorCollapse, []source{sourceAutoscalers}},
		{RolloutKillsJobs, orJobs(nil, rolloutKillsJobs), []source{sourceAutoscalers}},
		{AntiAffinityBlocksScaling, antiAffinity, []source{sourceWorkloads, sourceAutoscalers, sourceNodes, sourceNodeAutoscaler}},
		{WebhookNotWorking, webhookNotWorking, []source{sourceLiveCluster, sourceAutoscalers}},
		{QuotaReached, quotaReached, []source{sourceLiveCluster, sourceWorkloads, sourceQuotas}},
		{PodsPending, podsPending, []source{sourceWorkloads, sourcePods}},
		{AtMaximum, orJobs(atMaximum, jobsAtMaximum), []source{sourceLiveCluster, sourceAutoscalers}},
		{OOMLoop, oomLoop, []source{sourceWorkloads, sourcePods}},
		{SessionAffinitySkew, sessionAffinitySkew, []source{sourceWorkloads, sourceAutoscalers, sourceServices}},
		{LoadSkewed, loadSkewed, []source{sourceWorkloads, sourceAutoscalers, sourcePrometheus, sourceLatency}},
		{SerialBottleneck, serialBottleneck, []source{sourceWorkloads, sourcePrometheus, sourceLatency, sourceCAdvisor}},
		{CPUThrottled, cpuThrottled, []source{sourceWorkloads, sourcePrometheus, sourceCAdvisor}},
		{HotReconcileLoop, hotReconcileLoop, []source{sourceLiveCluster, sourceWorkloads, sourceWrites}},
		{RequestsInflateNodes, requestsInflateNodes, []source{sourceWorkloads, sourceNodes, sourcePods, sourceUsage, sourceAllNamespaces}},
	}
}

// Check runs every check. With names, it judges only the workloads that have one of them, or whose
// autoscaler has.
func (s *Snapshot) Check(names ...string) *Report {
	report := &Report{Findings: []Finding{}, Unchecked: []Unchecked{}}
	targets, system := s.toJudge(names)
	s.waste = s.findWaste(system)
	for _, c := range checks() {
		var found []Finding
		for _, w := range targets {
			found = append(found, s.run(c, w)...)
		}
		if c.code == MetricsAPIMissing || c.code == WebhookNotWorking || c.code == Paused {
			found = onePerFix(found)
		}
		report.Findings = append(report.Findings, found...)
	}
	report.Findings = append(report.Findings, slices.Concat(s.unreadable, s.notPermitted())...)
	slices.SortStableFunc(report.Findings, bySeverity)

	report.Unchecked = append(report.Unchecked, s.uncheckedGaps()...)
	report.Unchecked = append(report.Unchecked, s.uncheckedFlux(targets)...)
	if len(system) > 0 {
		reason := fmt.Sprintf("Skipped as system or Trimtab workloads: %s. To check one, give its name or its namespace.", human.Count(len(system), "workload"))
		report.Unchecked = append(report.Unchecked, Unchecked{[]Code{}, reason})
	}
	report.Workloads = len(targets)
	return report
}

// uncheckedGaps gives each reason once, with the codes of every source that it concerns. Reasons with the same codes are together.
func (s *Snapshot) uncheckedGaps() (unchecked []Unchecked) {
	lacking := map[string][]source{}
	for _, missing := range slices.Sorted(maps.Keys(s.gaps)) {
		for reason := range s.gaps[missing] {
			lacking[reason] = append(lacking[reason], missing)
		}
	}
	all := checks()
	for _, reason := range slices.SortedFunc(maps.Keys(lacking), func(a, b string) int { return cmp.Or(slices.Compare(lacking[a], lacking[b]), cmp.Compare(a, b)) }) {
		var codes []Code
		for _, c := range all {
			if slices.ContainsFunc(c.needs, func(need source) bool { return slices.Contains(lacking[reason], need) }) {
				codes = append(codes, c.code)
			}
		}
		unchecked = append(unchecked, Unchecked{codes, reason})
	}
	return unchecked
}

// toJudge sets the system's workloads apart, unless the user has asked for them: by name, by namespace, with a policy, or by giving no other.
func (s *Snapshot) toJudge(names []string) (targets, system []*target) {
	for _, w := range s.targets {
		switch {
		case len(names) > 0 && !w.named(names), len(names) == 0 && w.hasPrimary:
		case len(names) == 0 && !s.oneNamespace && w.IsSystem() && len(w.scalersThat(func(a *autoscaler) bool { return a.Policy != nil })) == 0:
			system = append(system, w)
		default:
			targets = append(targets, w)
		}
	}
	if len(targets) == 0 && len(s.locations) > 0 {
		return system, nil
	}
	return targets, system
}

func bySeverity(a, b Finding) int { return cmp.Compare(a.Severity.rank(), b.Severity.rank()) }

// onePerFix keeps only the most severe of the findings that have the same fix.
func onePerFix(found []Finding) (kept []Finding) {
	slices.SortStableFunc(found, bySeverity)
	alike := map[string]int{}
	for _, f := range found {
		alike[f.Fix]++
		if alike[f.Fix] == 1 {
			kept = append(kept, f)
		}
	}
	for i := range kept {
		if f := &kept[i]; alike[f.Fix] > 1 {
			f.Evidence += fmt.Sprintf(" The same applies to %s.", human.Count(alike[f.Fix]-1, "other workload"))
			f.Message = f.Evidence + " " + f.Cause
		}
	}
	return kept
}

func (s *Snapshot) run(c check, w *target) []Finding {
	findings := c.run(s, w)
	for i := range findings {
		f := &findings[i]
		f.Code, f.Object, f.Message = c.code, cmp.Or(f.Object, fullName(&w.Object)), f.Evidence+" "+f.Cause
		f.Location = cmp.Or(f.Location, s.locations[keyOf(&w.Object)])
	}
	return findings
}

func (s *Snapshot) notPermitted() []Finding {
	if len(s.denied) == 0 {
		return nil
	}
	resources := slices.Compact(slices.Sorted(slices.Values(s.denied)))
	f := Finding{
		Code: CheckNotPermitted, Severity: Warning, Object: "User " + cmp.Or(s.user, "unknown"),
		Evidence: fmt.Sprintf("The API server forbids reading %s.", inWords(resources)),
		Cause:    "The checks that need them could not run in full, so they may have missed problems.",
		Fix:      s.fix().grant(resources, s.user).String(),
	}
	f.Message = f.Evidence + " " + f.Cause
	return []Finding{f}
}
