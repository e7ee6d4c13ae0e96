// Package gitops reads what a Git repository declares for a workload, and turns a settled
// recommendation into a pull request. Its work runs apart from the scaling loop, which only hands
// over the latest Decision and takes the latest findings.
//
// Its API may change in any release: only api/, and optimizer.Decide with its arguments and result, are promised to Go programs.
package gitops

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/auth"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/repo"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// Proposer polls the repositories of all policies. Its methods never wait on Git. Those for one
// policy must not be called at the same time.
type Proposer struct {
	lifetime context.Context
	limits   settings.GitOps
	secrets  *secrets.Reader
	clock    clock.PassiveClock
	wake     func(types.NamespacedName)
	// mayWrite is nil where there is no election.
	mayWrite func() bool

	budget  *repo.Budget
	parsers *parsers
	// indexRoom is the memory, in bytes, for the indexes of all sources.
	indexRoom *semaphore.Weighted
	running   sync.WaitGroup

	mu       sync.Mutex
	stopped  bool
	policies map[types.NamespacedName]*policyState
	sources  map[sourceKey]*source
}

// policyState is the state of one policy. Only the scaling loop touches it.
type policyState struct {
	// place is the repository and the branch of the policy's requests.
	place      string
	uid        types.UID
	worker     *worker
	stabilizer stabilizer
}

// NewProposer works until ctx ends. It calls wake when Sync has something new to say of a policy.
func NewProposer(ctx context.Context, limits settings.GitOps, secrets *secrets.Reader, clock clock.PassiveClock, wake func(types.NamespacedName)) *Proposer {
	return &Proposer{
		lifetime: ctx, limits: limits, secrets: secrets, clock: clock, wake: wake,
		budget: repo.NewBudget(limits.MaxRepositoryMiB, limits.MaxTotalMiB), parsers: newParsers(),
		indexRoom: semaphore.NewWeighted(int64(limits.MaxRepositoryMiB) * quantity.MiB),
		policies:  map[types.NamespacedName]*policyState{}, sources: map[sourceKey]*source{},
	}
}

// WriteOnlyWhile has every push and every change to a request ask first. Call it before the first Sync.
func (p *Proposer) WriteOnlyWhile(mayWrite func() bool) { p.mayWrite = mayWrite }

// Wait returns once the context has ended and all work has stopped.
func (p *Proposer) Wait() {
	<-p.lifetime.Done()
	p.mu.Lock()
	p.stopped = true
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proposer) start(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		p.running.Go(func() { w.run(p.lifetime) })
	}
}

// Input is the latest evaluation of a policy that has spec.gitops.
type Input struct {
	// Policy has the status as it was last written.
	Policy      *v1alpha1.ScalingPolicy
	Target      *workload.Workload
	Observation *optimizer.Observation
	Decision    *optimizer.Decision
	// Neighbours are the other workloads of the namespace, which may share the target's Helm values.
	Neighbours []*workload.Workload
	// Applies says that Decisions are written to the workload.
	Applies bool
	// Hold, if set, is a clause that says why nothing may be written to the repository.
	Hold string
	// Notes are sentences on what is left out of the recommendation, and why.
	Notes []string
}

// Finding is a condition's reason and message. The zero value says that nothing is known.
type Finding struct {
	Reason  v1alpha1.Reason
	Message string
}

// Report is for a policy's status.
type Report struct {
	Status *v1alpha1.GitOpsStatus
	// Healthy is for ConditionGitHealthy and Current for ConditionGitCurrent. Both are zero until the
	// repository has first been tried.
	Healthy, Current Finding
}

type thresholds struct {
	// minChange is a fraction, from 0 to 1.
	minChange               float64
	settleTime, minInterval time.Duration
}

// thresholdsOf has the same defaults as the API server.
func thresholdsOf(spec *v1alpha1.GitOps) thresholds {
	t := thresholds{minChange: 0.1, settleTime: 3 * time.Hour, minInterval: 24 * time.Hour}
	if percent, err := strconv.ParseFloat(strings.TrimSuffix(string(spec.MinChange), "%"), 64); err == nil {
		t.minChange = percent / 100
	}
	if spec.SettleTime != nil {
		t.settleTime = spec.SettleTime.Duration
	}
	if spec.MinInterval != nil {
		t.minInterval = spec.MinInterval.Duration
	}
	return t
}

