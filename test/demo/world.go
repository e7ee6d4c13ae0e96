package main

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// world is all that is simulated. It meets Trimtab only through the API server and the queries.
type world struct {
	client     client.Client
	key        client.ObjectKey
	nodes      *nodes
	service    *service
	monitoring *monitoring
}

// newWorld creates the Deployment, with pods that have been running for a while.
func newWorld(ctx context.Context, c client.Client, now time.Time, deployment *appsv1.Deployment, monitoring *monitoring) (*world, error) {
	if err := errors.Join(monitoring.register(ctx, c), c.Create(ctx, deployment)); err != nil {
		return nil, err
	}
	nodes, err := newNodes(ctx, c, deployment)
	if err != nil {
		return nil, err
	}
	_, err = nodes.run(ctx, now, -time.Hour, deployment)
	return &world{c, client.ObjectKeyFromObject(deployment), nodes, newService(), monitoring}, err
}

// step plays one tick, and reports what `kubectl get` and a dashboard would show at its end.
func (w *world) step(ctx context.Context, now time.Time, elapsed time.Duration) (moment, error) {
	var deployment appsv1.Deployment
	var policy v1alpha1.ScalingPolicy
	if err := errors.Join(w.client.Get(ctx, w.key, &deployment), client.IgnoreNotFound(w.client.Get(ctx, w.key, &policy))); err != nil {
		return moment{}, err
	}
	pods, err := w.nodes.run(ctx, now, podStartup, &deployment)
	if err != nil {
		return moment{}, err
	}
	latest := w.service.serve(now, rateAt(elapsed), pods)
	w.monitoring.latest.Store(&latest)

	m := moment{
		elapsed: elapsed, requestRate: latest.requestRate, p95: latest.p95, reason: policy.Status.Reason,
		replicas: *deployment.Spec.Replicas,
		podCores: workload.Amount(workload.FromBuiltin(&deployment).Size()[0].Requests).CPU,
	}
	if policy.Status.Recommendation != nil {
		m.explanation = policy.Status.Recommendation.Message
	}
	for _, pod := range pods {
		m.costPerHour += costPerHour(requests(&pod))
		if isReady(&pod) {
			m.usedCores += latest.cores[pod.Name]
			m.readyCores += requests(&pod).Cpu().AsApproximateFloat64()
		}
	}
	return m, nil
}

func costPerHour(requests *corev1.ResourceList) float64 {
	amount, price := workload.Amount(*requests), optimizer.DefaultPrice()
	return amount.CPU*price.CPUHour + float64(amount.Memory)/(1<<30)*price.GiBHour
}
