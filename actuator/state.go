package actuator

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// State is what the actuator remembers of one policy's workload between passes. It is not safe for concurrent use.
type State struct {
	key      types.NamespacedName
	inFlight *InFlight

	latest *Evaluation
	// seen is the workload as latest found it, with Trimtab's own changes since.
	seen      Fingerprint
	tracker   conflict.Tracker
	verdict   conflict.Verdict
	startups  Startups
	births    births
	refusals  Refusals
	evictions evictions
	applied   *v1alpha1.AppliedSize
	// ownsSize says that Trimtab has taken the pods' size over. Until then, the size that the pods have is adopted.
	ownsSize bool
	// webhookCalled says that the API server asked the webhook about the workload's replicas, when last that was tried.
	webhookCalled bool
	// stoodBy says that the last pass was not allowed to write.
	stoodBy bool
	writing
}

// writing is the part of a State that ends when the policy stands by, or the workload is re-created.
type writing struct {
	// pending says that the latest Decision has yet to be carried out.
	pending bool
	// replicas is the value that Trimtab keeps the workload at, or nil. wroteReplicas says that it also set it.
	replicas      *int32
	wroteReplicas bool
	// resetSince is when an adopted autoscaler's workload was first seen with other replicas than those.
	resetSince time.Time
	// markedSince is when the pods that a scale-down is to take were first seen with their marks.
	markedSince time.Time
	// templateLagsSince is when the template last had the size that new pods should start with.
	templateLagsSince time.Time
	progress          Progress
	override          templateOverride
	sleep             sleepMemory
	// waiting is set while a decided size waits for a slot, failure while writes fail.
	waiting, failure conflict.Finding
	// blocked says that nothing at all could be written.
	blocked bool
}

// Evaluation is a Decision, with what it was made from.
type Evaluation struct {
	// Generation is the policy's.
	Generation  int64
	Observation *optimizer.Observation
	Decision    optimizer.Decision
}

// NewState is for a workload that the policy has not written to.
func (f *InFlight) NewState(policy types.NamespacedName) *State {
	return &State{key: policy, inFlight: f}
}

// Resume carries on from the status that an earlier controller left. holdsFields says that it had written to the workload.
func (s *State) Resume(status *v1alpha1.ScalingPolicyStatus, holdsFields bool) {
	s.applied, s.verdict.Taken, s.ownsSize = status.Applied, status.TakenFields, holdsFields
}

// Latest is nil until there is a Decision.
func (s *State) Latest() *Evaluation { return s.latest }

// DropDecision is for a workload that can no longer be seen as the latest Decision saw it.
func (s *State) DropDecision() {
	s.latest = nil
	s.inFlight.Forget(s.key)
}

// StandBy is for a pass that may not write.
func (s *State) StandBy() {
	s.writing = writing{}
	s.inFlight.Forget(s.key)
}

// Asked returns what the workload asked for at the latest Decision, or what Trimtab has written to it since.
func (s *State) Asked() (int32, []v1alpha1.ContainerSize) { return s.seen.replicas, s.seen.size }

// Blocked says why nothing at all could be written in the last pass that tried, or is empty.
func (s *State) Blocked() string {
	if !s.blocked {
		return ""
	}
	return s.failure.Message
}

func (s *State) needsRollout() bool { return s.progress.Reason == v1alpha1.ReasonNeedsRollout }

// Report is what a policy's status says of the actuator's work.
type Report struct {
	conflict.Verdict

	Applied *v1alpha1.AppliedSize
	// Replicas is the value that Trimtab keeps the workload at, or nil.
	Replicas *int32
	Progress Progress
	// Waiting is set while a decided size waits for other workloads or is overridden in the template, Failure while writes fail.
	Waiting, Failure conflict.Finding
	// Unsized is set while the webhook should give new pods their size, and does not.
	Unsized conflict.Finding
}

// Report says how things stand after the latest pass.
func (s *State) Report() Report {
	return Report{
		Verdict: s.verdict, Applied: s.applied, Replicas: s.replicas, Progress: s.progress,
		Waiting: cmp.Or(s.waiting, s.override.finding), Failure: s.failure, Unsized: s.births.finding,
	}
}

// RollingOut says that a rollout which Trimtab started is under way, and not yet stuck.
func (r *Report) RollingOut(w *workload.Workload, now time.Time) bool {
	return w.RollingOut && now.Sub(lastRollout(r.Applied)) < InFlightTimeout
}

// Target is a policy's workload as one pass sees it.
type Target struct {
	*State

	// Workload has the size that Trimtab asks of it, which found, as it was read, may have lost.
	Workload, found *workload.Workload
	// Resumed says that the policy may write again. What was decided while it stood by was never applied.
	Resumed bool

	now       time.Time
	policy    *v1alpha1.ScalingPolicy
	status    *v1alpha1.ScalingPolicyStatus
	authority *Authority
}