// Sync takes a policy's latest evaluation, and returns what is known of its repository so far.
func (p *Proposer) Sync(in Input) Report {
	now, limits := p.clock.Now(), thresholdsOf(in.Policy.Spec.GitOps)
	entry, isNew := p.entryOf(in.Policy)
	entry.stabilizer.observe(now, &in, limits)
	_, found := entry.worker.latest()
	if found != nil && found.declared != nil && len(found.sizable(entry.stabilizer.oomFix).above(found.declared)) == 0 {
		entry.stabilizer.oomFix = nil
	}
	j := newJob(now, &in, &entry.stabilizer, limits)
	entry.worker.submit(j)
	if isNew {
		p.start(entry.worker)
	}
	return report(&in, j, &entry.stabilizer, found)
}

func nameOf(policy *v1alpha1.ScalingPolicy) types.NamespacedName {
	return types.NamespacedName{Namespace: policy.Namespace, Name: policy.Name}
}

func (p *Proposer) entryOf(policy *v1alpha1.ScalingPolicy) (entry *policyState, isNew bool) {
	key := nameOf(policy)
	p.mu.Lock()
	defer p.mu.Unlock()
	entry = p.policies[key]
	// Another way to reach the same repository, or a mistake in its address, does not end a request.
	address, err := auth.Parse(policy.Spec.GitOps, &p.limits)
	place := address.Project + ":" + branchOf(policy)
	switch {
	case entry == nil:
		entry = &policyState{stabilizer: restoreStabilizer(&policy.Status)}
	case entry.place == place || err != nil:
		if entry.uid != policy.UID {
			entry.uid, entry.stabilizer = policy.UID, stabilizer{}
		}
		return entry, false
	default:
		entry.worker.stop()
		entry = &policyState{}
	}
	entry.place, entry.uid, entry.worker = place, policy.UID, &worker{Proposer: p, changed: make(chan struct{}, 1)}
	if git := policy.Status.GitOps; git != nil {
		entry.worker.hint = git.PullRequest.DeepCopy()
	}
	p.policies[key] = entry
	return entry, true
}

// Forget stops polling for a policy that is gone or has lost its spec.gitops, and closes its open request.
func (p *Proposer) Forget(policy types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if entry := p.policies[policy]; entry != nil {
		entry.worker.stop()
		delete(p.policies, policy)
	}
}

// Hold keeps a policy from writing to its repository until the next Sync, for the reason in the clause.
func (p *Proposer) Hold(policy types.NamespacedName, why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if entry := p.policies[policy]; entry != nil {
		entry.worker.amend(func(j *job) { j.hold = cmp.Or(j.hold, why) })
	}
}

func newJob(now time.Time, in *Input, s *stabilizer, limits thresholds) *job {
	policy, w := in.Policy, in.Target
	live, price := valuesOf(nil, w.Size()), ledger.PriceOf(in.Observation)
	j := &job{
		jobSpec: jobSpec{
			key: nameOf(policy), spec: policy.Spec.GitOps.DeepCopy(),
			target: manifests.TargetOf(w).Beside(in.Neighbours...).ManagedBy(&policy.Spec), branch: branchOf(policy), minChange: limits.minChange, minInterval: limits.minInterval,
			applies: in.Applies, proposes: policy.Spec.Mode == v1alpha1.ModePropose,
			wanted: s.wanted, oomFix: s.oomFix.with(nil), unsettled: s.unsettled(now, live, limits), hold: in.Hold,
		},
		rationale: rationale{
			slo: policy.Spec.SLO.DeepCopy(), latency: in.Observation.LatencySeconds, decision: *in.Decision, price: price,
			liveReplicas: w.Replicas, liveCost: valuesOf(nil, in.liveSize()).costPerHour(price, w.Replicas), scaledByOthers: in.Observation.Rules.ScaledByOthers, notes: in.Notes,
		},
	}
	// Without signals, the recommendation may only repeat the size that the pods were last given, perhaps in a quiet hour.
	if in.Applies && !s.informed {
		j.noDecrease = s.wanted.where(func(key setting) bool { return !atMaximum(&policy.Spec, key, s.wanted) })
	}
	if applied := policy.Status.Applied; applied == nil || applied.LastRolloutTime == nil {
		j.template = valuesOf(nil, w.TemplateSize())
	}
	return j
}
