package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/leader"
)

const (
	// handOverTimeout is how long a policy waits for its former shard to release it. That shard starts no
	// pass once it has seen the new label, so by then the last one has ended.
	handOverTimeout = passTimeout + 5*time.Second
	// ownershipRetry is the wait for a Lease that has lapsed, and after a claim or a release that failed.
	ownershipRetry = time.Second
)

// sessionFor returns the session in which the policy is to have a pass now. Without one, it has done
// what else is due, and again says when to come back; zero leaves that to the next change.
func (r *reconciler) sessionFor(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy) (s *session, again time.Duration) {
	key, term, duty := client.ObjectKeyFromObject(policy), r.currentTerm(), r.ownership.DutyTo(policy)
	s = r.sessions.find(key)
	switch {
	// Another controller serves the policy, or may have since this one did.
	case duty == leader.Ignore, s != nil && (s.term != term || duty == leader.Claim):
		r.letGo(key)
		s = nil
	case s != nil && s.uid != policy.UID:
		r.sessions.close(key)
		s = nil
	}
	var err error
	switch {
	case duty == leader.Ignore:
		// The webhook answers for every shard.
		if r.webhook != nil {
			r.workloads.Warm(ctx, policy.Namespace, policy.Spec.TargetRef)
		}
	case term == nil:
		r.ownership.Forget(key)
		r.workloads.Warm(ctx, policy.Namespace, policy.Spec.TargetRef)
	case !r.lease.Held():
		again = ownershipRetry
	case duty == leader.Release:
		err = r.handOver(ctx, now, policy, s)
	case duty == leader.Claim:
		again, err = r.ownership.Claim(ctx, policy)
	case s == nil:
		s = r.newSession(policy, term)
		r.sessions.add(s)
		return s, 0
	default:
		return s, 0
	}
	// After a conflict, the change that caused it may be one that wakes nobody.
	if err != nil && !apierrors.IsNotFound(err) {
		again = ownershipRetry
		if !apierrors.IsConflict(err) && !r.stopping() {
			again = max(again, r.Interval)
			r.Logger.Error(err, "Trying again", "policy", key.String())
		}
	}
	return nil, again
}

// loadNamespaceOf has the cache take in the namespace of a policy that is this shard's. Its policies are woken then.
func (r *reconciler) loadNamespaceOf(policy *v1alpha1.ScalingPolicy) {
	if r.ownership.DutyTo(policy) != leader.Ignore {
		r.served.Add(policy.Namespace)
	}
}

// letGo drops a policy that another controller is to serve. Its fields and its pull request stay.
func (r *reconciler) letGo(key client.ObjectKey) {
	r.git.Hold(key, "another controller serves the policy")
	r.forget(key)
}

// handOver saves what the session, if any, has learned, and then releases the policy.
func (r *reconciler) handOver(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy, s *session) error {
	key := client.ObjectKeyFromObject(policy)
	r.git.Hold(key, "the policy is moving to another shard")
	if s != nil {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	r.letGo(key)
	return r.ownership.Release(ctx, now, policy)
}
