package savings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
)

// maxSingleGets is the most checkpoints that are fetched one by one. More than that are listed.
const maxSingleGets = 20

// Source reads accounts from the controller, and those that it lacks from the checkpoints.
type Source struct {
	Asker inquiry.Asker
	// Namespace and Name are what the caller asked about. Empty means all.
	Namespace, Name string
	History         bool
	// Progress may be nil.
	Progress func(task string, done, total int)
}

type ledgers = map[types.UID]*ledger.Ledger

// Read makes a Report of the policies. What it cannot read becomes a warning.
func (s Source) Read(ctx context.Context, policies []v1alpha1.ScalingPolicy, now time.Time) *Report {
	r := &Report{Time: now.Truncate(time.Second), Namespace: s.Namespace, Warnings: []string{}, Workloads: []Workload{}}
	fresh, failures := s.ask(ctx, policies)
	lacking := map[client.ObjectKey]*v1alpha1.ScalingPolicy{}
	for i := range policies {
		if fresh[policies[i].UID] == nil {
			lacking[scalingjob.CheckpointKey(&policies[i])] = &policies[i]
		}
	}
	stored, storedErr := s.readCheckpoints(ctx, lacking)
	for i := range policies {
		if policy := &policies[i]; fresh[policy.UID] != nil {
			r.Workloads = append(r.Workloads, newWorkload(policy, fresh[policy.UID], FromController))
		} else {
			r.Workloads = append(r.Workloads, newWorkload(policy, stored[policy.UID], FromCheckpoint))
		}
	}
	r.Live = len(lacking) == 0
	r.warnNotLive(failures, len(lacking), len(policies))
	if len(stored) > 0 {
		oldest := slices.MinFunc(slices.Collect(maps.Values(stored)), func(a, b *ledger.Ledger) int { return a.Through.Compare(b.Through) })
		r.warn("Figures of %s come from checkpoints, up to %s old.", human.Count(len(stored), "workload"), human.Age(oldest.Through, now))
	}
	if missing := len(lacking) - len(stored); storedErr != nil {
		r.warn("The totals do not include %s: %v.", human.Count(missing, "workload"), storedErr)
	} else if missing > 0 {
		r.warn("The totals do not include %s with no saved data yet.", human.Count(missing, "workload"))
	}
	r.sum(s.History)
	return r
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// readCheckpoints returns the ledgers that it could open, and the first failure.
func (s Source) readCheckpoints(ctx context.Context, policies map[client.ObjectKey]*v1alpha1.ScalingPolicy) (found ledgers, failure error) {
	found = ledgers{}
	// One damaged checkpoint does not keep the others from being read.
	open := func(checkpoint *v1alpha1.ScalingCheckpoint) error {
		if s.Progress != nil {
			s.Progress("Reading the checkpoints", len(found), len(policies))
		}
		key := client.ObjectKeyFromObject(checkpoint)
		if account, err := LedgerIn(checkpoint, policies[key]); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", key, err))
		} else if account != nil {
			found[policies[key].UID] = account
		}
		return nil
	}
	if len(policies) > maxSingleGets {
		_, err := objects.List(ctx, s.Asker.Client, &v1alpha1.ScalingCheckpointList{}, s.Namespace, open)
		return found, cmp.Or(failure, err)
	}
	for key := range policies {
		var checkpoint v1alpha1.ScalingCheckpoint
		err := s.Asker.Client.Get(ctx, key, &checkpoint)
		if err == nil {
			err = open(&checkpoint)
		}
		failure = cmp.Or(failure, client.IgnoreNotFound(err))
	}
	return found, failure
}

// LedgerIn returns nil for a checkpoint with no account, or with that of the policy's former target.
func LedgerIn(checkpoint *v1alpha1.ScalingCheckpoint, policy *v1alpha1.ScalingPolicy) (account *ledger.Ledger, err error) {
	if policy != nil && len(checkpoint.Account) > 0 && checkpoint.TargetRef.Name == policy.Spec.TargetRef.Name &&
		workload.KindOf(checkpoint.TargetRef).GroupKind() == workload.KindOf(policy.Spec.TargetRef).GroupKind() {
		account, err = ledger.Load(checkpoint.Account)
		if err != nil {
			return nil, err
		}
	}
	return account, nil
}

const (
	// The number of ledgers that fit in one answer, with and without their history.
	historyBatch, totalsBatch = 100, 350
	shardsAtOnce              = 8
)

// unanswered are the policies of one shard for which no controller answered, and why.
type unanswered struct {
	policies []*v1alpha1.ScalingPolicy
	why      error
}

