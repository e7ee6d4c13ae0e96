package signals

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
)

const (
	busyPodsField = prometheusField + ".busyPods"
	// busyPodsWait bounds how long a server that hangs delays a scale-up, which needs no answer from it.
	busyPodsWait     = 3 * time.Second
	maxBusyPodsBytes = 4 << 20
)

var errNoPodSeries = fetch.Errorf(v1alpha1.ReasonNoData,
	`the query returns no series for any of the workload's pods, so all count as busy; keep the label "pod", as in sum by (pod) (...), and give 0 for an idle pod`)

// podTasks is the answer to a policy's busyPods query.
type podTasks struct {
	// byPod is nil if the query was not run, or failed.
	byPod map[string]float64
	err   error
}

func (r *Reader) readPodTasks(ctx context.Context, policy *v1alpha1.ScalingPolicy) podTasks {
	source := prometheusOf(&policy.Spec)
	server, err := r.history.servers.For(policy.Namespace, source.Server)
	if err != nil {
		return podTasks{err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, busyPodsWait)
	defer cancel()
	vector, err := server.Vector(ctx, string(source.BusyPods), time.Time{}, maxBusyPodsBytes)
	if err != nil {
		return podTasks{err: err}
	}
	byPod := make(map[string]float64, len(vector))
	for _, sample := range vector {
		// A StatefulSet's pods have namesakes in other namespaces.
		if namespace := string(sample.Metric["namespace"]); namespace != "" && namespace != policy.Namespace {
			continue
		}
		value := float64(sample.Value)
		if value < 0 || sample.Histogram != nil {
			value = math.NaN()
		}
		byPod[string(sample.Metric["pod"])] += value
	}
	return podTasks{byPod: byPod}
}

// apply sets Tasks in the pods that have a series with a number.
func (p podTasks) apply(now time.Time, pods []optimizer.Pod) []Problem {
	answered := p.byPod == nil
	for i := range pods {
		if tasks, known := p.byPod[pods[i].Name]; known && !math.IsNaN(tasks) && !math.IsInf(tasks, 0) {
			pods[i].Tasks, answered = &tasks, true
		}
	}
	scraped := func(pod optimizer.Pod) bool {
		return !pod.ReadySince.IsZero() && now.Sub(pod.ReadySince) > optimizer.WarmUp
	}
	if !answered && slices.ContainsFunc(pods, scraped) {
		p.err = errNoPodSeries
	}
	if p.err != nil {
		return []Problem{newProblem(busyPodsField, p.err)}
	}
	return nil
}
