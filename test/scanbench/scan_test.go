package scanbench

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/internal/scan"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

func BenchmarkScan(b *testing.B) {
	env, end := startCluster(b), time.Now().Truncate(time.Minute)
	histories, all := newHistories(end), make([]recorded, *workloads)
	for i := range all {
		all[i] = recorded{nameOf(i), histories[i%kinds]}
	}
	b.Logf("%d workloads, %d pods", *workloads, createObjects(b, env, histories))
	prometheus := startPrometheus(b, all, end)
	stdout := measure(b, "scan", "-A", "-o", "json", "--kubeconfig", env.Kubeconfig, "--prometheus", prometheus.URL)
	prometheus.Kill()
	b.ReportMetric(prometheus.CPUTime().Seconds()/float64(b.N), "prometheus-CPU-s")

	var report scan.Report
	must(b, json.Unmarshal([]byte(stdout), &report))
	if len(report.Workloads) != *workloads || slices.ContainsFunc(report.Workloads, func(w scan.Workload) bool { return w.Evidence.Hours < 0.9*length.Hours() }) {
		b.Errorf("not every workload has its whole history: %v", report.Warnings)
	}
	b.Logf("%+v", report.Total)
}

// createObjects gives each namespace two nodes, and returns the number of pods.
func createObjects(b *testing.B, env *cluster.Cluster, histories []*history) (pods int) {
	b.Helper()
	create := func(format string, args ...any) (uid string, _ error) {
		var obj unstructured.Unstructured
		err := errors.Join(yaml.Unmarshal(fmt.Appendf(nil, format, args...), &obj), env.Client.Create(b.Context(), &obj))
		return string(obj.GetUID()), err
	}
	const (
		room     = "{cpu: 32, memory: 128Gi, pods: 110}"
		workload = "{apiVersion: apps/v1, kind: %s, metadata: {namespace: %s, name: %s, ownerReferences: [%s]}, " +
			"spec: {replicas: %d, selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[6]s}}, spec: {containers: [%s]}}}}"
		owner = "{apiVersion: apps/v1, kind: %s, name: %s, uid: %s, controller: true}"
	)
	var running errgroup.Group
	running.SetLimit(8)
	for i := range *workloads {
		w, h := nameOf(i), histories[i%kinds]
		if i%perNamespace == 0 {
			_, err := create("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", w.Namespace)
			must(b, err)
		}
		node := fmt.Sprint("node-", i/(perNamespace/2))
		if i%(perNamespace/2) == 0 {
			_, err := create("{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {capacity: %s, allocatable: %[2]s, conditions: [{type: Ready, status: 'True'}]}}", node, room)
			must(b, err)
		}
		containers := "{name: " + strings.Join(h.containers, ", %[1]s}, {name: ") + ", %[1]s}"
		containers = fmt.Sprintf(containers, "image: app, resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1Gi}}")
		pods += len(h.livePods)
		running.Go(func() error {
			replicaSet := w.Name + "-7d9f8b6c5d"
			uid, err := create(workload, "Deployment", w.Namespace, w.Name, "", len(h.livePods), w.Name, containers)
			uid, setErr := create(workload, "ReplicaSet", w.Namespace, replicaSet, fmt.Sprintf(owner, "Deployment", w.Name, uid), len(h.livePods), w.Name, containers)
			errs := []error{err, setErr}
			for _, pod := range h.livePods {
				_, err := create("{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: {app: %s}, ownerReferences: [%s]}, spec: {nodeName: %s, containers: [%s]}}",
					w.Namespace, w.PodName(pod), w.Name, fmt.Sprintf(owner, "ReplicaSet", replicaSet, uid), node, containers)
				errs = append(errs, err)
			}
			if h.autoscaled {
				_, err := create("{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {namespace: %s, name: %s}, spec: {minReplicas: %d, maxReplicas: %d, "+
					"targetCPUUtilizationPercentage: 70, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[2]s}}}", w.Namespace, w.Name, minPods, maxPods)
				errs = append(errs, err)
			}
			return errors.Join(errs...)
		})
	}
	must(b, running.Wait())
	return pods
}
