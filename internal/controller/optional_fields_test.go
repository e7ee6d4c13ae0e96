package controller

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// optionalFields sets each optional field of the spec, and then clears that field alone.
var optionalFields = map[string]struct{ set, clear string }{
	"targetRef.apiVersion": {"targetRef: {apiVersion: apps/v1}", "targetRef: {apiVersion: null}"},
	"targetRef.kind":       {"targetRef: {kind: Deployment}", "targetRef: {kind: null}"},
	"mode":                 {"mode: Apply", "mode: null"},
	"replicas":             {"replicas: {min: 3, max: 9}", "replicas: null"},
	"replicas.min":         {"replicas: {min: 3, max: 9}", "replicas: {min: null}"},
	"resize":               {"resize: Never", "resize: null"},

	"containers":            {"containers: [{name: app, cpu: {min: 200m}}]", "containers: null"},
	"containers.cpu":        {"containers: [{name: app, cpu: {min: 200m}}]", "containers: [{name: app}]"},
	"containers.cpu.min":    {"containers: [{name: app, cpu: {min: 200m}}]", "containers: [{name: app, cpu: {}}]"},
	"containers.cpu.max":    {"containers: [{name: app, cpu: {max: 50m}}]", "containers: [{name: app, cpu: {}}]"},
	"containers.memory":     {"containers: [{name: app, memory: {min: 96Mi}}]", "containers: [{name: app}]"},
	"containers.memory.min": {"containers: [{name: app, memory: {min: 96Mi}}]", "containers: [{name: app, memory: {}}]"},
	"containers.memory.max": {"containers: [{name: app, memory: {max: 48Mi}}]", "containers: [{name: app, memory: {}}]"},

	"slo":                    {"slo: {queueDelay: 1m}", "slo: null"},
	"slo.queueDelay":         {"slo: {queueDelay: 1m}", "slo: {queueDelay: null}"},
	"slo.compliance":         {"slo: {queueDelay: 1m, compliance: 95%}", "slo: {compliance: null}"},
	"slo.latency":            {latencySLO, "slo: {latency: null}"},
	"slo.latency.percentile": {latencySLO, "slo: {latency: {percentile: null}}"},

	"signals":                               {allSignals, "signals: null"},
	"signals.prometheus":                    {allSignals, "signals: {prometheus: null}"},
	"signals.prometheus.server":             {allSignals, "signals: {prometheus: {server: null}}"},
	"signals.prometheus.requestRate":        {allSignals, "signals: {prometheus: {requestRate: null}}"},
	"signals.prometheus.latency":            {allSignals, "signals: {prometheus: {latency: null}}"},
	"signals.prometheus.queues":             {allSignals, "signals: {prometheus: {queues: null}}"},
	"signals.prometheus.queues.arrivalRate": {allSignals, "signals: {prometheus: {queues: [{name: q, backlog: b, inFlight: f}]}}"},
	"signals.prometheus.queues.inFlight":    {allSignals, "signals: {prometheus: {queues: [{name: q, backlog: b, arrivalRate: a}]}}"},

	"pause":           {"pause: {replicas: 3}", "pause: null"},
	"pause.replicas":  {"pause: {replicas: 3}", "pause: {replicas: null}"},
	"pause.direction": {"pause: {direction: Up}", "pause: {direction: null}"},
}

const (
	latencySLO = "slo: {latency: {percentile: 99, target: 1s}}, signals: {prometheus: {latency: l}}"
	allSignals = "signals: {prometheus: {server: main, requestRate: r, latency: l, queues: [{name: q, backlog: b, arrivalRate: a, inFlight: f}]}}"
)

func TestEveryOptionalFieldIsCovered(t *testing.T) {
	t.Parallel()
	got, want := slices.Sorted(maps.Keys(optionalFields)), optionalPaths("", reflect.TypeFor[v1alpha1.ScalingPolicySpec]())
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("optionalFields covers\n%q\nbut the spec has\n%q", got, want)
	}
}

func optionalPaths(prefix string, t reflect.Type) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.PkgPath() != reflect.TypeFor[v1alpha1.ScalingPolicy]().PkgPath() {
		return nil
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if strings.Contains(options, "omit") {
			paths = append(paths, prefix+name)
		}
		paths = append(paths, optionalPaths(prefix+name+".", field.Type)...)
	}
	return paths
}

func TestClearingAnOptionalFieldEndsInSilence(t *testing.T) {
	s := newScene(t)
	s.options.Interval *= 2
	name := func(path string) string { return strings.ToLower(strings.ReplaceAll(path, ".", "-")) }
	for path := range optionalFields {
		s.patch(s.create(strings.Replace(another(name(path)), "replicas: 2", "replicas: 1", 1)), "metadata: {annotations: {team: shop}}")
		s.createPolicy(name(path), "")
	}
	s.start()
	for _, clearing := range []bool{false, true} {
		for path, field := range optionalFields {
			fields := field.set
			if clearing {
				fields = field.clear
			}
			s.patch(s.policy(name(path)), "{spec: {"+fields+"}}")
		}
		for path := range optionalFields {
			s.settle(name(path))
		}
	}
	s.quietFor(3 * int64(len(optionalFields)))
	for path := range optionalFields {
		s.must(expect("someone else's annotation on "+name(path), s.deployment(name(path)).Annotations["team"], "shop"))
	}
	s.expectNoMarks("mode")
	s.expectNoMarks("replicas")
}
