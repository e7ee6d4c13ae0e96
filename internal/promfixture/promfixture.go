// Package promfixture writes the series that a cluster's monitoring would have recorded of a workload,
// as OpenMetrics text, for tests that load history into a real Prometheus.
package promfixture

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// Workload says whose series are written.
type Workload struct {
	Namespace, Name string
	// Kind defaults to Deployment.
	Kind string
	// NoKubeState leaves out what kube-state-metrics would record.
	NoKubeState bool
	// Labels are added to every series.
	Labels map[string]string
}

// PodName gives the i-th pod of a Deployment a name that Kubernetes could have given it.
func (w Workload) PodName(i int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	suffix := make([]byte, 5)
	for j := range suffix {
		suffix[j], i = alphabet[i%len(alphabet)], i/len(alphabet)
	}
	return w.Name + "-7d9f8b6c5d-" + string(suffix)
}

// Signals returns the queries that read the workload's request rate, latency and queues back.
func (w Workload) Signals(queues ...string) *v1alpha1.Signals {
	query := func(metric string, more ...string) v1alpha1.Query {
		return v1alpha1.Query("sum(" + metric + braces(append([]string{"namespace", w.Namespace, "job", w.Name}, more...)) + ")")
	}
	source := &v1alpha1.PrometheusSignals{RequestRate: query("app_request_rate"), Latency: query("app_latency_seconds")}
	for _, name := range queues {
		source.Queues = append(source.Queues, v1alpha1.PrometheusQueue{
			Name:        name,
			Backlog:     query("app_queue_backlog", "queue", name),
			ArrivalRate: query("app_queue_arrival_rate", "queue", name),
			InFlight:    query("app_queue_in_flight", "queue", name),
		})
	}
	return &v1alpha1.Signals{Prometheus: source}
}

// Builder collects samples. The zero value is ready to use.
//
// Backfilled data cannot mark the end of a series, so a gauge that stops repeats its last value for
// five minutes. The series that show a pod to be alive are ended with a sample of their own.
type Builder struct {
	series   map[string]*[]byte
	counters map[string]float64
}

// Sample adds one sample, which must be the latest of its series. Labels are names and values in turn.
func (b *Builder) Sample(at time.Time, value float64, metric string, labels ...string) {
	if b.series == nil {
		b.series = map[string]*[]byte{}
	}
	name := metric + braces(labels)
	if b.series[name] == nil {
		b.series[name] = new([]byte)
	}
	*b.series[name] = fmt.Appendf(*b.series[name], "%s %s %d\n", name, strconv.FormatFloat(value, 'g', -1, 64), at.Unix())
}

// String returns the OpenMetrics text.
func (b *Builder) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(b.series)) {
		text.Write(*b.series[name])
	}
	return text.String() + "# EOF\n"
}

// Add records one scrape for each Observation. They must be in order, and at most a minute apart.
func (b *Builder) Add(w Workload, past []optimizer.Observation) {
	if b.counters == nil {
		b.counters = map[string]float64{}
	}
	before := optimizer.Observation{}
	for _, obs := range past {
		s := scrape{Builder: b, workload: w, at: obs.Time, labels: []string{"namespace", w.Namespace}}
		for _, label := range slices.Sorted(maps.Keys(w.Labels)) {
			s = s.with(label, w.Labels[label])
		}
		if !before.Time.IsZero() {
			s.interval = obs.Time.Sub(before.Time)
		}
		s.with("job", w.Name).app(&obs)
		for _, pod := range obs.Pods {
			s.pod(&pod)
		}
		for _, pod := range before.Pods {
			if !w.NoKubeState && !slices.ContainsFunc(obs.Pods, func(p optimizer.Pod) bool { return p.Name == pod.Name }) {
				s.set("kube_pod_status_phase", 0, "pod", pod.Name, "phase", "Running")
			}
		}
		before = obs
	}
}

type scrape struct {
	*Builder
	workload Workload
	at       time.Time
	interval time.Duration
	labels   []string
}

func (s scrape) with(labels ...string) scrape {
	s.labels = slices.Concat(s.labels, labels)
	return s
}

func (s scrape) set(metric string, value float64, labels ...string) {
	s.Sample(s.at, value, metric, slices.Concat(s.labels, labels)...)
}

