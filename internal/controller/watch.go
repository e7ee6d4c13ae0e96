package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

const (
	targetIndex = "target"
	// wakeGap spreads a new leader's first passes over 5 s for 5,000 policies, which is less than they take.
	wakeGap = time.Millisecond
)

func targetKey(kind schema.GroupKind, name string) string { return kind.String() + "/" + name }

func indexByTarget(obj client.Object) []string {
	policy, ok := obj.(*v1alpha1.ScalingPolicy)
	if !ok {
		return nil
	}
	return []string{targetKey(workload.KindOf(policy.Spec.TargetRef).GroupKind(), policy.Spec.TargetRef.Name)}
}

// watch wakes a policy when its target or one of its pods changes, and all when the stop switch does.
func (r *reconciler) watch(ctx context.Context, _ requestQueue) error {
	wakeTarget := func(namespace string, kind schema.GroupKind, name string) {
		r.wakeAll(ctx, client.InNamespace(namespace), client.MatchingFields{targetIndex: targetKey(kind, name)})
	}
	for obj, handler := range map[client.Object]toolscache.ResourceEventHandler{
		&v1alpha1.ScalingPolicy{}: r.onPolicyDeleted(),
		&corev1.ConfigMap{}:       onChange(func(client.Object) { r.wakeAll(ctx) }),
		&corev1.Pod{}: onChange(func(pod client.Object) {
			owners, _ := r.workloads.Owners(ctx, pod)
			for _, owner := range owners {
				wakeTarget(pod.GetNamespace(), schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), owner.Name)
			}
		}),
	} {
		informer, err := r.cache.GetInformer(ctx, obj)
		if err == nil {
			_, err = informer.AddEventHandler(handler)
		}
		if err != nil {
			return fmt.Errorf("watch %T: %w", obj, err)
		}
	}
	return r.workloads.Watch(ctx, func(kind schema.GroupKind) toolscache.ResourceEventHandler {
		return onChange(func(target client.Object) { wakeTarget(target.GetNamespace(), kind, target.GetName()) })
	})
}

func onChange(changed func(client.Object)) toolscache.ResourceEventHandler {
	notify := func(item any) {
		if lost, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = lost.Obj
		}
		if obj, ok := item.(client.Object); ok {
			changed(obj)
		}
	}
	return toolscache.ResourceEventHandlerDetailedFuncs{
		// At the start every policy is queued anyway.
		AddFunc: func(item any, atStart bool) {
			if !atStart {
				notify(item)
			}
		},
		UpdateFunc: func(_, item any) { notify(item) },
		DeleteFunc: notify,
	}
}

func (r *reconciler) policyKeys(ctx context.Context, which ...client.ListOption) []client.ObjectKey {
	var policies v1alpha1.ScalingPolicyList
	// This fails only while the cache starts or stops, and each policy has a timer of its own.
	_ = r.cache.List(ctx, &policies, append(which, client.UnsafeDisableDeepCopy)...)
	keys := make([]client.ObjectKey, len(policies.Items))
	for i := range policies.Items {
		keys[i] = client.ObjectKeyFromObject(&policies.Items[i])
	}
	return keys
}

func (r *reconciler) wakeAll(ctx context.Context, which ...client.ListOption) {
	for _, key := range r.policyKeys(ctx, which...) {
		r.wake(key)
	}
}

func (r *reconciler) wakeNamespace(namespace string) {
	r.wakeAll(r.lifetime, client.InNamespace(namespace))
	r.wakeScalingJobs()
}

// wakeByNamespace lets one list of pod metrics serve each namespace. A Decision takes two passes,
// and with every policy queued at once, none would be made until all had had their first.
func (r *reconciler) wakeByNamespace(ctx context.Context) {
	keys := r.policyKeys(ctx)
	slices.SortFunc(keys, func(a, b client.ObjectKey) int { return strings.Compare(a.Namespace, b.Namespace) })
	for i, key := range keys {
		r.queue.AddAfter(reconcile.Request{NamespacedName: key}, time.Duration(i)*wakeGap)
	}
}

func (r *reconciler) wake(policy client.ObjectKey) {
	r.queue.Add(reconcile.Request{NamespacedName: policy})
}

// specOrShardChanged lets through the updates of a policy that call for a pass.
func specOrShardChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, wasPolicy := e.ObjectOld.(*v1alpha1.ScalingPolicy)
		after, isPolicy := e.ObjectNew.(*v1alpha1.ScalingPolicy)
		return !wasPolicy || !isPolicy || before.Generation != after.Generation || before.UID != after.UID ||
			shard.Of(before) != shard.Of(after) || before.Status.Shard != after.Status.Shard || shard.Released(before) != shard.Released(after)
	}}
}
