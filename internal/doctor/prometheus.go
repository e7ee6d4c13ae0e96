package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metricsql"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/signals/prometheus"
	requestmetrics "github.com/trimtab-autoscaler/trimtab/signals/requests"
)

const (
	// queriesAtOnce is how many policies' queries travel in one request.
	queriesAtOnce = 50
	policyLabel   = "trimtab_query"
)

// histogram is a metric of request latency that pods export about the requests that they serve.
type histogram struct {
	name, matcher string
	// unit is in seconds.
	unit float64
}

// histograms are tried in order for each pod: the app's own view first, then its proxy's.
func histograms(own []string) []histogram {
	var all []histogram
	for _, name := range own {
		all = append(all, histogram{name: name, unit: 1})
	}
	return append(all,
		histogram{"http_server_request_duration_seconds", "", 1}, // OpenTelemetry
		histogram{"http_request_duration_seconds", "", 1},        // Most Prometheus middleware
		histogram{"http_server_requests_seconds", "", 1},         // Spring
		histogram{"grpc_server_handling_seconds", `grpc_type="unary"`, 1},
		histogram{"http_server_duration_milliseconds", "", 1e-3}, // Older OpenTelemetry
		histogram{"istio_request_duration_milliseconds", `reporter="destination"`, 1e-3},
		histogram{"response_latency_ms", `direction="inbound"`, 1e-3}, // Linkerd
	)
}

// metricsReader reads one server for all its workloads at once.
type metricsReader struct {
	server *prometheus.Server
	// span has trendSteps instants, each with the means over the step before it.
	span    prometheus.Span
	targets []*target
}

// stepValues has a value for each step. Zero is unknown.
type stepValues [trendSteps]float64

// podSeries is by pod, then by container if the query keeps it.
type podSeries map[podKey]map[string]stepValues

func (s podSeries) add(labels model.Metric, values stepValues) {
	key := podKey{string(labels["namespace"]), string(labels["pod"])}
	if s[key] == nil {
		s[key] = map[string]stepValues{}
	}
	s[key][string(labels["container"])] = values
}

// measurements is all that was read from one server.
type measurements struct {
	requests, waited, cpu, throttled podSeries
	// own has the answers to policies' queries, by their text.
	own map[string]stepValues
}

func (in *inventory) readPrometheus(ctx context.Context, options Options) error {
	cfg := &options.Config.Prometheus
	if len(cfg.Servers) == 0 {
		in.addGap(sourcePrometheus, "These need Prometheus: name one with --prometheus, or in the file given to --config.")
		return nil
	}
	options.Progress("Reading Prometheus", 0, 0)
	byServer := map[*settings.Server][]*target{}
	for _, w := range in.targets {
		if server := serverFor(cfg, w); server != nil {
			byServer[server] = append(byServer[server], w)
		} else {
			in.addGap(sourcePrometheus, fmt.Sprintf("No Prometheus server in --config is open to namespace %s, or none has the name that a policy there gives.", w.Namespace))
		}
	}
	step := (options.Window / trendSteps).Truncate(time.Second)
	span := prometheus.Span{Start: in.now.Add(-(trendSteps - 1) * step), Step: step, Steps: trendSteps}
	for config, targets := range byServer {
		server, err := prometheus.NewServer(*config)
		if err != nil {
			return err
		}
		r := metricsReader{server, span, targets}
		m, err := r.read(ctx, histograms(options.LatencyMetrics))
		if err != nil {
			in.addGap(sourcePrometheus, fmt.Sprintf("The Prometheus server %q fails: %s", config.Name, sentence(err.Error())))
			continue
		}
		in.attribute(&r, m)
	}
	return nil
}

// serverFor takes the policy's server, else the default, else the first that the namespace may use.
func serverFor(cfg *settings.Prometheus, w *target) (found *settings.Server) {
	named := w.signals().Server
	for i := range cfg.Servers {
		server := &cfg.Servers[i]
		if server.Allows(w.Namespace) && (server.Name == cmp.Or(named, cfg.Default) || named == "" && found == nil) {
			found = server
		}
	}
	return found
}

func (r *metricsReader) read(ctx context.Context, latencies []histogram) (*measurements, error) {
	m := &measurements{podSeries{}, podSeries{}, podSeries{}, podSeries{}, map[string]stepValues{}}
	var namespaces []string
	for _, w := range r.targets {
		namespaces = append(namespaces, w.Namespace)
	}
	if err := r.readPods(ctx, slices.Compact(namespaces), latencies, m); err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(r.policyQueries(), queriesAtOnce) {
		r.readOwn(ctx, batch, m.own)
	}
	return m, nil
}

