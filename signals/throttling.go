package signals

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
	"github.com/trimtab-autoscaler/trimtab/signals/prometheus"
)

const (
	// The short window is used where it holds two samples. The long one does at Prometheus's default scrape interval.
	shortWindow, longWindow = time.Minute, 2 * time.Minute
	// throttlingInterval is cAdvisor's shortest interval.
	throttlingInterval = 10 * time.Second
	// throttlingWait is the longest that a reading waits. A later answer serves the readings after it, until it is throttlingMaxAge old.
	throttlingWait, throttlingMaxAge = 250 * time.Millisecond, time.Minute
	// throttlingTimeout is above any server's own.
	throttlingTimeout  = time.Minute
	maxThrottlingBytes = 4 << 20
)

type containerID struct{ pod, name string }

// throttling holds a namespace's throttled CFS periods over all periods, from the kubelets' cAdvisor series.
// It is shared, and must not be changed.
type throttling map[containerID]float64

// readThrottling returns nothing if the server is down or lacks the series. It has no Problem to report,
// because no policy asks for this signal.
func (r *Reader) readThrottling(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy, w *workload.Workload) throttling {
	server, err := r.history.servers.For(policy.Namespace, prometheusOf(&policy.Spec).Server)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, throttlingWait)
	defer cancel()
	namespace := w.Namespace
	shares, _ := r.throttling.Get(ctx, now, namespace+"/"+server.Config.Name, func(ctx context.Context) (throttling, error) {
		own, err := server.ForLive(ctx, r.history.cluster, namespace)
		if err != nil {
			return nil, err
		}
		return queryThrottling(ctx, own, namespace)
	})
	return shares
}

func hasCPULimit(pod *corev1.Pod) bool {
	return slices.ContainsFunc(workload.Containers(&pod.Spec), func(c *corev1.Container) bool { return !c.Resources.Limits.Cpu().IsZero() })
}

func queryThrottling(ctx context.Context, server *prometheus.Server, namespace string) (throttling, error) {
	// An idle container counts no periods, and is known not to be throttled. The largest series is taken
	// because a kubelet may be scraped twice, and a restarted container overlaps with its last run.
	const share = "max by (pod, container) (rate(container_cpu_cfs_throttled_periods_total%[1]s[%[2]s]) / clamp_min(rate(container_cpu_cfs_periods_total%[1]s[%[2]s]), 1e-9))"
	selector := server.Selector(namespace, prometheus.OfContainers)
	query := fmt.Sprintf(share, selector, model.Duration(shortWindow)) + " or " + fmt.Sprintf(share, selector, model.Duration(longWindow))
	vector, err := server.Vector(ctx, query, time.Time{}, maxThrottlingBytes)
	if fetch.AsError(err).Reason == v1alpha1.ReasonSourceTimeout {
		return nil, fetch.ErrTimeout
	} else if err != nil {
		return nil, err
	}
	shares := make(throttling, len(vector))
	for _, sample := range vector {
		// NaN fails this too. Two rates are extrapolated apart, so their quotient may pass 1.
		if sample.Value >= 0 {
			shares[containerID{string(sample.Metric["pod"]), string(sample.Metric["container"])}] = min(float64(sample.Value), 1)
		}
	}
	return shares, nil
}

// apply sets Throttled in the containers that have a CPU limit. Both lists hold the same pods, in order.
func (s throttling) apply(now time.Time, seen []optimizer.Pod, pods []*corev1.Pod) {
	for i := range seen {
		pod := &seen[i]
		// A StatefulSet's pod shares its name, and so its series, with the one before it.
		if pods[i].Spec.Hostname == pod.Name && now.Sub(pod.Created) < longWindow {
			continue
		}
		for j := range pod.Containers {
			c := &pod.Containers[j]
			if share, known := s[containerID{pod.Name, c.Name}]; known && c.Limit.CPU > 0 {
				c.Throttled = &share
			}
		}
	}
}
