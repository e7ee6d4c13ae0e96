package scanbench

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/series"
)

// app is a Deployment with what a team keeps beside it in Git.
type app struct {
	recorded
	// manifests begin with the Deployment.
	manifests []*unstructured.Unstructured
	// converted says that migrate prints a policy for it.
	converted bool
}

const (
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME, labels: {app: NAME, team: SPACE}, annotations: {%s}},
spec: {replicas: %d, selector: {matchLabels: {app: NAME}}, template: {metadata: {labels: {app: NAME, team: SPACE}}, spec: {affinity: {%s}, containers: [%s]}}}}`
	container = `{name: %s, image: "registry.example.com/SPACE/NAME:%d", ports: [{containerPort: 8080}], env: [%s],
readinessProbe: {httpGet: {path: /ready, port: 8080}}, resources: {requests: {cpu: %dm, memory: 1Gi}, limits: {memory: 1Gi}}},`
	antiAffinity = `podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: NAME}}, topologyKey: kubernetes.io/hostname}]}`
	target       = `{apiVersion: apps/v1, kind: Deployment, name: NAME}`
	redis        = `triggers: [{type: redis, metadata: {address: "redis.SPACE.svc:6379", listName: NAME, listLength: "5"}}]`

	service = `{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {clusterIP: None, selector: {app: NAME}, ports: [{port: 8080}]}}`
	hpa     = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: NAME}, spec: {scaleTargetRef: ` + target + `, minReplicas: 2, maxReplicas: %d,
metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: %d}}}]}}`
	scaledObject = `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: NAME}, spec: {scaleTargetRef: {name: NAME}, minReplicaCount: 2, ` + redis + `}}`
	scaledJob    = `{apiVersion: keda.sh/v1alpha1, kind: ScaledJob, metadata: {name: NAME-jobs}, spec: {jobTargetRef: {template: {spec: {containers: [%s]}}}, ` + redis + `}}`
	vpa          = `{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: NAME}, spec: {targetRef: ` + target + `}}`
	application  = `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: NAME},
spec: {source: {path: apps/SPACE/NAME}, destination: {namespace: SPACE}, syncPolicy: {automated: {selfHeal: true}}}}`
)

// newApps makes namespaces of very uneven size: the largest has about a fifth of all the workloads.
func newApps(b *testing.B, end time.Time) []app {
	b.Helper()
	rng, histories, apps := rand.New(rand.NewPCG(*seed, 0)), newHistories(end), make([]app, *workloads)
	namespaces := rand.NewZipf(rng, 1.1, 1, uint64(*workloads/10))
	for i := range apps {
		a := &apps[i]
		a.recorded = recorded{series.Workload{Namespace: fmt.Sprint("team-", namespaces.Uint64()), Name: fmt.Sprintf("app%d-api", i)}, histories[rng.IntN(kinds)]}
		for _, text := range a.declare(rng) {
			a.manifests = append(a.manifests, cluster.ParseYAML(b, a.Namespace, strings.NewReplacer("NAME", a.Name, "SPACE", a.Namespace).Replace(text)))
		}
	}
	return apps
}

func (a *app) declare(rng *rand.Rand) []string {
	sometimes := func(percent int, text string) string {
		if rng.IntN(100) < percent {
			return text
		}
		return ""
	}
	var containers strings.Builder
	for _, name := range a.containers {
		var env strings.Builder
		for i := range rng.IntN(25) {
			fmt.Fprintf(&env, "{name: SETTING_%d, value: value-%x},", i, rng.Uint64())
		}
		fmt.Fprintf(&containers, container, name, rng.IntN(1000), &env, 100*(2+rng.IntN(9)))
	}
	mark := sometimes(50, `argocd.argoproj.io/tracking-id: "NAME:apps/Deployment:SPACE/NAME"`)
	texts := []string{fmt.Sprintf(deployment, mark, len(a.livePods), sometimes(15, antiAffinity), &containers), service}
	scaler := sometimes(20, vpa)
	if a.autoscaled {
		scaler = fmt.Sprintf(hpa, maxPods+rng.IntN(30), 50+rng.IntN(35))
		if rng.IntN(4) == 0 {
			scaler = scaledObject
		}
	}
	a.converted = scaler != ""
	for _, text := range []string{scaler, sometimes(80, application), sometimes(5, fmt.Sprintf(scaledJob, &containers))} {
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// writeManifests gives each app a folder, with a file for each object.
func writeManifests(b *testing.B, apps []app) (root string) {
	b.Helper()
	root = b.TempDir()
	for _, a := range apps {
		folder := filepath.Join(root, "apps", a.Namespace, a.Name)
		must(b, os.MkdirAll(folder, 0o700))
		for _, obj := range a.manifests {
			text, err := yaml.Marshal(obj)
			must(b, errors.Join(err, os.WriteFile(filepath.Join(folder, strings.ToLower(obj.GetKind())+".yaml"), text, 0o600)))
		}
	}
	return root
}

// forEach calls a function for several apps at a time.
func forEach(b *testing.B, apps []app, each func(i int, a *app) error) {
	b.Helper()
	var running errgroup.Group
	running.SetLimit(8)
	for i := range apps {
		running.Go(func() error { return each(i, &apps[i]) })
	}
	must(b, running.Wait())
}

// deploy creates the apps with their ReplicaSets and pods, and a node for every ten.
func deploy(b *testing.B, env *cluster.Cluster, apps []app) {
	b.Helper()
	ctx, nodes, made := b.Context(), (len(apps)+9)/10, map[string]bool{}
	for _, a := range apps {
		if !made[a.Namespace] {
			must(b, env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.Namespace}}))
		}
		made[a.Namespace] = true
	}
	for i := range nodes {
		env.CreateYAML(b, "", fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: node-%d, labels: {kubernetes.io/hostname: node-%[1]d}},
status: {capacity: %s, allocatable: %[2]s, conditions: [{type: Ready, status: 'True'}]}}`, i, "{cpu: 32, memory: 128Gi, pods: 110}"))
	}
	forEach(b, apps, func(i int, a *app) (err error) {
		create := func(obj *unstructured.Unstructured) []metav1.OwnerReference {
			err = errors.Join(err, env.Client.Create(ctx, obj))
			return []metav1.OwnerReference{*metav1.NewControllerRef(obj, obj.GroupVersionKind())}
		}
		replicaSet := a.manifests[0].DeepCopy()
		template, _, _ := unstructured.NestedMap(replicaSet.Object, "spec", "template")
		replicaSet.SetKind("ReplicaSet")
		replicaSet.SetName(a.Name + "-7d9f8b6c5d")
		replicaSet.SetOwnerReferences(create(a.manifests[0]))
		owners := create(replicaSet)
		for _, number := range a.livePods {
			pod := (&unstructured.Unstructured{Object: template}).DeepCopy()
			pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
			pod.SetNamespace(a.Namespace)
			pod.SetName(a.PodName(number))
			pod.SetOwnerReferences(owners)
			err = errors.Join(err, unstructured.SetNestedField(pod.Object, fmt.Sprint("node-", (i+number)%nodes), "spec", "nodeName"))
			create(pod)
		}
		for _, obj := range a.manifests[1:] {
			create(obj)
		}
		a.manifests = nil
		return err
	})
}
