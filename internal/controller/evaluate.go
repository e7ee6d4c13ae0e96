package controller

import (
	"context"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/checkpoint"
	"github.com/trimtab-autoscaler/trimtab/internal/process/logging"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

// reading is one read of a policy's signals.
type reading struct {
	backgroundRead

	// generation and of are the policy and the target that were read.
	generation int64
	of         actuator.Fingerprint

	observation optimizer.Observation
	problems    []signals.Problem
	found       signals.RequestMetrics
	webhook     actuator.WebhookReach
}

// evaluate decides if a reading has finished, and starts one if one is due. Its error is a panic's.
func (p *pass) evaluate(ctx context.Context, target *actuator.Target) error {
	if target.Resumed {
		p.dueSoon()
	}
	if err := p.decideIfRead(ctx, target); err != nil || p.decided || p.reading != nil {
		return err
	}
	switch {
	case target.Latest() != nil && !target.HasCurrentDecision():
		p.dueIn(0)
	case target.Changed() || p.surged.Load() || p.signals.TriggerChanged(p.key):
		p.dueSoon()
	}
	if !p.startIfDue(p.timetable, p.key.Namespace) {
		return nil
	}
	p.startReading()
	return p.decideIfRead(ctx, target)
}

// decideIfRead drops a finished reading that no longer fits the policy or its target.
func (p *pass) decideIfRead(ctx context.Context, target *actuator.Target) error {
	read := p.reading
	// What a shutdown cut off looks like a source that is down, and must be neither learned nor acted on.
	if read == nil || !read.isDone() || p.stopping() {
		return nil
	}
	p.reading = nil
	switch {
	case read.bug != nil:
		return read.bug
	case read.generation == p.Policy.Generation && read.of.Matches(p.Target):
		p.decideOn(ctx, target, read)
	default:
		p.dueSoon()
	}
	return nil
}

func (p *pass) startReading() {
	p.surged.Store(false)
	read := &reading{generation: p.Policy.Generation, of: actuator.FingerprintOf(p.Target)}
	p.reading = read
	// A recording cannot hold the monotonic clock, so no Decision may depend on it.
	r, ctx, now, policy, target := p.reconciler, p.ctx, p.Now.Round(0), withOwnSpec(p.Policy), *p.Target
	// The stored status may lag, or be of a former target.
	policy.Status.RequestMetrics = p.found.Metrics
	probes := r.prober != nil && (p.Authority.SizesAtBirth() || p.Authority.KeepsReplicas())
	r.readBriefly(&read.backgroundRead, p.key, func() {
		var running panics.Group
		running.GoIf(probes, func() { read.webhook = r.prober.Reach(ctx, &target) })
		read.observation, read.found, read.problems = r.signals.ReadWithSources(ctx, now, policy, &target)
		running.Wait()
	})
}

func (p *pass) decideOn(ctx context.Context, target *actuator.Target, read *reading) {
	obs := &read.observation
	if p.Authority.Applies() {
		p.term.inFlightCounted.Do(func() { p.countInFlight(ctx, p.Now) })
	}
	target.Complete(obs, p.gate.Waiting() > 0, read.webhook)
	spec := p.specToDecideBy(obs)
	decision, backfill := p.learner.Decide(ctx, p.Now, p.Policy, obs, func(l checkpoint.Learned) optimizer.Decision {
		snapshot := p.snapshot.Load()
		snapshot.Restored(l.Checkpoint)
		return snapshot.Decide(p.decide, p.Policy.Generation, spec, l.State, obs, l.Ledger, p.ledgerEntry)
	})
	target.Accept(obs, decision)
	if read.found.Unknown {
		read.found.Metrics = p.found.Metrics
	}
	p.found = read.found
	p.problems, p.Backfill, p.decided = read.problems, backfill, true
	if decision.Resting() {
		p.problems = nil
	}
	if debug := p.log.V(1); debug.Enabled() {
		debug.Info("Decided", logging.ReasonKey, decision.Reason, "replicas", decision.Replicas, "why", decision.Message)
	}
}
