package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
	"github.com/trimtab-autoscaler/trimtab/signals/pricing"
)

// DefaultWindow is long enough to hold the start of an incident that someone has just noticed.
const DefaultWindow = 30 * time.Minute

// Options say what to gather. The zero value is ready to use.
type Options struct {
	// Namespace is empty for all of them.
	Namespace string
	// Fallback is the namespace to look at if the user may not list all of them.
	Fallback string
	Config   *settings.Config
	Now      time.Time
	// Window is how far back Prometheus is read.
	Window time.Duration
	// LatencyMetrics name histograms of request latency in seconds, to try before the usual ones.
	LatencyMetrics []string
	// BadFiles say which files among the manifests could not be read.
	BadFiles []error
	// KubectlFlags go into each command of a fix.
	KubectlFlags []string
	// Progress may be nil. It is called from several goroutines, with a total of zero where that is unknown.
	Progress func(task string, done, total int)
}

func (o *Options) setDefaults() {
	o.Window = cmp.Or(o.Window, DefaultWindow)
	if o.Config == nil {
		o.Config = settings.Default()
	}
	if o.Progress == nil {
		o.Progress = func(string, int, int) {}
	}
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
}

// finish links the objects, and adds what the configuration gives: prices and Prometheus's metrics.
func (in *inventory) finish(ctx context.Context, options Options) (_ *Snapshot, err error) {
	if autoscaled := options.Config.Nodes.Autoscaled; autoscaled != nil {
		in.nodesAutoscaled = *autoscaled
		delete(in.gaps, sourceNodeAutoscaler)
	}
	in.kubectlFlags, in.oneNamespace = options.KubectlFlags, options.Namespace != ""
	slices.SortFunc(in.nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	in.link()
	priced := make([]corev1.Node, len(in.nodes))
	for i, node := range in.nodes {
		priced[i] = *node
	}
	in.prices, err = pricing.Read(ctx, options.Config, options.Now, priced)
	if err != nil {
		return nil, err
	}
	if err := in.readPrometheus(ctx, options); err != nil {
		return nil, err
	}
	return in.Snapshot, ctx.Err()
}

var (
	rolloutKind     = schema.GroupKind{Group: "argoproj.io", Kind: "Rollout"}
	podMetricsKind  = schema.GroupKind{Group: autoscalers.ResourceMetrics, Kind: "PodMetrics"}
	nodeMetricsKind = schema.GroupKind{Group: autoscalers.ResourceMetrics, Kind: "NodeMetrics"}
	nodePoolKind    = schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}
	crdKind         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// inputKind is a kind that checks read, from a cluster or from files.
type inputKind struct {
	schema.GroupKind
	plural string
	source source
	// object and list are empty values of its Go types. Without them it is read as Unstructured.
	object client.Object
	list   client.ObjectList
}

func inputKinds() []inputKind {
	kind := schema.ParseGroupKind
	all := []inputKind{
		{kind("Deployment.apps"), "deployments", sourceWorkloads, &appsv1.Deployment{}, &appsv1.DeploymentList{}},
		{kind("StatefulSet.apps"), "statefulsets", sourceWorkloads, &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
		{kind("DaemonSet.apps"), "daemonsets", sourceWorkloads, &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}},
		{kind("CronJob.batch"), "cronjobs", sourceWorkloads, &batchv1.CronJob{}, &batchv1.CronJobList{}},
		{kind("Pod"), "pods", sourcePods, &corev1.Pod{}, &corev1.PodList{}},
		{kind("Node"), "nodes", sourceNodes, &corev1.Node{}, &corev1.NodeList{}},
		{kind("Service"), "services", sourceServices, &corev1.Service{}, &corev1.ServiceList{}},
		{kind("ResourceQuota"), "resourcequotas", sourceQuotas, &corev1.ResourceQuota{}, &corev1.ResourceQuotaList{}},
		{kind("LimitRange"), "limitranges", sourceLimitRanges, &corev1.LimitRange{}, &corev1.LimitRangeList{}},
		{autoscalers.Policy.GVK().GroupKind(), "scalingpolicies", sourceAutoscalers, &v1alpha1.ScalingPolicy{}, &v1alpha1.ScalingPolicyList{}},
		{scalingJobKind, "scalingjobs", sourceAutoscalers, nil, nil},
		{scaledJobKind, "scaledjobs", sourceAutoscalers, nil, nil},
		{rolloutKind, "rollouts", sourceWorkloads, nil, nil},
		{workload.CanaryKind, "canaries", sourceAutoscalers, nil, nil},
		{applicationKind, "applications", sourceEngines, nil, nil},
		{kustomizationKind, "kustomizations", sourceEngines, nil, nil},
		{helmReleaseKind, "helmreleases", sourceEngines, nil, nil},
		{nodePoolKind, "nodepools", sourceNodeAutoscaler, nil, nil},
		{podMetricsKind, "pods", sourceUsage, nil, nil},
		{nodeMetricsKind, "nodes", sourceUsage, nil, nil},
	}
	for _, k := range autoscalers.Others {
		all = append(all, inputKind{k.GVK().GroupKind(), k.Resource().Resource, sourceAutoscalers, nil, nil})
	}
	return all
}

// resource is the kind's name in RBAC.
func (k inputKind) resource() string {
	return schema.GroupResource{Group: k.Group, Resource: k.plural}.String()
}

// clusterWide says that the kind is read in all namespaces, whichever is examined.
func (k inputKind) clusterWide() bool {
	return k.plural == "nodes" || k.source == sourceEngines || k.source == sourceNodeAutoscaler
}

const (
	argoConfigMap = "argocd-cm"
	// nodeAutoscalerConfigMap is published by Cluster Autoscaler, also where a cloud runs it out of sight.
	nodeAutoscalerConfigMap = "cluster-autoscaler-status"
)

// inventory collects objects, from files or from a cluster, until link makes a Snapshot of them.
type inventory struct {
	*Snapshot
	byKey   map[objectKey]*target
	scalers []*autoscaler
	// jobTargets are the ScalingJobs and ScaledJobs.
	jobTargets []*target
	// These are by namespace.
	services    map[string][]*corev1.Service
	quotas      map[string][]*corev1.ResourceQuota
	limitRanges map[string][]corev1.LimitRange
	// templateFrom names the Deployment from which an Argo Rollout takes its template.
	templateFrom  map[*target]string
	canaryTargets map[objectKey]bool
}

func newInventory(now time.Time) *inventory {
	return &inventory{
		Snapshot: &Snapshot{
			now: now, podUse: map[podKey]containerUse{}, nodeUse: map[string]optimizer.Resources{}, scalable: map[schema.GroupKind]bool{},
			unserved: map[string]bool{}, gaps: map[source]sets.Set[string]{}, locations: map[objectKey]string{},
		},
		byKey: map[objectKey]*target{}, services: map[string][]*corev1.Service{}, quotas: map[string][]*corev1.ResourceQuota{},
		limitRanges: map[string][]corev1.LimitRange{}, templateFrom: map[*target]string{}, canaryTargets: map[objectKey]bool{},
	}
}

// add takes a built-in kind or a policy in its Go type, and any other as Unstructured.
func (in *inventory) add(obj client.Object) error {
	namespace := obj.GetNamespace()
	switch obj := obj.(type) {
	case *corev1.Pod:
		in.pods = append(in.pods, obj)
	case *corev1.Node:
		in.nodes = append(in.nodes, obj)
	case *corev1.Service:
		if placement.Sticky(obj) {
			in.services[namespace] = append(in.services[namespace], obj)
		}
	case *corev1.ResourceQuota:
		in.quotas[namespace] = append(in.quotas[namespace], obj)
	case *corev1.LimitRange:
		in.limitRanges[namespace] = append(in.limitRanges[namespace], withDefaults(*obj))
	case *corev1.ConfigMap:
		if obj.Name == argoConfigMap {
			in.argoIgnores = obj.Data
		}
		in.nodesAutoscaled = in.nodesAutoscaled || obj.Name == nodeAutoscalerConfigMap
	case *v1alpha1.ScalingPolicy:
		in.scalers = append(in.scalers, &autoscaler{Autoscaler: autoscalers.FromPolicy(obj)})
	case *unstructured.Unstructured:
		return in.addCustom(obj)
	default:
		in.addWorkload(obj, workload.FromBuiltin(obj))
	}
	return nil
}

func (in *inventory) addWorkload(obj client.Object, view *workload.Workload) *target {
	w := &target{Workload: view}
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		w.omitsReplicas, w.rolling = obj.Spec.Replicas == nil, obj.Spec.Strategy.RollingUpdate
		for _, c := range obj.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				w.createFailure = c.Message
			}
		}
	case *appsv1.StatefulSet:
		w.omitsReplicas = obj.Spec.Replicas == nil
	}
	in.byKey[keyOf(&w.Object)] = w
	return w
}

