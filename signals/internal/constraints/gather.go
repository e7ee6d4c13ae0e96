// Package constraints finds what the cluster and a pod's own spec allow. Gather does all the reading, and
// Apply turns what it has read into an Observation's rules.
package constraints

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/metricsapi"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

const (
	// timeout also ends the wait for an informer that lacks permission to list, which never syncs.
	timeout = 5 * time.Second
	// listAge is how long a summary of a list of objects is shared among policies.
	listAge = 5 * time.Second
	// podListAge is the same for the summary of every pod, which costs more.
	podListAge = 15 * time.Second
	// installAge is the same for what changes only with an upgrade or an installation.
	installAge = 5 * time.Minute
	// serverStaleAge is in effect for ever: a failed refresh must not make in-place resize seem to have gone.
	serverStaleAge = 365 * 24 * time.Hour
)

// Reader is safe for concurrent use.
type Reader struct {
	cache client.Reader
	// core reads, uncached, what is too numerous to watch or seldom needed.
	core       corev1client.CoreV1Interface
	usage      *metricsapi.UsageReader
	autoscaled *bool

	namespaces    *fetch.Shared[namespaceLimits]
	services      *fetch.Shared[[]labels.Selector]
	nodes         *fetch.Shared[*nodeList]
	scheduledPods *fetch.Shared[*scheduledPods]
	server        *fetch.Shared[server]
	autoscaler    *fetch.Shared[bool]
	scaleUps      *fetch.Shared[map[types.UID]time.Time]

	lastScheduled atomic.Pointer[scheduledPods]
}

// Cluster is what constrains one workload, as read at one instant.
type Cluster struct {
	// Failures say what could not be read, in a fixed order.
	Failures []error

	limits namespaceLimits
	// unsure says that the namespace's limits or the server's features could not be read.
	unsure    bool
	sticky    []labels.Selector
	nodes     *nodeList
	nodeUsage metricsapi.NodeUsage
	// scheduledPods is nil if the pods cannot be listed, which the workload's own reading reports.
	scheduledPods *scheduledPods
	server        server
	// autoscaled is known only for pods that need a node each.
	autoscaled bool
	// scaleUps says when a node autoscaler last began to add a node for a pod.
	scaleUps map[types.UID]time.Time
}

type namespaceLimits struct {
	ranges []corev1.LimitRange
	quotas []corev1.ResourceQuota
}

type server struct {
	resizes bool
	// lowersMemoryLimits is false for Kubernetes 1.33, which refuses to do so in place.
	lowersMemoryLimits bool
}

// NewReader makes no request.
func NewReader(cache client.Reader, api *rest.Config, usage *metricsapi.UsageReader, nodes settings.Nodes) (*Reader, error) {
	core, err := corev1client.NewForConfig(api)
	if err != nil {
		return nil, fmt.Errorf("make the API server's client: %w", err)
	}
	return &Reader{
		cache: cache, core: core, usage: usage, autoscaled: nodes.Autoscaled,
		namespaces:    fetch.NewShared[namespaceLimits](timeout, 0),
		services:      fetch.NewShared[[]labels.Selector](timeout, listAge),
		nodes:         fetch.NewShared[*nodeList](timeout, listAge),
		scheduledPods: fetch.NewShared[*scheduledPods](timeout, podListAge),
		server:        fetch.NewShared[server](timeout, installAge).ServeStale(serverStaleAge),
		autoscaler:    fetch.NewShared[bool](timeout, installAge),
		scaleUps:      fetch.NewShared[map[types.UID]time.Time](timeout, listAge),
	}, nil
}

