package status

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/optimizer/jobs"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

// JobInput is what came of one pass of a ScalingJob.
type JobInput struct {
	Now time.Time
	// View is the ScalingJob as it runs, and Before the status that the last pass left.
	View   *v1alpha1.ScalingPolicy
	Before *v1alpha1.ScalingJobStatus

	Authority actuator.Authority
	// Failure is why the pass could not go on.
	Failure error
	// Refusal says why no Job could be started in any mode, and WriteFailure why the last could not.
	Refusal, WriteFailure   conflict.Finding
	Restriction, Checkpoint conflict.Finding

	// Decision and Size are nil until there is one on the present spec.
	Decision *jobs.Decision
	Size     *v1alpha1.JobSize
	Problems []signals.Problem

	Running, Pending int32
	LastJobNumber    int64
}

// NextJob returns Before itself while there is nothing to say of the present spec.
func NextJob(in *JobInput) *v1alpha1.ScalingJobStatus {
	before := scalingjob.StatusView(in.Before)
	b := &builder{
		Input: Input{
			Now: in.Now, Policy: in.View, Before: &before, Authority: in.Authority, Failure: in.Failure, Problems: in.Problems,
			Evaluation: &actuator.Evaluation{Observation: &optimizer.Observation{}},
		},
		spec: &in.View.Spec, status: &v1alpha1.ScalingPolicyStatus{Conditions: slices.Clone(before.Conditions)},
	}
	next := *in.Before
	next.Message, next.Jobs = "", nil
	switch {
	case in.Failure != nil:
		b.reportFailure()
	case in.Decision != nil && in.Size != nil:
		b.reportSignals()
		b.reportJobs(in)
		next.Message, next.Size, next.Jobs = in.Decision.Message, in.Size, &v1alpha1.JobCounts{Running: in.Running, Pending: in.Pending}
		if desired := in.Decision.Desired; desired != nil {
			next.Jobs.Desired = new(int32(*desired))
		}
	case in.Refusal.Reason == v1alpha1.ReasonTemplateInvalid:
		b.set(v1alpha1.ConditionSignalsHealthy, metav1.ConditionFalse, finding{})
		b.reportJobs(in)
	default:
		return in.Before
	}
	next.ObservedGeneration, next.Conditions, next.Reason = in.View.Generation, b.status.Conditions, b.status.Reason
	next.LastJobNumber = max(next.LastJobNumber, in.LastJobNumber)
	return &next
}

// reportJobs keeps Ready true while Trimtab stands by on purpose, as reportReady does.
func (b *builder) reportJobs(in *JobInput) {
	state, fault := in.Authority.StandBy, finding{}
	switch {
	case state.Reason == v1alpha1.ReasonRecommending && in.Restriction.Reason == v1alpha1.ReasonModeForbidden:
		state.Message = "No Job is started, because the controller's configuration forbids Apply mode."
	case state.Reason == v1alpha1.ReasonRecommending:
		state.Message = "No Job is started. To have them started, set mode: Apply."
	case state.Reason == "":
		state, fault = because(v1alpha1.ReasonApplying, "Jobs are started for the work."), cmp.Or(in.Refusal, b.keepMessage(v1alpha1.ConditionReady, in.WriteFailure))
		if in.Decision != nil && in.Decision.Desired == nil {
			state.Message = "No Job is started while the work is unknown. The condition SignalsHealthy says why."
		}
	}
	state = cmp.Or(fault, state)
	b.set(v1alpha1.ConditionReady, statusOf(fault.Reason == ""), state)
	b.set(v1alpha1.ConditionJobsPermitted, metav1.ConditionFalse, in.Refusal)
	b.set(v1alpha1.ConditionConflict, metav1.ConditionTrue, in.Authority.Competition())
	pause := paused(b.spec.Pause)
	b.set(v1alpha1.ConditionPaused, metav1.ConditionTrue, pause)
	b.set(v1alpha1.ConditionRestricted, metav1.ConditionTrue, in.Restriction)
	b.set(v1alpha1.ConditionCheckpointHealthy, metav1.ConditionFalse, b.keepMessage(v1alpha1.ConditionCheckpointHealthy, in.Checkpoint))
	decision := cmp.Or(in.Decision, &jobs.Decision{})
	b.set(v1alpha1.ConditionLimited, metav1.ConditionTrue, b.keepMessage(v1alpha1.ConditionLimited, finding{Reason: decision.Limited, Message: decision.Message}))
	if state.Reason.FollowsMode() {
		state.Reason = ""
	}
	b.status.Reason = cmp.Or(state.Reason, in.Refusal.Reason, pause.Reason, decision.Reason)
}