// Observe looks for what other writers have undone, and settles which size the workload asks for. It must come
// before anything is measured or decided. status is the one that the last pass left.
func (s *State) Observe(now time.Time, policy *v1alpha1.ScalingPolicy, status *v1alpha1.ScalingPolicyStatus, authority *Authority, w *workload.Workload) *Target {
	if authority.ManagesSize() {
		w.AddInjected(&policy.Spec)
	}
	t := &Target{State: s, Workload: w, found: new(*w), Resumed: s.stoodBy && authority.Applies(), now: now, policy: policy, status: status, authority: authority}
	s.stoodBy = !authority.Applies()
	t.settleOwnerOfReplicas()
	s.verdict = s.tracker.Observe(now, t.trackerInput())
	t.settleOwnerOfReplicas()
	w.Declared = s.verdict.DeclaredSize
	t.awaitEndOfRelease()
	if s.applied != nil && s.applied.TargetUID != w.UID || !authority.ManagesSize() {
		s.applied, s.ownsSize = nil, false
	}
	switch {
	case s.applied != nil && policy.Spec.Resize != v1alpha1.ResizeRollout:
		w.RestoreInPlace(s.applied, controlledValues(&policy.Spec))
	case s.applied == nil && !s.ownsSize:
		w.AdoptPodSize()
	}
	s.startups.Follow(now, policy.Spec.StartupDuration(s.inFlight.warmUp), w)
	return t
}

func (t *Target) trackerInput() conflict.Input {
	return conflict.Input{
		Policy: t.policy, Workload: t.found, CanResizeInPlace: t.latest == nil || t.latest.Observation.InPlace,
		SizedAtBirth: t.latest == nil || t.births.sized, ReplicasKept: t.webhookCalled && t.authority.KeepsReplicas(),
		Taken: t.verdict.Taken, Applied: t.applied,
	}
}

func controlledValues(spec *v1alpha1.ScalingPolicySpec) func(container string) v1alpha1.ControlledValues {
	return func(container string) v1alpha1.ControlledValues {
		return spec.ContainerPolicy(container).ControlledValues
	}
}

func (t *Target) spec() *v1alpha1.ScalingPolicySpec { return &t.policy.Spec }

// HasCurrentDecision says that there is a Decision on the policy's present spec.
func (t *Target) HasCurrentDecision() bool {
	return t.latest != nil && t.latest.Generation == t.policy.Generation
}

// Changed says that there is no Decision, or that someone else has changed the workload since the latest.
func (t *Target) Changed() bool {
	if t.latest == nil || !t.seen.Matches(t.Workload) {
		return true
	}
	// With the present generation, the next comparison need not go through the template.
	if t.seen.generation != t.Workload.Generation {
		t.seen = FingerprintOf(t.Workload)
	}
	return false
}

// BackOffEnds is how long until a write that another writer kept undoing may be tried again, or zero.
func (t *Target) BackOffEnds() time.Duration { return t.verdict.RetryAfter }

// Complete adds to an Observation what only the actuator knows. writesQueued says that policies wait to write, so
// that a new size, which takes a write for each pod, would keep them waiting.
func (t *Target) Complete(obs *optimizer.Observation, writesQueued bool, webhook WebhookReach) {
	switch {
	// The stop switch mends and breaks nothing, and the pods that come under it say nothing of the webhook.
	case t.authority.Stop != "" && t.authority.ManagesSize():
		t.births.watching = false
	case t.authority.SizesAtBirth() && t.canBeBornSized(obs):
		t.births.judge(t.Workload, webhook)
	default:
		t.births = births{}
	}
	called := webhook.Called && slices.Contains(keptKinds, t.Workload.GVK.GroupKind())
	if t.authority.KeepsReplicas() && called != t.webhookCalled {
		t.webhookCalled = called
		t.settleOwnerOfReplicas()
		t.verdict.ReleaseWarning = t.tracker.ReleaseWarning(t.trackerInput())
	}
	obs.SizedAtBirth, obs.Rules.TemplateDeclared = t.births.watching && t.births.sized, t.verdict.TemplateDeclared
	obs.ResizesQueued = t.authority.Applies() && t.authority.ManagesSize() && (writesQueued || !t.inFlight.resizes.available(t.key, t.now))
	obs.Rules.Removal = t.Workload.Removal()
	t.startups.Excuse(obs, t.Workload)
	t.refusals.mark(obs, t.Workload)
	t.completeSleep(obs)
}

// Accept takes a Decision that was just made on this workload.
func (t *Target) Accept(obs *optimizer.Observation, decision optimizer.Decision) {
	if t.seen.uid != t.Workload.UID {
		t.writing = writing{}
	}
	t.latest, t.seen, t.pending = &Evaluation{t.policy.Generation, obs, decision}, FingerprintOf(t.Workload), true
}
