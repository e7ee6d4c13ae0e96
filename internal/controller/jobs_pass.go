package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/actuator/launcher"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/metrics"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/status"
	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/optimizer/jobs"
)

const (
	// intervalsPerPermit is how long the answer stands, of whether Jobs may be started.
	intervalsPerPermit = 4
	// startEventGap is the least time between two events that tell of started Jobs.
	startEventGap = time.Minute
)

// jobSession is the part of a session that only a ScalingJob has. All but mayTrim is for its passes alone.
type jobSession struct {
	jobSpec
	counting
	sizing

	roster  *launcher.Roster
	report  *jobStatus
	mayTrim atomic.Bool
	// unreported Jobs have been started since the event at reportedAt.
	unreported int
	reportedAt time.Time
}

// jobSpec is what an edit of the ScalingJob ends.
type jobSpec struct {
	generation int64
	// template is nil if it is invalid.
	template *launcher.Template
	// refusal says why no Job may be started, as of permitAt.
	refusal  conflict.Finding
	permitAt time.Time

	decision *jobs.Decision
	// toStart is what is left of the Decision, until expires.
	toStart int
	expires time.Time
	// writeFailure is that of the last start, after which the next waits until retries is due.
	writeFailure conflict.Finding
	retries      pacing

	// size is nil until the first Decision on it. changed has the containers that differ from the template.
	size    *v1alpha1.JobSize
	changed []v1alpha1.ContainerSize
}

// jobPass is one look at one ScalingJob. It waits for no signal: it starts the readings that are due, and decides
// on those that have ended.
type jobPass struct {
	*reconciler
	*session
	*jobSession
	status.JobInput

	// job is the cache's own.
	job *v1alpha1.ScalingJob
	// all, seen and pods are its Jobs, the same as the rule sees them, and their pods.
	all  []*launcher.Job
	seen []jobs.Job
	pods []*corev1.Pod

	// evaluation is nil unless this pass decided on a size.
	evaluation *metrics.Evaluation
	events     []status.Event
	// queued says that the pass must wait its turn to write, and statusDue is how long until a status that was held back is due.
	queued    bool
	statusDue time.Duration
}

func (p *jobPass) run(ctx context.Context) (err error) {
	defer func() { p.finish(err) }()
	return panics.Catch(func() error { return p.serve(ctx) })
}

// serve runs the stages in order.
func (p *jobPass) serve(ctx context.Context) error {
	p.mayTrim.Store(p.mayTrim.Load() && p.generation == p.job.Generation)
	p.followSpec()
	if err := p.observe(ctx); errors.Is(err, launcher.ErrNotListed) {
		p.retrySoon(p.Interval)
		return nil
	} else if err != nil {
		p.Failure = err
		return err
	}
	if p.template == nil {
		p.due = time.Now().Add(p.Interval)
		return nil
	}
	// Whatever keeps Jobs from starting, the work is still counted and the runs are learned from.
	permitErr := p.checkPermit(ctx)
	applies := p.Authority.Applies() && p.View.Spec.Pause == nil && p.refusal.Reason == "" && !p.permitAt.IsZero()
	if !applies {
		p.toStart = 0
	}
	err := errors.Join(permitErr, p.count(ctx, applies))
	sized, sizeErr := p.resize(ctx)
	// The save comes before the write: what an OOM kill has taught must outlive its pod.
	if p.learner.SaveIfDue(ctx, p.Now) {
		p.saves.Add(p.session)
	}
	p.mayTrim.Store(applies)
	if applies && sized && permitErr == nil {
		p.start(ctx)
		p.trimHistory()
	}
	return errors.Join(err, sizeErr)
}

func (p *jobPass) followSpec() {
	if p.generation == p.job.Generation {
		return
	}
	p.jobSpec, p.pace = jobSpec{generation: p.job.Generation}, jobs.Pace{}
	p.dueIn(0)
	var err error
	p.template, err = launcher.NewTemplate(p.job)
	if err != nil {
		p.refusal = launcher.InvalidTemplate(err)
	}
}