// readPods halves the namespaces until the answers are small enough.
func (r *metricsReader) readPods(ctx context.Context, namespaces []string, latencies []histogram, m *measurements) error {
	rate := func(alsoBy, metric, matcher string) string {
		selector := r.server.SelectorOver(namespaces, "__name__="+strconv.Quote(metric), matcher)
		return fmt.Sprintf("sum by (namespace, pod%s) (rate(%s[%s]))", alsoBy, selector, model.Duration(r.span.Step))
	}
	perContainer := func(metric string) string { return rate(", container", metric, prometheus.OfContainers) }
	var counts, sums []string
	for _, h := range latencies {
		counts = append(counts, rate("", h.name+"_count", h.matcher))
		sums = append(sums, fmt.Sprintf("%s * %g", rate("", h.name+"_sum", h.matcher), h.unit))
	}
	running, groupCtx := errgroup.WithContext(ctx)
	for into, query := range map[*podSeries]string{
		&m.requests: strings.Join(counts, " or "),
		&m.waited:   strings.Join(sums, " or "),
		&m.cpu:      perContainer("container_cpu_usage_seconds_total"),
		// A container that seldom runs is throttled in a large share of very few periods.
		&m.throttled: fmt.Sprintf("(%s > 1) / %s", perContainer("container_cpu_cfs_throttled_periods_total"), perContainer("container_cpu_cfs_periods_total")),
	} {
		running.Go(func() error { return r.query(groupCtx, query, into.add) })
	}
	err := running.Wait()
	switch half := len(namespaces) / 2; {
	case !errors.Is(err, prometheus.ErrTooLarge):
		return err
	case half == 0:
		return fmt.Errorf("namespace %s has more series than one answer holds; leave it out with -n", namespaces[0])
	default:
		return cmp.Or(r.readPods(ctx, namespaces[:half], latencies, m), r.readPods(ctx, namespaces[half:], latencies, m))
	}
}

func (r *metricsReader) policyQueries() []string {
	queries := map[string]bool{}
	for _, w := range r.targets {
		if own := w.signals(); own.Latency != "" {
			queries[string(own.Latency)], queries[string(own.RequestRate)] = true, true
		}
	}
	// Only a whole expression is safe to put inside another.
	maps.DeleteFunc(queries, func(query string, _ bool) bool {
		_, err := metricsql.Parse(query)
		return err != nil
	})
	return slices.Sorted(maps.Keys(queries))
}

// readOwn joins queries into one. If the server refuses that, it halves them until the one at fault
// is alone, whose workload then goes by its pods' histograms.
func (r *metricsReader) readOwn(ctx context.Context, queries []string, answers map[string]stepValues) {
	parts := make([]string, len(queries))
	for i, query := range queries {
		parts[i] = fmt.Sprintf("label_replace(max(%s\n), %q, \"%d\", \"\", \"\")", query, policyLabel, i)
	}
	err := r.query(ctx, strings.Join(parts, " or "), func(labels model.Metric, values stepValues) {
		if i, err := strconv.Atoi(string(labels[policyLabel])); err == nil && 0 <= i && i < len(queries) {
			answers[queries[i]] = values
		}
	})
	if len(queries) > 1 && prometheus.Rejected(err) {
		r.readOwn(ctx, queries[:len(queries)/2], answers)
		r.readOwn(ctx, queries[len(queries)/2:], answers)
	}
}

func (r *metricsReader) query(ctx context.Context, query string, each func(model.Metric, stepValues)) error {
	matrix, err := r.server.Range(ctx, query, r.span)
	if err != nil {
		return err
	}
	for _, stream := range matrix {
		var values stepValues
		for _, point := range stream.Values {
			i, within := r.span.Index(point.Timestamp)
			if value := float64(point.Value); within && value > 0 && !math.IsInf(value, 0) {
				values[i] = value
			}
		}
		each(stream.Metric, values)
	}
	return nil
}

// signals returns the Prometheus queries of the workload's policy, written or found, and the zero value without any.
func (w *target) signals() v1alpha1.PrometheusSignals {
	for _, a := range w.scalers {
		if a.Policy == nil {
			continue
		}
		var written v1alpha1.PrometheusSignals
		if signals := a.Policy.Spec.Signals; signals != nil && signals.Prometheus != nil {
			written = *signals.Prometheus
		}
		found := requestmetrics.Answer{Metrics: a.Policy.Status.RequestMetrics, Current: true}
		return found.Fill(written)
	}
	return v1alpha1.PrometheusSignals{}
}

