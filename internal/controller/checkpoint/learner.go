// Package checkpoint keeps what a policy has learned: it loads and saves the ScalingCheckpoint, and
// teaches a policy without one its workload's history.
package checkpoint

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

// Store is what the Learners of a controller share.
type Store struct {
	// Client must read checkpoints from the API server.
	Client  client.Client
	Decide  recording.Decider
	History *signals.History
	// Background runs the reads of history.
	Background *sync.WaitGroup
}

// Learner holds what one policy has learned. Decide, SaveIfDue and Reset are for the policy's passes, one at
// a time. The rest may be called from anywhere.
type Learner struct {
	store *Store
	// lifetime ends with the policy or the controller.
	lifetime context.Context
	log      logr.Logger

	// saving is held over a save, so that an older state never lands on a newer.
	saving sync.Mutex
	// mu guards learned and all that it points to. It is never held over a request.
	mu sync.Mutex
	// learned is nil until the first Decision on the present target.
	learned *learned
}

type learned struct {
	// identity is the checkpoint to save under, without a state.
	identity v1alpha1.ScalingCheckpoint
	state    *optimizer.State
	// loaded says that the stored checkpoint has been read, and writable that it may be replaced.
	loaded, writable bool
	// unsaved says that the state has seen an Observation since it was saved, and urgent one that must not be lost.
	unsaved, urgent bool
	// decisions counts the Observations, so that a save can tell whether one has overtaken it.
	decisions int
	// wasDue is when the last save came due, and saveAt when the next does.
	wasDue, saveAt time.Time
	// savedAt is in real time, and zero until this process has saved the checkpoint.
	savedAt time.Time
	// damage lasts until the checkpoint is replaced; outage until the API server answers.
	damage, outage conflict.Finding

	history *historyWait
	// ledger is nil until loaded, and while newerAccount, which a later release wrote, is kept in its place.
	ledger       *ledger.Ledger
	newerAccount []byte
}

// NewLearner makes no request.
func (s *Store) NewLearner(lifetime context.Context, log logr.Logger) *Learner {
	return &Learner{store: s, lifetime: lifetime, log: log}
}

// Learned is what a Decision is made with.
type Learned struct {
	State *optimizer.State
	// Ledger may be nil.
	Ledger *ledger.Ledger
	// Checkpoint is set if State has just been restored from it, and has not changed since.
	Checkpoint string
}

// Decide calls decide, which is to make the Decision on obs.
// It returns a Backfill if the wait for history has just ended.
func (l *Learner) Decide(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy, obs *optimizer.Observation,
	decide func(Learned) optimizer.Decision,
) (optimizer.Decision, *Backfill) {
	restored := l.loadOnce(ctx, now, policy, obs)
	l.mu.Lock()
	defer l.mu.Unlock()
	// A state that a panic has left half updated must never be saved. The next pass loads the checkpoint again.
	m, decided := l.learned, false
	defer func() {
		if !decided {
			m.stopHistory()
			l.learned = nil
		}
	}()
	backfill := l.followHistory(now, &policy.Spec, obs)
	for _, earlier := range workload.MemoryPeaks(&policy.ObjectMeta, now) {
		m.state.CoverEarlierPeak(earlier.Container, earlier.Peak.Value())
		restored = ""
	}
	decision := decide(Learned{m.state, m.ledger, restored})
	decided, m.unsaved = true, true
	m.decisions++
	if m.history != nil {
		m.history.buffer(obs, decision.SaveNow)
	}
	// An urgent save that failed is tried again with every Decision.
	if decision.SaveNow || m.urgent && m.writable {
		m.urgent, m.saveAt = true, now
	}
	return decision, backfill
}

// Reset forgets what was learned, for a policy that names another workload or is being deleted.
func (l *Learner) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.learned != nil {
		l.learned.stopHistory()
	}
	l.learned = nil
}

// Status is how a Learner stands.
type Status struct {
	// Problem is for the condition CheckpointHealthy.
	Problem conflict.Finding
	// Ledger may be nil. Only the policy's passes may read it.
	Ledger *ledger.Ledger
	// Unsaved says that a save would write something, and Urgent something that must not be lost, such as an OOM kill.
	Unsaved, Urgent bool
	// SavedAt is in real time, and zero until this process has saved the checkpoint.
	SavedAt time.Time
}

// Status is zero until the first Decision.
func (l *Learner) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.learned
	if m == nil {
		return Status{}
	}
	return Status{cmp.Or(m.outage, m.damage), m.ledger, m.writable && m.unsaved, m.urgent, m.savedAt}
}

// SavesBefore orders the saves of a shutdown: what must not be lost comes first, and then the oldest checkpoints.
func (s Status) SavesBefore(other Status) int {
	switch {
	case s.Urgent == other.Urgent:
		return s.SavedAt.Compare(other.SavedAt)
	case s.Urgent:
		return -1
	}
	return 1
}
