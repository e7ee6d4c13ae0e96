package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/actuator/admission"
	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/adoption"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/checkpoint"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/leader"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/permissions"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/writequeue"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/secrets"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/process/logging"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/signals"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

func newReconciler(ctx context.Context, mgr manager.Manager, gate *writequeue.Gate, checker *permissions.Checker, options Options) (r *reconciler, err error) {
	r = &reconciler{
		Options:   options,
		lifetime:  ctx,
		queue:     workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]()),
		client:    mgr.GetClient(),
		cache:     mgr.GetCache(),
		actuator:  actuator.New(mgr.GetClient()),
		inFlight:  actuator.NewInFlight(options.Config.Limits.MaxResizesInFlight, options.Config.Limits.MaxRolloutsInFlight, options.warmUp),
		gate:      gate,
		backlog:   writequeue.NewBacklog(gate, mgr.GetClient()),
		saves:     writequeue.NewLane(gate, saveCheckpoint),
		ownership: &leader.Ownership{Client: mgr.GetClient(), Shard: shard.Name(options.Shard), Timeout: options.handOverTimeout},
		health:    newHealth(),
		sessions:  sessions{byKey: map[client.ObjectKey]*session{}},
		abandoned: abandoned{byKey: map[client.ObjectKey]v1alpha1.TargetRef{}},
		timetable: timetable{time.Now(), options.Interval},
		surges:    newSurgeDetector(),
		waiting:   semaphore.NewWeighted(maxWaiting),
	}
	context.AfterFunc(ctx, r.queue.ShutDown)
	if r.served != nil {
		r.served.Loaded = r.wakeNamespace
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.ScalingPolicy{}, targetIndex, indexByTarget); err != nil {
		return nil, fmt.Errorf("watch policies: %w", err)
	}
	r.competitors, err = conflict.NewCompetitors(ctx, mgr, options.Namespaces...)
	if err != nil {
		return nil, err
	}
	r.competitors.ApplyForbidden = options.Config.Policies.Forbids(v1alpha1.ModeApply)
	r.workloads, err = workload.NewReader(ctx, mgr, options.Config.CustomKinds)
	if err != nil {
		return nil, err
	}
	r.adopter = &adoption.Adopter{Autoscalers: r.competitors, Actuator: r.actuator, Workloads: r.workloads, Live: mgr.GetAPIReader()}
	view, err := checker.FillCache(ctx, mgr)
	if err != nil {
		return nil, err
	}
	r.signals, err = signals.NewReader(view, mgr.GetConfig(), options.Config)
	if err != nil {
		return nil, err
	}
	r.signals.OnTriggerChange(r.wake)
	r.checkpoints = &checkpoint.Store{Client: r.client, Decide: r.decide, History: r.signals.History(), Background: &r.background}
	r.git = gitops.NewProposer(ctx, r.Config.GitOps, secrets.NewReader(mgr.GetAPIReader()), r.Clock, r.wake)
	r.git.WriteOnlyWhile(func() bool { return r.lease.Held() })
	r.background.Go(r.git.Wait)
	r.background.Go(func() { r.backlog.Run(ctx) })
	r.background.Go(func() { r.saves.Run(ctx) })
	r.watcher, err = client.NewWithWatch(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err := errors.Join(err, mgr.AddHealthzCheck("workers", r.health.alive), mgr.AddReadyzCheck("caches", r.health.ready)); err != nil {
		return nil, err
	}
	if r.RecordingSize >= 0 {
		r.ring, err = recording.NewRing(cmp.Or(r.RecordingSize, inquiry.DefaultRecordingSize))
		if err != nil {
			r.Logger.Error(err, "Only a short recording is kept, in memory; set TMPDIR to a writable folder")
		}
	}
	libraryLog := logging.WithoutValues(mgr.GetLogger())
	return r, builder.ControllerManagedBy(mgr).
		Named("scalingpolicy").
		For(&v1alpha1.ScalingPolicy{}, builder.WithPredicates(specOrShardChanged())).
		WatchesRawSource(r.competitors).
		WatchesRawSource(source.Func(r.watch)).
		WatchesRawSource(source.Func(startHeartbeat)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers, ReconciliationTimeout: passTimeout, SkipNameValidation: new(true),
			LogConstructor: func(*reconcile.Request) logr.Logger { return libraryLog },
			// The library's own queue comes too late for a stop during the start. It can also deadlock when it is
			// shut down while busy, which would use up the pod's grace period before the checkpoints are saved.
			NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) requestQueue { return r.queue },
		}).
		Complete(r)
}

// addWebhook serves the webhook, if it has an address. Requests through plain are neither counted as writes nor queued.
func (r *reconciler) addWebhook(mgr manager.Manager, plain *rest.Config) (err error) {
	if r.Webhook.Address == "" {
		if r.UseWebhook {
			r.prober, err = admission.NewProber(mgr, plain, r.Interval)
		}
		return err
	}
	r.webhook, err = admission.New(r.lifetime, mgr, admission.Options{
		Endpoint: r.Webhook, Namespace: r.Namespace, Interval: r.Interval, Logger: r.Logger, ProbeAPI: plain,
		Workloads: r.workloads, Competitors: r.competitors,
		AsRun: func(policy *v1alpha1.ScalingPolicy) *v1alpha1.ScalingPolicy {
			policy, _ = r.restricted(policy, false)
			return policy
		},
		PoliciesOn: func(kind schema.GroupKind, name string) client.ListOption {
			return client.MatchingFields{targetIndex: targetKey(kind, name)}
		},
		QuotaApplies: func(quota *corev1.ResourceQuota, pod *corev1.Pod) bool {
			return placement.InScope(quota, pod, placement.BestEffort(pod))
		},
	})
	if err == nil {
		r.prober = r.webhook.Prober
	}
	return err
}

// saveCheckpoint makes a routine save. After a failure, which shows in the status, a pass queues it again.
func saveCheckpoint(ctx context.Context, s *session) error {
	if !s.ended() {
		_ = s.learner.Save(ctx)
	}
	return nil
}