// latencyTarget is in seconds, and zero without an objective.
func (w *target) latencyTarget() float64 {
	for _, a := range w.scalers {
		if a.Policy != nil && a.Policy.Spec.SLO != nil && a.Policy.Spec.SLO.Latency != nil {
			return cmp.Or(a.Policy.Status.LatencyTarget, &a.Policy.Spec.SLO.Latency.Target).Seconds()
		}
	}
	return 0
}

// attribute hands one server's series to the workloads, by their pods.
func (in *inventory) attribute(r *metricsReader, m *measurements) {
	if len(m.cpu) == 0 {
		in.addGap(sourceCAdvisor, fmt.Sprintf("The Prometheus server %q has no container_cpu_usage_seconds_total: configure it to scrape the kubelets' cAdvisor metrics.", r.server.Config.Name))
	}
	nodeCores := map[string]float64{}
	for _, node := range in.nodes {
		nodeCores[node.Name] = node.Status.Allocatable.Cpu().AsApproximateFloat64()
	}
	if len(in.pods) == 0 {
		in.inferPods(m)
	}
	var withoutLatency []string
	for _, w := range r.targets {
		w.attribute(m, nodeCores, in.now.Add(-r.span.Step))
		w.trend.span = trendSteps * r.span.Step
		if w.replicaScaler() != nil && len(w.measured()) > 0 && !slices.ContainsFunc(w.trend.steps, func(s step) bool { return s.latency > 0 }) {
			withoutLatency = append(withoutLatency, w.Namespace+"/"+w.Name)
		}
	}
	if len(withoutLatency) > 0 {
		in.addGap(sourceLatency, fmt.Sprintf("No latency was found for %s. Name a histogram with --latency-metric; its series need the labels namespace and pod.", firstFew(withoutLatency)))
	}
}

// inferPods goes by pods' names where no pod could be read, and gives them the template's size.
func (in *inventory) inferPods(m *measurements) {
	for key := range m.cpu {
		parent := withoutSuffix(key.name)
		w := cmp.Or(in.byKey[keyFor(key.namespace, "Deployment", withoutSuffix(parent))], in.byKey[keyFor(key.namespace, "StatefulSet", parent)])
		if w != nil {
			pod := &corev1.Pod{Spec: w.next.Spec}
			pod.Namespace, pod.Name = key.namespace, key.name
			w.inferred = append(w.inferred, pod)
		}
	}
}

func (w *target) measured() []*corev1.Pod { return slices.Concat(w.live, w.inferred) }

// attribute counts a pod in the spread of requests only if it has been ready since settled.
func (w *target) attribute(m *measurements, nodeCores map[string]float64, settled time.Time) {
	const last = trendSteps - 1
	steps, waited := make([]step, trendSteps), stepValues{}
	w.requestRates, w.throttled = map[string]float64{}, map[string]float64{}
	for _, pod := range w.measured() {
		key := podKey{pod.Namespace, pod.Name}
		requests := m.requests[key][""]
		var loads [trendSteps]cpuLoad
		for name, used := range m.cpu[key] {
			allowed := allowance(workload.FindContainer(&pod.Spec, name), nodeCores[pod.Spec.NodeName])
			for i := range loads {
				loads[i].addContainer(used[i], allowed)
			}
			w.throttled[name] = max(w.throttled[name], m.throttled[key][name][last])
		}
		for i := range steps {
			steps[i].rate += requests[i]
			waited[i] += m.waited[key][""][i]
			steps[i].cpu.raise(loads[i])
		}
		if ready, since := workload.Readiness(pod); ready && !since.After(settled) || len(w.inferred) > 0 && loads[last].cores > 0 && loads[last-1].cores > 0 {
			w.requestRates[pod.Name] = requests[last]
		}
	}
	own := w.signals()
	ownLatency, ownRate := m.own[string(own.Latency)], m.own[string(own.RequestRate)]
	w.trend = trend{steps: steps, signal: "mean latency"}
	if ownLatency != (stepValues{}) {
		w.trend.signal, w.trend.target = "the policy's latency", w.latencyTarget()
	}
	for i := range steps {
		switch s := &steps[i]; {
		case ownLatency != (stepValues{}):
			s.latency, s.rate = ownLatency[i], cmp.Or(ownRate[i], s.rate)
		// The mean of only a few requests is noise.
		case s.rate >= minRate:
			s.latency = waited[i] / s.rate
		}
	}
}
