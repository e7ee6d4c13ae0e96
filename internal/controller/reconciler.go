package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/actuator/admission"
	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/adoption"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/checkpoint"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/clusterpolicy"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/leader"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/writequeue"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type reconciler struct {
	Options

	// lifetime ends when the controller stops. Work that outlasts a pass runs under it, in background.
	lifetime   context.Context
	background sync.WaitGroup
	queue      requestQueue
	client     client.Client
	watcher    client.WithWatch
	cache      cache.Cache

	// These are the stages of a pass.
	workloads   *workload.Reader
	competitors *conflict.Competitors
	adopter     *adoption.Adopter
	signals     *signals.Reader
	checkpoints *checkpoint.Store
	actuator    *actuator.Actuator
	inFlight    *actuator.InFlight
	git         *gitops.Proposer
	launcher    *jobServices
	// webhook is nil if none is served, and prober if none is used.
	webhook *admission.Webhook
	prober  *admission.Prober
	// keeper is nil if another controller writes the generated policies.
	keeper *clusterpolicy.Keeper

	gate    *writequeue.Gate
	backlog *writequeue.Backlog
	saves   *writequeue.Lane[*session]
	// ring is nil if nothing is recorded.
	ring *recording.Ring

	lease     *leader.Lease
	ownership *leader.Ownership
	// lastTerm may have ended.
	lastTerm atomic.Pointer[leaderTerm]
	health   *health

	sessions  sessions
	abandoned abandoned
	timetable timetable
	surges    *surgeDetector
	// waiting counts the passes that wait for their reading.
	waiting *semaphore.Weighted
}

// Reconcile never returns an error: failures go to the policy's status, and are retried within the
// interval, where the work queue would back off for many minutes.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	r.health.beat(time.Now())
	if request.Name == "" {
		return reconcile.Result{RequeueAfter: heartbeatEvery}, nil
	}
	if name, isView := scalingjob.NameOf(request.Name); isView {
		return reconcile.Result{RequeueAfter: r.reconcileJob(ctx, request.Namespace, name)}, nil
	}
	// This is asked first, since what is read before it holds may be an outline.
	now, whole, policy := r.Clock.Now(), r.served.Has(request.Namespace), &v1alpha1.ScalingPolicy{}
	err := r.client.Get(ctx, request.NamespacedName, policy, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if again := r.handBackAbandoned(ctx, request.NamespacedName, err == nil); apierrors.IsNotFound(err) {
		r.forget(request.NamespacedName)
		return reconcile.Result{RequeueAfter: again}, nil
	}
	if !whole {
		r.loadNamespaceOf(policy)
		return reconcile.Result{}, nil
	}
	s, again := r.sessionFor(ctx, now, policy)
	if s == nil {
		return reconcile.Result{RequeueAfter: again}, nil
	}
	p := &pass{reconciler: r, session: s}
	p.Now = now
	p.Policy, p.Before = s.pendingStatus.Latest(withOwnSpec(policy))
	s.noteError(panics.Catch(func() error { return p.run(ctx) }), r.Interval, r.stopping())
	return reconcile.Result{RequeueAfter: s.untilDue(r.Interval)}, nil
}

// withOwnSpec shares all but the spec, whose quantities change as they are printed.
func withOwnSpec(policy *v1alpha1.ScalingPolicy) *v1alpha1.ScalingPolicy {
	own := *policy
	policy.Spec.DeepCopyInto(&own.Spec)
	return &own
}

func (r *reconciler) forget(key client.ObjectKey) {
	r.sessions.close(key)
	r.gate.Leave(key)
	r.ownership.Forget(key)
	r.inFlight.Forget(key)
	r.git.Forget(key)
	r.metrics.Forget(key)
}
