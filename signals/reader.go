// Package signals reads the world into the optimizer's Observations: a workload's pods and their
// usage, its Prometheus queries and triggers, the cluster's rules and prices, now or in the past. What cannot be
// read is left unknown, never zero, and is explained by a Problem.
//
// Its API may change in any release: only api/, and optimizer.Decide with its arguments and result, are promised to Go programs.
package signals

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/constraints"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/metricsapi"
	"github.com/trimtab-autoscaler/trimtab/signals/requests"
	"github.com/trimtab-autoscaler/trimtab/signals/triggers"
)

// +kubebuilder:rbac:groups=metrics.k8s.io,resources=pods;nodes,verbs=list
// +kubebuilder:rbac:groups="",resources=nodes;limitranges;resourcequotas;services,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=events,verbs=list
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=cluster-autoscaler-status,verbs=get

const (
	podMetricsSignal = "pod metrics"
	rulesSignal      = "cluster rules"
)

// A Problem says why a signal is unknown. It stays the same for as long as its cause does, and holds
// no address or credential, so it may be written to a policy's status.
type Problem struct {
	// Signal is the policy field that asks for it, such as "spec.signals.prometheus.latency", or else
	// a name such as "pod metrics".
	Signal string
	Reason v1alpha1.Reason
	// Message gives the signal, the cause and the fix.
	Message string
}

// HoldsScaleDown says that the signal measures the load, as opposed to the cluster's rules or its prices.
func (p Problem) HoldsScaleDown() bool { return p.Signal != rulesSignal && p.Signal != pricesSignal }

// OfTriggers says that the signal is one of those that KEDA reads.
func (p Problem) OfTriggers() bool {
	return strings.HasPrefix(p.Signal, "spec.signals.triggers") || strings.HasPrefix(p.Signal, "spec.signals.scalingModifiers")
}

// OfMetricsAPIs says that the signal is one of those that an HPA reads.
func (p Problem) OfMetricsAPIs() bool {
	return p.Signal == podMetricsSignal || strings.HasPrefix(p.Signal, "spec.signals.metrics")
}

func newProblem(signal string, err error) Problem {
	cause := fetch.AsError(err)
	return Problem{Signal: signal, Reason: cause.Reason, Message: signal + ": " + cause.Text}
}

// Reader observes live workloads. One serves every policy, and is safe for concurrent use.
type Reader struct {
	rules      *constraints.Reader
	usage      *metricsapi.UsageReader
	history    *History
	adapters   *metricsapi.AdapterReader
	prices     *priceReader
	throttling *fetch.Shared[throttling]
	// Poller gives the Reader its OnTriggerChange and TriggerChanged.
	*triggers.Poller
}

// NewReader returns a Reader that takes objects from cache and pod metrics from the API server at
// api. It makes no request, so every source may be down when it is called.
func NewReader(cache client.Reader, api *rest.Config, cfg *settings.Config) (*Reader, error) {
	history, err := NewHistory(cfg)
	if err != nil {
		return nil, err
	}
	// Sharing bounds the rate of reads already, and they must not queue behind the controller's writes.
	api = rest.CopyConfig(api)
	api.QPS, api.RateLimiter = -1, nil
	usage, usageErr := metricsapi.NewUsageReader(api)
	rules, rulesErr := constraints.NewReader(cache, api, usage, cfg.Nodes)
	adapters, adaptersErr := metricsapi.NewAdapterReader(api)
	// Triggers' Secrets are read one by one. A cache would need permission to list them all.
	live, liveErr := client.New(api, client.Options{})
	prices, pricesErr := newPriceReader(cache, live, cfg)
	if err := cmp.Or(rulesErr, usageErr, adaptersErr, pricesErr, liveErr); err != nil {
		return nil, err
	}
	history.cluster, history.finder = cache, requests.NewFinder(cache, live)
	return &Reader{
		rules: rules, usage: usage, history: history, adapters: adapters, prices: prices,
		Poller:     triggers.NewPoller(cache, live, history.servers, cfg.Triggers),
		throttling: fetch.NewShared[throttling](throttlingTimeout, throttlingInterval).ServeStale(throttlingMaxAge),
	}, nil
}

// History reads the past from the same servers.
func (r *Reader) History() *History { return r.history }

// Read observes a policy's workload. Sources are asked concurrently, so it waits no longer than the
// slowest one's timeout, and hardly at all for one that is known to hang. Problems come in a fixed order.
// Triggers are polled between calls, for as long as the context of the first call lasts.
func (r *Reader) Read(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy, w *workload.Workload) (optimizer.Observation, []Problem) {
	obs, _, problems := r.ReadWithSources(ctx, now, policy, w)
	return obs, problems
}

// ReadWithSources is Read, and also says which request metrics were found.
func (r *Reader) ReadWithSources(ctx context.Context, now time.Time, policy *v1alpha1.ScalingPolicy, w *workload.Workload) (optimizer.Observation, RequestMetrics, []Problem) {
	obs := optimizer.Observation{Time: now, Replicas: w.Replicas, RollingOut: w.RollingOut, Price: r.history.price}
	obs.FinishedOOMKills = finishedOOMKills(now, w.Pods)
	if bounds := policy.Spec.Replicas; bounds != nil && bounds.InitialCooldown != nil {
		obs.PolicyCreated = policy.CreationTimestamp.UTC()
	}

	// Each of these fills fields of its own.
	var problems, queryProblems, metricProblems, triggerProblems, priceProblems []Problem
	var polled triggers.Result
	var metrics []optimizer.Metric
	var cluster *constraints.Cluster
	var throttled throttling
	var tasks podTasks
	var found RequestMetrics
	var running panics.Group
	own := ptr.Deref(policy.Spec.Signals, v1alpha1.Signals{})
	running.GoIf(prometheusOf(&policy.Spec).BusyPods.IsSet(), func() { tasks = r.readPodTasks(ctx, policy) })
	running.GoIf(slices.ContainsFunc(w.LivePods(), hasCPULimit), func() { throttled = r.readThrottling(ctx, now, policy, w) })
	running.GoIf(own.Prometheus != nil || policy.Spec.RequestSource() != "", func() { found, queryProblems = r.readQueries(ctx, policy, w, now, &obs) })
	running.GoIf(len(own.Metrics) > 0, func() { metrics, metricProblems = r.readMetrics(ctx, now, own.Metrics, w) })
	if len(own.Triggers) > 0 {
		running.Go(func() { polled = r.Poller.Read(ctx, policy, w) })
	} else {
		// This only ends the polling of those that it had.
		r.Poller.Read(ctx, policy, w)
	}
	running.Go(func() { cluster = r.rules.Gather(ctx, now, w) })
	running.Go(func() { priceProblems = r.prices.read(ctx, now, w, &obs) })
	obs.Pods, problems = r.readPods(ctx, now, w)
	running.Wait()

	throttled.apply(now, obs.Pods, w.LivePods())
	cluster.Apply(&obs, w, policy.Spec.Resize)
	obs.Metrics, obs.Queues = slices.Concat(metrics, polled.Metrics), append(obs.Queues, polled.Queues...)
	for _, fault := range polled.Faults {
		triggerProblems = append(triggerProblems, newProblem(fault.Field, fault.Err))
	}
	problems = slices.Concat(problems, queryProblems, tasks.apply(now, obs.Pods), metricProblems, triggerProblems, priceProblems)
	for _, err := range cluster.Failures {
		problems = append(problems, newProblem(rulesSignal, err))
	}
	return obs, found, problems
}