// ask merges the answers of every shard and install.
func (s Source) ask(ctx context.Context, policies []v1alpha1.ScalingPolicy) (ledgers, []unanswered) {
	byShard := map[shard.Name][]*v1alpha1.ScalingPolicy{}
	for i := range policies {
		name := shard.Of(&policies[i])
		byShard[name] = append(byShard[name], &policies[i])
	}
	answers, failures := make([]ledgers, len(byShard)), make([]unanswered, len(byShard))
	var asking errgroup.Group
	asking.SetLimit(shardsAtOnce)
	for i, name := range slices.Sorted(maps.Keys(byShard)) {
		asking.Go(func() error {
			one := s
			one.Asker.Shard = name
			answers[i], failures[i] = one.askByKind(ctx, byShard[name])
			return nil
		})
	}
	_ = asking.Wait() // The failures are in failures.
	found := ledgers{}
	for _, answer := range answers {
		maps.Copy(found, answer)
	}
	return found, slices.DeleteFunc(failures, func(u unanswered) bool { return u.why == nil })
}

// askByKind asks about ScalingJobs apart, since that takes another right.
func (s Source) askByKind(ctx context.Context, all []*v1alpha1.ScalingPolicy) (ledgers, unanswered) {
	isView := func(policy *v1alpha1.ScalingPolicy) bool { return scalingjob.IsView(policy.Name) }
	found, failed := s.askShard(ctx, slices.DeleteFunc(slices.Clone(all), isView))
	s.Name = cmp.Or(s.Name, scalingjob.Prefix)
	ofJobs, failedJobs := s.askShard(ctx, slices.DeleteFunc(all, func(policy *v1alpha1.ScalingPolicy) bool { return !isView(policy) }))
	maps.Copy(found, ofJobs)
	return found, unanswered{append(failed.policies, failedJobs.policies...), cmp.Or(failed.why, failedJobs.why)}
}

// askShard asks again for the policies that an answer leaves out, since an install that is confined to some
// namespaces answers only for those. A timeout gives up on the namespaces that were asked about, and any other error
// on all.
func (s Source) askShard(ctx context.Context, waiting []*v1alpha1.ScalingPolicy) (found ledgers, failed unanswered) {
	question, size := v1alpha1.ScalingInquirySpec{Topic: v1alpha1.TopicTotals, PolicyNamespace: s.Namespace, PolicyName: s.Name}, totalsBatch
	if s.History {
		question.Topic, size = v1alpha1.TopicHistory, historyBatch
	}
	found = ledgers{}
	for interleaveNamespaces(waiting); len(waiting) > 0; {
		var uids []types.UID
		namespaces := sets.New[string]()
		for _, policy := range waiting[:min(size, len(waiting))] {
			uids = append(uids, policy.UID)
			namespaces.Insert(policy.Namespace)
		}
		answer, err := s.Asker.Ask(ctx, question, uids...)
		if err != nil {
			_, silence := errors.AsType[*inquiry.SilenceError](err)
			failed.why = err
			waiting = slices.DeleteFunc(waiting, func(policy *v1alpha1.ScalingPolicy) bool {
				givenUp := !silence || namespaces.Has(policy.Namespace)
				if givenUp {
					failed.policies = append(failed.policies, policy)
				}
				return givenUp
			})
			continue
		}
		maps.Copy(found, answer.Ledgers)
		settled := sets.New(uids...)
		// If the controller serves none of the batch, the whole batch is done, so that the loop ends.
		if settled.HasAny(answer.Served...) {
			settled = sets.New(answer.Served...)
		}
		waiting = slices.DeleteFunc(waiting, func(policy *v1alpha1.ScalingPolicy) bool { return settled.Has(policy.UID) })
	}
	return found, failed
}

// interleaveNamespaces spreads the first batch over as many namespaces as possible, so that one timeout finds all
// those that no controller serves.
func interleaveNamespaces(policies []*v1alpha1.ScalingPolicy) {
	counts, places := map[string]int{}, map[*v1alpha1.ScalingPolicy]int{}
	for _, policy := range policies {
		places[policy] = counts[policy.Namespace]
		counts[policy.Namespace]++
	}
	slices.SortStableFunc(policies, func(a, b *v1alpha1.ScalingPolicy) int { return cmp.Compare(places[a], places[b]) })
}

// warnNotLive says why lacking workloads, out of all, have no live figures.
func (r *Report) warnNotLive(failures []unanswered, lacking, all int) {
	for _, failed := range failures {
		lacking -= len(failed.policies)
		if len(failed.policies) == all {
			r.warn("Not live: %v.", failed.why)
		} else {
			r.warn("Not live for %s in %s: %v.", human.Count(len(failed.policies), "workload"), namespacesOf(failed.policies), failed.why)
		}
	}
	if lacking > 0 {
		r.warn("Not live for %s, for which the controller has no data at present.", human.Count(lacking, "workload"))
	}
}

func namespacesOf(policies []*v1alpha1.ScalingPolicy) string {
	const maxNamed = 5
	names := sets.New[string]()
	for _, policy := range policies {
		names.Insert(policy.Namespace)
	}
	if names.Len() > maxNamed {
		return human.Count(names.Len(), "namespace")
	}
	return strings.Join(sets.List(names), ", ")
}