func (s scrape) setIfAny(metric string, value float64, labels ...string) {
	if value > 0 {
		s.set(metric, value, labels...)
	}
}

func (s scrape) add(metric string, increase float64) {
	name := metric + braces(s.labels)
	s.counters[name] += increase
	s.set(metric, s.counters[name])
}

// app writes NaN for a signal that is unknown.
func (s scrape) app(obs *optimizer.Observation) {
	set := func(metric string, value *float64, labels ...string) {
		if value == nil {
			value = new(math.NaN())
		}
		s.set(metric, *value, labels...)
	}
	set("app_request_rate", obs.RequestRate)
	set("app_latency_seconds", obs.LatencySeconds)
	for _, queue := range obs.Queues {
		set("app_queue_backlog", queue.Backlog, "queue", queue.Name)
		set("app_queue_arrival_rate", queue.ArrivalRate, "queue", queue.Name)
		set("app_queue_in_flight", queue.InFlight, "queue", queue.Name)
	}
}

func (s scrape) pod(pod *optimizer.Pod) {
	ofPod := s.with("pod", pod.Name)
	var total float64
	for _, c := range pod.Containers {
		ofPod.with("container", c.Name).container(pod, &c)
		if c.Usage.Memory != nil {
			total += float64(*c.Usage.Memory)
		}
	}
	ofPod.setIfAny("container_memory_working_set_bytes", total)
	if s.workload.NoKubeState {
		return
	}
	owner := []string{"owner_kind", s.workload.Kind, "owner_name", s.workload.Name}
	if s.workload.Kind == "" || s.workload.Kind == "Deployment" {
		replicaSet := pod.Name[:max(strings.LastIndex(pod.Name, "-"), 0)]
		if name := "kube_replicaset_owner" + braces(s.with("replicaset", replicaSet).labels); s.counters[name] != float64(s.at.Unix()) {
			s.counters[name] = float64(s.at.Unix())
			s.set("kube_replicaset_owner", 1, "replicaset", replicaSet, "owner_kind", "Deployment", "owner_name", s.workload.Name)
		}
		owner = []string{"owner_kind", "ReplicaSet", "owner_name", replicaSet}
	}
	ofPod.set("kube_pod_owner", 1, owner...)
	ofPod.set("kube_pod_status_phase", 1, "phase", "Running")
	ofPod.set("kube_pod_status_ready", oneIf(!pod.ReadySince.IsZero()), "condition", "true")
	ofPod.setIfAny("kube_pod_created", float64(pod.Created.Unix()))
}

func (s scrape) container(pod *optimizer.Pod, c *optimizer.PodContainer) {
	if c.Usage.CPU != nil {
		s.add("container_cpu_usage_seconds_total", *c.Usage.CPU*s.interval.Seconds())
	}
	if c.Usage.Memory != nil {
		s.set("container_memory_working_set_bytes", float64(*c.Usage.Memory))
	}
	killed := oneIf(c.LastOOMKill.After(s.at.Add(-s.interval)))
	if s.workload.NoKubeState {
		const period = 100_000
		s.setIfAny("container_start_time_seconds", float64(pod.Created.Unix()))
		s.set("container_spec_cpu_shares", max(2, math.Floor(c.Request.CPU*1024)))
		s.set("container_spec_cpu_period", period)
		s.setIfAny("container_spec_cpu_quota", math.Round(c.Limit.CPU*period))
		s.set("container_spec_memory_limit_bytes", float64(c.Limit.Memory))
		s.add("container_oom_events_total", killed)
		return
	}
	for metric, size := range map[string]optimizer.Resources{"requests": c.Request, "limits": c.Limit} {
		s.setIfAny("kube_pod_container_resource_"+metric, size.CPU, "resource", "cpu", "unit", "core")
		s.setIfAny("kube_pod_container_resource_"+metric, float64(size.Memory), "resource", "memory", "unit", "byte")
	}
	if !c.LastOOMKill.IsZero() {
		s.add("kube_pod_container_status_restarts_total", killed)
		s.set("kube_pod_container_status_last_terminated_reason", 1, "reason", "OOMKilled")
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func braces(labels []string) string {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+"="+strconv.Quote(pair[1]))
	}
	return "{" + strings.Join(pairs, ",") + "}"
}