func (in *inventory) addCustom(obj *unstructured.Unstructured) error {
	switch kind := obj.GroupVersionKind().GroupKind(); kind {
	case scalingJobKind:
		return in.addScalingJob(obj)
	case scaledJobKind:
		return in.addScaledJob(obj)
	case rolloutKind:
		return in.addRollout(obj)
	case applicationKind, kustomizationKind, helmReleaseKind:
		e, err := readEngine(obj)
		if err == nil {
			in.engines = append(in.engines, e)
		}
		return err
	case podMetricsKind:
		var metrics metricsv1beta1.PodMetrics
		err, use := objects.Decode(obj, &metrics), containerUse{}
		for _, c := range metrics.Containers {
			use[c.Name] = workload.Amount(c.Usage)
		}
		in.podUse[podKey{metrics.Namespace, metrics.Name}] = use
		return err
	case nodeMetricsKind:
		var metrics metricsv1beta1.NodeMetrics
		err := objects.Decode(obj, &metrics)
		in.nodeUse[metrics.Name] = workload.Amount(metrics.Usage)
		return err
	case workload.CanaryKind:
		var ref v1alpha1.TargetRef
		err := objects.Decode(obj, &ref, "spec", "targetRef")
		in.canaryTargets[keyFor(obj.GetNamespace(), ref.Kind, ref.Name)] = true
		return err
	case nodePoolKind:
		in.nodesAutoscaled = true
		return nil
	case crdKind:
		var crd apiextensionsv1.CustomResourceDefinition
		err := objects.Decode(obj, &crd)
		defined := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
		for _, version := range crd.Spec.Versions {
			in.scalable[defined] = in.scalable[defined] || version.Subresources != nil && version.Subresources.Scale != nil
		}
		return err
	}
	a, err := autoscalers.Read(obj)
	if a.Kind != "" && err == nil {
		in.scalers = append(in.scalers, &autoscaler{Autoscaler: a})
	}
	return err
}

// addRollout reads an Argo Rollout as the Deployment that it is modelled on.
func (in *inventory) addRollout(obj *unstructured.Unstructured) error {
	spec := obj.DeepCopy()
	delete(spec.Object, "status")
	var deployment appsv1.Deployment
	if err := objects.Decode(spec, &deployment); err != nil {
		return err
	}
	view := workload.FromBuiltin(&deployment)
	view.GVK, view.Fields.Mergeable = obj.GroupVersionKind(), false
	w := in.addWorkload(&deployment, view)
	if name, _, _ := unstructured.NestedString(obj.Object, "spec", "workloadRef", "name"); name != "" {
		in.templateFrom[w] = name
	}
	return nil
}

// withDefaults completes a LimitRange from a manifest, as the API server would.
func withDefaults(limits corev1.LimitRange) corev1.LimitRange {
	for i := range limits.Spec.Limits {
		item := &limits.Spec.Limits[i]
		item.Default = objects.Overlay(item.Max, item.Default)
		item.DefaultRequest = objects.Overlay(objects.Overlay(item.Min, item.Default), item.DefaultRequest)
	}
	return limits
}
