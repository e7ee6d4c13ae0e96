package inquiry

import (
	"errors"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/report/journal"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// DefaultRecordingSize is in bytes of a temporary file.
const DefaultRecordingSize = 1 << 30

// Snapshot is what inquiries about one policy are answered from. Its lock is never held over a request, so
// a pass which waits on the API server delays no answer.
type Snapshot struct {
	key client.ObjectKey
	uid types.UID
	// published says that there is a Decision, and that what came of it is known.
	published atomic.Bool

	mu sync.Mutex
	// These are the arguments and the result of the latest Decide.
	generation  int64
	spec        *v1alpha1.ScalingPolicySpec
	state       *optimizer.State
	observation *optimizer.Observation
	decision    optimizer.Decision

	tape    *recording.Tape
	journal journal.Journal
	// ledger is nil until the checkpoint has been read.
	ledger *ledger.Ledger
}

// NewSnapshot records in the ring, or with nil only in memory.
func NewSnapshot(key client.ObjectKey, uid types.UID, ring *recording.Ring) *Snapshot {
	return &Snapshot{key: key, uid: uid, tape: recording.NewTape(ring)}
}

// Decide makes a Decision and records it. It adds the time since the last to the account, which may be nil, as entry says.
func (s *Snapshot) Decide(decide recording.Decider, generation int64, spec *v1alpha1.ScalingPolicySpec, state *optimizer.State, obs *optimizer.Observation,
	account *ledger.Ledger, entry func(*optimizer.Observation, *optimizer.Decision) *ledger.Entry,
) optimizer.Decision {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !objects.Equal(spec, s.spec) {
		s.spec = spec.DeepCopy()
	}
	s.generation, s.state, s.observation, s.ledger = generation, state, obs, account
	s.decision = s.tape.Decide(decide, s.spec, state, obs)
	if account != nil {
		account.Record(entry(obs, &s.decision))
	}
	return s.decision
}

// Restored is recording.Tape.Restored.
func (s *Snapshot) Restored(checkpoint string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tape.Restored(checkpoint)
}

// Publish opens the policy to inquiries.
func (s *Snapshot) Publish() { s.published.Store(true) }

// Note puts the latest Decision in the journal. If Decisions are applied, the workload now asks for these replicas and this size.
// heldBack says that something keeps a pod from that size.
func (s *Snapshot) Note(applies, heldBack bool, replicas int32, size []v1alpha1.ContainerSize) {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := applies && journal.OutlineOf(replicas, journal.Containers(size)).Near(journal.OutlineOf(s.decision.Replicas, s.decision.Containers))
	s.journal.Note(s.spec, s.observation, &s.decision, journal.Result{Written: written, HeldBack: heldBack})
}

func (s *Snapshot) figures() *Figures {
	s.mu.Lock()
	defer s.mu.Unlock()
	obs := s.observation
	figures := &Figures{
		Generation: s.generation, Decision: s.decision, Price: ledger.PriceOf(obs), Journal: s.journal.Copy(),
		Current:      ledger.ActualShape(obs),
		Alternatives: optimizer.Alternatives(s.spec, s.state, obs),
	}
	if spans, err := s.tape.Spans(); err == nil && spans[len(spans)-1].To.Equal(obs.Time) {
		figures.RecordedSince = spans[0].From
	}
	return figures
}

func (s *Snapshot) account(history bool) *ledger.Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledger == nil {
		return nil
	}
	return s.ledger.Copy(history)
}

// playBack gives one segment, or for number 0 the list of them.
func (s *Snapshot) playBack(number int64, answer *Answer) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if number == 0 {
		answer.Spans, err = s.tape.Spans()
		return err
	}
	answer.Segment, err = s.tape.Segment(number)
	if errors.Is(err, recording.ErrOverwritten) {
		return nil
	}
	return err
}
