package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trimtab-autoscaler/trimtab/actuator/launcher"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/writequeue"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
)

const (
	scalingJobIndex = "scalingJob"
	// jobEventsGap lets one pass serve the many changes of a thousand Jobs and their pods.
	jobEventsGap = 100 * time.Millisecond
)

// jobServices are what the passes of all ScalingJobs share. A ScalingJob goes through the same queue as the policies, under the
// name of its view, and has a session like theirs.
type jobServices struct {
	*launcher.Watcher

	permits  launcher.Permits
	statuses *writequeue.Lane[*jobStatus]
	trims    *writequeue.Lane[surplusJob]
}

// surplusJob is a finished Job to delete, if that is still allowed when its turn comes.
type surplusJob struct {
	launcher.Ref
	of *session
}

// addScalingJobs has the controller serve them. Requests through plain are neither counted as writes nor queued.
func (r *reconciler) addScalingJobs(mgr manager.Manager, plain *rest.Config) error {
	watcher, watchErr := launcher.NewWatcher(mgr, r.Namespaces, r.Logger, func(key client.ObjectKey, own bool) {
		request := reconcile.Request{NamespacedName: scalingjob.ViewKey(key.Namespace, key.Name)}
		if own {
			r.queue.Add(request)
		} else {
			r.queue.AddAfter(request, jobEventsGap)
		}
	})
	asker, askerErr := client.New(plain, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err := cmp.Or(watchErr, askerErr); err != nil {
		return err
	}
	r.launcher = &jobServices{
		Watcher: watcher, permits: launcher.Permits{Asker: asker, Writer: r.client},
		statuses: writequeue.NewLane(r.gate, func(ctx context.Context, s *jobStatus) error { return s.flush(ctx) }),
		trims:    writequeue.NewLane(r.gate, r.trim),
	}
	r.background.Go(func() { r.launcher.statuses.Run(r.lifetime) })
	r.background.Go(func() { r.launcher.trims.Run(r.lifetime) })
	errs := []error{mgr.Add(watcher), r.cache.IndexField(r.lifetime, &corev1.Pod{}, scalingJobIndex, func(pod client.Object) []string {
		if name := scalingJobOf(pod); name != "" {
			return []string{name}
		}
		return nil
	})}
	for kind, changed := range map[client.Object]func(client.Object){
		&corev1.Pod{}:       func(pod client.Object) { watcher.Touch(pod.GetNamespace(), scalingJobOf(pod)) },
		&corev1.ConfigMap{}: func(client.Object) { r.wakeScalingJobs() },
	} {
		informer, err := r.cache.GetInformer(r.lifetime, kind)
		if err == nil {
			_, err = informer.AddEventHandler(onChange(changed))
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("watch ScalingJobs: %w", err)
	}
	return nil
}

func scalingJobOf(pod client.Object) string {
	labels := pod.GetLabels()
	return cmp.Or(labels[v1alpha1.ScalingJobLabel], labels[scalingjob.KEDALabel])
}

func (r *reconciler) wakeScalingJobs() {
	for _, job := range r.launcher.ScalingJobs() {
		r.wake(scalingjob.ViewKey(job.Namespace, job.Name))
	}
}

// scalingJobViews are for inquiries.
func (r *reconciler) scalingJobViews() (views []v1alpha1.ScalingPolicy) {
	for _, job := range r.launcher.ScalingJobs() {
		views = append(views, *scalingjob.View(job))
	}
	return views
}

// reconcileJob is Reconcile for the ScalingJob with this name. It returns when to come back.
func (r *reconciler) reconcileJob(ctx context.Context, namespace, name string) time.Duration {
	job := r.launcher.ScalingJob(client.ObjectKey{Namespace: namespace, Name: name})
	if job == nil || job.DeletionTimestamp != nil {
		r.forget(scalingjob.ViewKey(namespace, name))
		return 0
	}
	now, view := r.Clock.Now(), scalingjob.View(job)
	if !r.served.Has(namespace) {
		r.loadNamespaceOf(view)
		return 0
	}
	s, again := r.sessionFor(ctx, now, view)
	if s == nil {
		return again
	}
	if s.ofJob == nil {
		s.ofJob = &jobSession{roster: launcher.NewRoster(job), report: r.newJobStatus(s, job)}
	}
	p := &jobPass{reconciler: r, session: s, jobSession: s.ofJob, job: job}
	p.Now, p.View, p.Before = now, view, p.report.latest
	s.noteError(panics.Catch(func() error { return p.run(ctx) }), r.Interval, r.stopping())
	return p.untilNext()
}

// trim is tried again by a later pass, and not by its Lane.
func (r *reconciler) trim(ctx context.Context, job surplusJob) error {
	if job.of.ended() || !job.of.ofJob.mayTrim.Load() {
		return nil
	}
	if err := launcher.Delete(ctx, r.client, job.Ref); err != nil && !r.stopping() {
		job.of.log.Error(err, "Trying again")
	}
	return nil
}