// observe reads the caches.
func (p *jobPass) observe(ctx context.Context) error {
	// An administrator's minimum of replicas is for services.
	rules := p.Config.Policies
	rules.Replicas.Min = 0
	spec, restriction := rules.Restrict(&p.View.Spec, false)
	p.View.Spec, p.Restriction = *spec, conflict.Finding(restriction)

	stop, err := actuator.ReadStopSwitch(ctx, p.cache, p.Namespace)
	if err != nil {
		return err
	}
	cached, others, err := p.launcher.Of(p.job)
	if err != nil {
		return err
	}
	p.Authority = actuator.Authorize(&p.View.Spec, stop, others)
	var list corev1.PodList
	if err := p.cache.List(ctx, &list, client.InNamespace(p.job.Namespace), client.MatchingFields{scalingJobIndex: p.job.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range pods {
		pods[i] = &list.Items[i]
	}
	p.all = p.roster.Merge(cached)
	p.seen, p.pods = launcher.Observe(p.all, pods)
	return nil
}

// checkPermit asks anew for each spec. It asks again only while it is refused, or while there are Jobs to start.
func (p *jobPass) checkPermit(ctx context.Context) error {
	wanted := p.refusal.Reason != "" || p.decision != nil && p.decision.Start > 0
	if !p.permitAt.IsZero() && (!wanted || p.permitIsFresh()) {
		return nil
	}
	refusal, err := p.launcher.permits.Check(ctx, p.job, p.template.Sized(nil))
	if err == nil {
		p.refusal, p.permitAt = refusal, time.Now()
	}
	return err
}

func (p *jobPass) permitIsFresh() bool { return time.Since(p.permitAt) < intervalsPerPermit*p.Interval }

// start creates a few Jobs, and then leaves its seat to whoever waits. The next pass goes on.
func (p *jobPass) start(ctx context.Context) {
	if time.Now().After(p.expires) {
		p.toStart = 0
	}
	if p.toStart == 0 || time.Now().Before(p.retries.due) {
		return
	}
	if !p.permitIsFresh() {
		if p.checkPermit(ctx) != nil || p.refusal.Reason != "" {
			p.retrySoon(p.Interval)
			return
		}
	}
	p.queued = !p.gate.Enter(p.key)
	if p.queued {
		return
	}
	// Under a bound on writes, half the seats are an eighth of a second's worth.
	started, err := p.roster.Start(ctx, p.client, p.template.Sized(p.changed), min(p.toStart, max(1, p.gate.Seats()/2)))
	p.toStart, p.unreported, p.Pending = p.toStart-started, p.unreported+started, int32(started)
	p.writeFailure = conflict.Finding{}
	if err != nil {
		p.writeFailure = conflict.Finding{Reason: v1alpha1.ReasonWriteFailed, Message: fmt.Sprintf("A Job could not be created, and is tried again: %v", err)}
		p.retries.due = time.Now().Add(p.Interval)
		p.retries.retrySoon(p.Interval)
	} else if p.toStart > 0 {
		p.wake(p.key)
	}
}

// trimHistory runs with each Decision, which paces the retries.
func (p *jobPass) trimHistory() {
	if p.evaluation != nil || p.counted {
		for _, job := range launcher.Surplus(&p.job.Spec, p.all) {
			p.launcher.trims.Add(surplusJob{job, p.session})
		}
	}
}

// finish ends every pass. It is the one place that writes status, events and metrics.
func (p *jobPass) finish(err error) {
	if !p.queued {
		p.gate.Leave(p.key)
	}
	if panics.Caught(err) {
		p.Failure, p.toStart, p.evaluation = err, 0, nil
	} else if err != nil && p.permitAt.IsZero() && !apierrors.IsConflict(err) {
		p.Failure = err
	}
	if p.unreported > 0 && time.Since(p.reportedAt) >= startEventGap && (p.toStart == 0 || !p.reportedAt.IsZero()) {
		p.events = append(p.events, status.Event{Action: status.ActionScale, Finding: conflict.Finding{
			Reason: v1alpha1.ReasonQueueBacklog, Message: fmt.Sprintf("Started %s, up to number %d.", human.Count(p.unreported, "Job"), p.roster.LastNumber()),
		}})
		p.unreported, p.reportedAt = 0, time.Now()
	}
	p.backlog.Record(p.log, p.View, nil, p.events)

	running, pending := unfinished(p.seen)
	learned := p.learner.Status()
	p.Running, p.Pending, p.LastJobNumber = running, p.Pending+pending, p.roster.LastNumber()
	p.Refusal, p.WriteFailure, p.Checkpoint, p.Decision, p.Size = p.refusal, p.writeFailure, learned.Problem, p.decision, p.size
	p.Problems = append(append(p.Problems, p.work.Problems...), p.sizeProblems...)
	// What a shutdown cut off says nothing about the ScalingJob, and neither does a permit that is still to come.
	if !p.stopping() && (p.Failure != nil || p.template == nil || !p.permitAt.IsZero()) {
		p.statusDue = p.report.set(status.NextJob(&p.JobInput))
	}
	reported := &metrics.Pass{
		Policy: p.View, Status: new(scalingjob.StatusView(p.report.latest)), Ledger: learned.Ledger, Evaluation: p.evaluation,
		NoTarget: p.template == nil || p.Failure != nil, Stopped: p.Authority.Stop != "", Jobs: p.report.latest.Jobs,
	}
	p.metrics.Record(reported)
}

func unfinished(seen []jobs.Job) (running, pending int32) {
	for i := range seen {
		switch job := &seen[i]; {
		case job.Outcome != jobs.Unfinished:
		case job.Running:
			running++
		default:
			pending++
		}
	}
	return running, pending
}

// untilNext is how long until the pass has anything to do, unless something wakes it.
func (p *jobPass) untilNext() time.Duration {
	wait := p.untilDue(p.Interval)
	if p.toStart == 0 {
		p.retries.due = time.Time{}
	}
	for _, other := range []time.Duration{time.Until(p.nextCount()), time.Until(p.retries.due), p.statusDue} {
		if other > 0 {
			wait = min(wait, other)
		}
	}
	return wait
}