// Gather reads concurrently, so that it waits for one timeout at most.
func (r *Reader) Gather(ctx context.Context, now time.Time, w *workload.Workload) *Cluster {
	c := &Cluster{autoscaled: r.autoscaled != nil && *r.autoscaled}
	var limitsErr, serverErr, nodesErr, servicesErr, autoscalerErr, scaleUpsErr error
	var running panics.Group
	r.services.Into(ctx, &running, now, w.Namespace, in(w.Namespace, r.readSticky), &c.sticky, &servicesErr)
	r.scheduledPods.Into(ctx, &running, now, "", r.readScheduledPods, &c.scheduledPods, new(error))
	r.server.Into(ctx, &running, now, "", r.readServer, &c.server, &serverErr)
	r.namespaces.Into(ctx, &running, now, w.Namespace, in(w.Namespace, r.readLimits), &c.limits, &limitsErr)
	if r.autoscaled == nil && len(placement.ExclusiveKeys(w)) > 0 {
		r.autoscaler.Into(ctx, &running, now, "", r.findAutoscaler, &c.autoscaled, &autoscalerErr)
	}
	if slices.ContainsFunc(w.Pods, workload.Unschedulable) {
		r.scaleUps.Into(ctx, &running, now, w.Namespace, in(w.Namespace, r.readScaleUps), &c.scaleUps, &scaleUpsErr)
	}
	c.nodes, nodesErr = r.nodes.Get(ctx, now, "", r.readNodes)
	if nodesErr != nil {
		c.nodes = newNodeList(nil)
	}
	if len(c.nodes.all) > 0 && len(w.Pods) > 0 {
		c.nodeUsage = r.usage.Nodes(ctx, now)
	}
	running.Wait()

	c.unsure = limitsErr != nil || serverErr != nil
	for _, read := range []struct {
		err                 error
		action, consequence string
	}{
		{limitsErr, "list and watch limitranges and resourcequotas", "pod sizes are not changed"},
		{serverErr, "get /api/v1 and /version", "pod sizes are not changed"},
		{nodesErr, "list and watch nodes and daemonsets", "replicas and sizes are not checked against the nodes"},
		{servicesErr, "list and watch services", "session affinity is not detected"},
		{autoscalerErr, "get the ConfigMap kube-system/cluster-autoscaler-status", "the nodes are assumed to be fixed"},
		{scaleUpsErr, "list events", "a node that is being added is not detected"},
	} {
		if read.err != nil {
			c.Failures = append(c.Failures, fetch.Errorf(v1alpha1.ReasonRulesUnreadable,
				"the controller fails to %s, so %s; check its RBAC and the API server", read.action, read.consequence))
		}
	}
	return c
}

func in[V any](namespace string, read func(context.Context, string) (V, error)) func(context.Context) (V, error) {
	return func(ctx context.Context) (V, error) { return read(ctx, namespace) }
}

func (r *Reader) readLimits(ctx context.Context, namespace string) (namespaceLimits, error) {
	var ranges corev1.LimitRangeList
	var quotas corev1.ResourceQuotaList
	options := []client.ListOption{client.InNamespace(namespace), client.UnsafeDisableDeepCopy}
	if err := errors.Join(r.cache.List(ctx, &ranges, options...), r.cache.List(ctx, &quotas, options...)); err != nil {
		return namespaceLimits{}, err
	}
	slices.SortFunc(ranges.Items, func(a, b corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	return namespaceLimits{ranges.Items, quotas.Items}, nil
}

// readSticky returns the selectors of the Services that pin a client to a pod.
func (r *Reader) readSticky(ctx context.Context, namespace string) ([]labels.Selector, error) {
	var services corev1.ServiceList
	err := r.cache.List(ctx, &services, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	var selectors []labels.Selector
	for i := range services.Items {
		if service := &services.Items[i]; placement.Sticky(service) {
			selectors = append(selectors, labels.SelectorFromSet(service.Spec.Selector))
		}
	}
	return selectors, err
}

// readServer goes by the REST client because the discovery client takes no context.
func (r *Reader) readServer(ctx context.Context) (server, error) {
	var resources metav1.APIResourceList
	var info apiversion.Info
	if err := errors.Join(getJSON(ctx, r.core, "/api/v1", &resources), getJSON(ctx, r.core, "/version", &info)); err != nil {
		return server{}, err
	}
	return server{
		resizes:            slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" }),
		lowersMemoryLimits: !olderThan(info.GitVersion, 34),
	}, nil
}

func getJSON[T any](ctx context.Context, core corev1client.CoreV1Interface, path string, into *T) error {
	body, err := core.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// olderThan says whether a Kubernetes version is known to be before 1.minor.
func olderThan(text string, minor uint) bool {
	parsed, err := version.ParseGeneric(text)
	return err == nil && parsed.Major() == 1 && parsed.Minor() < minor
}

// findAutoscaler looks for the status that Cluster Autoscaler publishes, also where a cloud runs it
// out of sight.
func (r *Reader) findAutoscaler(ctx context.Context) (bool, error) {
	_, err := r.core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, "cluster-autoscaler-status", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// readScaleUps finds the pods for which a node is on its way. For the first minute or two of a boot there
// is no Node object, only these events from Cluster Autoscaler and Karpenter.
func (r *Reader) readScaleUps(ctx context.Context, namespace string) (map[types.UID]time.Time, error) {
	const maxEvents = 2000
	scaleUps := map[types.UID]time.Time{}
	for _, reason := range []string{"TriggeredScaleUp", "Nominated"} {
		events, err := r.core.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Pod,reason=" + reason, Limit: maxEvents})
		if err != nil {
			return nil, err
		}
		for i := range events.Items {
			event := &events.Items[i]
			pod := event.InvolvedObject.UID
			scaleUps[pod] = slices.MaxFunc([]time.Time{scaleUps[pod], event.LastTimestamp.Time, event.EventTime.Time}, time.Time.Compare)
		}
	}
	return scaleUps, nil
}
