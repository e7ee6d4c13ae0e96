package controller

import (
	"context"
	"slices"
	"time"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/checkpoint"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/metrics"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/status"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/optimizer/jobs"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

// defaultPollingInterval is KEDA's.
const defaultPollingInterval = 30 * time.Second

// A ScalingJob has two readings, each at its own pace, so that a metrics API which hangs delays no Job: one of the work, and one
// of the pods.

// counting is what a session keeps for the rule that starts Jobs.
type counting struct {
	rule jobs.State
	pace jobs.Pace
	// underWay is the reading that is, and work the last that ended.
	underWay *workReading
	work     signals.Work
	// progress tells whether a Job has begun to run, or has finished.
	progress jobsProgress
	// applied says that the last pass could start Jobs, and counted that it made a Decision.
	applied, counted bool
}

type jobsProgress struct {
	running      int32
	lastFinished time.Time
}

type workReading struct {
	backgroundRead

	generation int64
	// applies says that Jobs could be started when it began, so that nobody else was starting any.
	applies bool
	// before are the Jobs as they were before the queues were asked, at asked.
	before []jobs.Job
	asked  time.Time

	work signals.Work
}

func (p *jobPass) pollingInterval() time.Duration {
	if interval := p.job.Spec.Signals.PollingInterval; interval != nil && interval.Duration > 0 {
		return interval.Duration
	}
	return defaultPollingInterval
}

func (p *jobPass) nextCount() time.Time { return p.pace.Next(p.pollingInterval()) }

// count decides if a reading of the work has ended, and starts one if one is due.
func (p *jobPass) count(ctx context.Context, applies bool) error {
	if applies && !p.applied {
		p.roster.Distrust()
		p.pace = jobs.Pace{}
	}
	p.applied, p.counted = applies, false
	p.noteProgress()
	if read := p.underWay; read != nil {
		if !read.isDone() || p.stopping() {
			read.applies = read.applies && applies
			return nil
		}
		p.underWay = nil
		if read.bug != nil {
			return read.bug
		}
		if read.generation == p.generation {
			p.decideOn(read, applies && read.applies)
		}
	}
	if time.Now().Before(p.nextCount()) {
		return nil
	}
	if applies && p.roster.NeedsList() {
		if err := p.roster.List(ctx, p.launcher.permits.Asker); err != nil {
			return err
		}
		if err := p.observe(ctx); err != nil {
			return err
		}
	}
	read := &workReading{generation: p.generation, applies: applies, before: p.seen, asked: p.Clock.Now().Round(0)}
	p.underWay = read
	p.pace.Asked(time.Now())
	r, lifetime, job, target := p.reconciler, p.ctx, p.job, p.template.Workload(p.job, p.pods)
	r.readApart(&read.backgroundRead, p.key, func() { read.work = r.signals.ReadWork(lifetime, read.asked, job, target) })
	return nil
}

func (p *jobPass) noteProgress() {
	var now jobsProgress
	now.running, _ = unfinished(p.seen)
	for i := range p.seen {
		if finished := p.seen[i].Finished; finished.After(now.lastFinished) {
			now.lastFinished = finished
		}
	}
	if now.running != p.progress.running || now.lastFinished.After(p.progress.lastFinished) {
		p.pace.JobsChanged()
	}
	p.progress = now
}

// decideOn takes each Job as it was before the reading, and one that has been created since as pending.
func (p *jobPass) decideOn(read *workReading, applies bool) {
	obs, before := &jobs.Observation{Time: read.asked, Jobs: slices.Clone(read.before), Queues: read.work.Queues}, map[string]bool{}
	for i := range read.before {
		before[read.before[i].Name] = true
	}
	for i := range p.seen {
		if job := &p.seen[i]; !before[job.Name] {
			obs.Jobs = append(obs.Jobs, jobs.Job{Name: job.Name, Template: job.Template, Created: job.Created})
		}
	}
	policy := jobs.Policy{Max: int(p.View.Spec.Replicas.Max), Spare: int(p.job.Spec.SpareJobs), Combine: p.job.Spec.Combine, Template: p.template.ID}
	decision := jobs.Decide(policy, &p.rule, obs)
	p.pace.Decided(&decision, obs.Time)
	if p.decision == nil {
		// The next Decision on a size shows this reading in `trimtab explain`.
		p.dueSoon()
	}
	p.decision, p.work, p.counted, p.toStart = &decision, read.work, true, 0
	if applies {
		// The next Decision replaces this one well before, unless the controller has stood still.
		p.toStart, p.expires = decision.Start, time.Now().Add(p.pollingInterval()+passTimeout)
	}
	if p.toStart == 0 {
		p.writeFailure = conflict.Finding{}
	}
}

// sizing is what a session keeps for the size of the next Job.
type sizing struct {
	// readKill is the newest OOM kill in the reading under way, and sizedKill that in the last Decision.
	readKill, sizedKill time.Time
	sizeProblems        []signals.Problem
}

// resize decides if a reading of the pods has ended, and starts one if one is due. It says whether the size takes every OOM kill
// into account. Until it does, no Job is started and none is deleted.
func (p *jobPass) resize(ctx context.Context) (sized bool, _ error) {
	if read := p.reading; read != nil && read.isDone() && !p.stopping() {
		p.reading = nil
		switch {
		case read.bug != nil:
			return false, read.bug
		case read.generation == p.generation:
			p.sizedKill = p.readKill
			p.decideSize(ctx, read)
		}
	}
	kill := p.newestKill()
	sized = p.size != nil && !kill.After(p.sizedKill)
	if !sized && p.reading == nil {
		p.dueSoon()
	}
	if p.reading != nil || !p.startIfDue(p.timetable, p.key.Namespace) {
		return sized, nil
	}
	read, ofPods := &reading{generation: p.generation}, withOwnSpec(p.View)
	p.reading, p.readKill, ofPods.Spec.Signals = read, kill, nil
	r, lifetime, now, target := p.reconciler, p.ctx, p.Now.Round(0), p.template.Workload(p.job, p.pods)
	r.readApart(&read.backgroundRead, p.key, func() { read.observation, read.problems = r.signals.Read(lifetime, now, ofPods, target) })
	return sized, nil
}

func (p *jobPass) newestKill() (newest time.Time) {
	for _, pod := range p.pods {
		for _, c := range workload.Containers(&pod.Spec) {
			if at := workload.LastOOMKill(workload.ContainerStatus(pod, c.Name)); at.After(newest) {
				newest = at
			}
		}
	}
	return newest
}

func (p *jobPass) decideSize(ctx context.Context, read *reading) {
	obs, snapshot := &read.observation, p.snapshot.Load()
	obs.Runs, obs.Metrics, obs.Queues = &optimizer.Runs{Failing: p.decision != nil && p.decision.Failing}, p.work.Metrics, p.work.Backlogs
	applies := p.Authority.Applies() && p.refusal.Reason == ""
	entry := func(obs *optimizer.Observation, decision *optimizer.Decision) *ledger.Entry {
		return &ledger.Entry{
			Observation: obs, Decision: decision, Batch: true, InCharge: applies, SetsSize: p.Authority.ManagesSize(),
			Declared: &ledger.Declared{Containers: obs.Containers, InTemplate: true},
		}
	}
	decision, _ := p.learner.Decide(ctx, p.Now, p.View, obs, func(l checkpoint.Learned) optimizer.Decision {
		p.rule.StartUps = l.State.KeepStartUps(p.rule.StartUps)
		return snapshot.Decide(p.decide, p.generation, &p.View.Spec, l.State, obs, l.Ledger, entry)
	})

	size := &v1alpha1.JobSize{Message: decision.Message}
	p.changed = nil
	for i, c := range decision.Containers {
		size.Containers = append(size.Containers, v1alpha1.ContainerSize{Name: c.Name, Requests: workload.Quantities(c.Request), Limits: workload.Quantities(c.Limit)})
		if c != obs.Containers[i] {
			p.changed = append(p.changed, *size.Containers[i].DeepCopy())
		}
	}
	size.Requests = status.SizeText(size.Containers)
	if was := p.size; applies && was != nil && !workload.SameSize(was.Containers, size.Containers) {
		p.events = append(p.events, status.Event{Action: status.ActionScale, Finding: conflict.Finding{
			Reason: decision.Reason, Message: "New Jobs request " + size.Requests + ", and no longer " + was.Requests + ". " + decision.Message,
		}})
	}
	p.size, p.sizeProblems = size, read.problems
	if p.View.Spec.Resize == v1alpha1.ResizeNever {
		p.sizeProblems = nil
	}
	snapshot.Note(applies, false, decision.Replicas, size.Containers)
	snapshot.Publish()

	if p.decision != nil {
		decision.Reason = p.decision.Reason
	}
	p.evaluation = &metrics.Evaluation{Entry: entry(obs, &decision), Started: p.started}
	for _, problem := range slices.Concat(p.work.Problems, p.sizeProblems) {
		p.evaluation.Failures = append(p.evaluation.Failures, problem.Reason)
	}
}
