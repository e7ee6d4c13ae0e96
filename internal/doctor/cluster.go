package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/leader"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// watchFor is how long writes to workloads are watched. A hot loop writes several times a second.
const watchFor = 2 * time.Second

type clusterReader struct {
	client    client.WithWatch
	namespace string

	mu sync.Mutex
	*inventory
}

// FromCluster lists each kind once, in pages, and writes nothing. A kind that cannot be read becomes
// a gap in the Snapshot.
func FromCluster(ctx context.Context, api *rest.Config, options Options) (*Snapshot, error) {
	options.setDefaults()
	scheme := runtime.NewScheme()
	c, err := client.NewWithWatch(api, client.Options{Scheme: scheme})
	server, discoveryErr := discovery.NewDiscoveryClientForConfig(api)
	if err := errors.Join(err, discoveryErr, clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	var groups metav1.APIGroupList
	if err := server.RESTClient().Get().AbsPath("/apis").Do(ctx).Into(&groups); err != nil {
		return nil, fmt.Errorf("the cluster at %s does not answer, or refuses the credentials; check the kubeconfig, or give manifests with -f: %w", api.Host, err)
	}
	// versions has the preferred version of each group that the cluster serves.
	versions := map[string]string{corev1.GroupName: "v1"}
	for _, group := range groups.Groups {
		versions[group.Name] = group.PreferredVersion.Version
	}
	r := &clusterReader{client: c, namespace: options.Namespace, inventory: newInventory(options.Now)}
	if err := r.chooseNamespace(ctx, options.Fallback); err != nil {
		return nil, err
	}
	for _, group := range []string{autoscalers.ResourceMetrics, autoscalers.CustomMetrics, autoscalers.ExternalMetrics} {
		r.unserved[group] = versions[group] == ""
	}
	if r.unserved[autoscalers.ResourceMetrics] {
		r.addGap(sourceUsage, "The cluster does not serve "+autoscalers.ResourceMetrics+", so usage is unknown.")
	}

	var running sync.WaitGroup
	var read atomic.Int64
	kinds := slices.DeleteFunc(inputKinds(), func(k inputKind) bool { return versions[k.Group] == "" })
	for _, k := range kinds {
		if k.list == nil {
			k.list = objects.ListOf(k.WithVersion(versions[k.Group]))
		}
		running.Go(func() {
			r.read(ctx, k)
			options.Progress("Reading the cluster", int(read.Add(1)), len(kinds))
		})
	}
	running.Wait()
	r.readSettings(ctx)
	if versions[v1alpha1.GroupVersion.Group] != "" {
		r.readLeases(ctx)
	}
	r.readScalableOwners(ctx, server.RESTClient())
	if len(r.denied) > 0 {
		// The API server stores nothing for this question.
		var review authenticationv1.SelfSubjectReview
		if c.Create(ctx, &review) == nil {
			r.user = review.Status.UserInfo.Username
		}
	}
	return r.finish(ctx, options)
}

func (r *clusterReader) chooseNamespace(ctx context.Context, fallback string) error {
	if r.namespace == "" && fallback != "" && apierrors.IsForbidden(r.client.List(ctx, &appsv1.DeploymentList{}, client.Limit(1))) {
		r.namespace = fallback
		r.denied = append(r.denied, "deployments.apps")
		r.addGap(sourceWorkloads, fmt.Sprintf("You may not list all namespaces, so only %s was examined. Name another with -n.", fallback))
	}
	if r.namespace == "" {
		return nil
	}
	r.addGap(sourceAllNamespaces, "Nodes are judged only with the pods of all namespaces: use -A.")
	if apierrors.IsNotFound(r.client.Get(ctx, client.ObjectKey{Name: r.namespace}, &corev1.Namespace{})) {
		return fmt.Errorf("the cluster has no namespace %q; correct -n, or look everywhere with -A", r.namespace)
	}
	return nil
}

func (r *clusterReader) read(ctx context.Context, k inputKind) {
	namespace := r.namespace
	if k.clusterWide() {
		namespace = metav1.NamespaceAll
	}
	slim := workload.CacheOptions().DefaultTransform
	version, err := objects.List(ctx, r.client, k.list, namespace, func(obj client.Object) error {
		// The checks also run in the controller, so they need no more of these than its cache keeps.
		switch obj.(type) {
		case *corev1.Pod, *corev1.Node:
			if _, err := slim(obj); err != nil {
				return err
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		// The object's own schema has let it through, so only it is left out.
		if err := r.add(obj); err != nil {
			name := strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/")
			r.addGap(k.source, fmt.Sprintf("%s %s cannot be read: %s", obj.GetObjectKind().GroupVersionKind().Kind, name, sentence(err.Error())))
		}
		return nil
	})
	if err != nil {
		r.failed(k.source, k.resource(), err)
		return
	}
	switch k.list.(type) {
	case *appsv1.DeploymentList, *appsv1.StatefulSetList, *appsv1.DaemonSetList:
		if err := r.watchWrites(ctx, k.list, version); err != nil {
			r.failed(sourceWrites, k.resource(), err)
		}
	}
}

func (r *clusterReader) failed(of source, resource string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	verb := "list"
	if of == sourceWrites {
		verb = "watch"
	}
	switch {
	case apierrors.IsForbidden(err):
		r.denied = append(r.denied, resource)
		r.addGap(of, fmt.Sprintf("You may not %s %s.", verb, resource))
	case resource == "pods."+autoscalers.ResourceMetrics:
		r.unserved[autoscalers.ResourceMetrics] = true
		r.addGap(of, "The API "+autoscalers.ResourceMetrics+" is registered but does not answer, so usage is unknown.")
	case !apierrors.IsNotFound(err):
		r.addGap(of, fmt.Sprintf("The API server fails to %s %s: %s", verb, resource, sentence(err.Error())))
	}
}

// watchWrites counts the rewrites that follow a list.
func (r *clusterReader) watchWrites(ctx context.Context, kind client.ObjectList, version string) error {
	watcher, err := r.client.Watch(ctx, kind, &client.ListOptions{Namespace: r.namespace, Raw: &metav1.ListOptions{ResourceVersion: version}})
	if err != nil {
		return err
	}
	defer time.AfterFunc(watchFor, watcher.Stop).Stop()
	defer watcher.Stop()
	latest := map[objectKey]*workload.Workload{}
	for event := range watcher.ResultChan() {
		obj, _ := event.Object.(client.Object)
		after := workload.FromBuiltin(obj)
		if after == nil {
			continue
		}
		key := keyOf(&after.Object)
		r.mu.Lock()
		if w := r.byKey[key]; w != nil {
			w.rewrites.note(cmp.Or(latest[key], w.Workload), after)
			w.rewrites.within, latest[key] = watchFor, after
		}
		r.mu.Unlock()
	}
	return nil
}

// readSettings asks for two ConfigMaps by name, since a list of them all would be large.
func (r *clusterReader) readSettings(ctx context.Context) {
	get := func(of source, namespace, name string) {
		settings := &corev1.ConfigMap{}
		err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, settings)
		if err == nil {
			err = r.add(settings)
		}
		if client.IgnoreNotFound(err) != nil {
			r.addGap(of, fmt.Sprintf("The ConfigMap %s/%s cannot be read: %s", namespace, name, sentence(err.Error())))
		}
	}
	get(sourceNodeAutoscaler, metav1.NamespaceSystem, nodeAutoscalerConfigMap)
	if i := slices.IndexFunc(r.engines, func(e *engine) bool { return e.GVK.GroupKind() == applicationKind }); i >= 0 {
		get(sourceEngines, r.engines[i].Namespace, argoConfigMap)
	}
}

// readScalableOwners asks once for each API that has an owner of a workload. Where that fails, the
// fix says that it does not know.
func (r *clusterReader) readScalableOwners(ctx context.Context, server rest.Interface) {
	asked := map[string]bool{}
	for _, w := range r.byKey {
		for _, owner := range w.OwnerReferences {
			api, err := schema.ParseGroupVersion(owner.APIVersion)
			if asked[owner.APIVersion] || err != nil || api.Group == "" {
				continue
			}
			asked[owner.APIVersion] = true
			var served metav1.APIResourceList
			_ = server.Get().AbsPath("/apis", api.Group, api.Version).Do(ctx).Into(&served)
			for _, resource := range served.APIResources {
				if !strings.Contains(resource.Name, "/") {
					r.scalable[api.WithKind(resource.Kind).GroupKind()] = slices.ContainsFunc(served.APIResources,
						func(sub metav1.APIResource) bool { return sub.Name == resource.Name+"/scale" })
				}
			}
		}
	}
}

// readLeases leaves no gap if it fails: few users may list Leases, and a controller need not have one.
func (r *clusterReader) readLeases(ctx context.Context) {
	var leases coordinationv1.LeaseList
	if r.client.List(ctx, &leases, client.HasLabels{leader.ScopeLabel}) != nil {
		return
	}
	r.renewed = map[string]time.Time{}
	for i := range leases.Items {
		if l := &leases.Items[i]; l.Spec.RenewTime != nil && l.Spec.RenewTime.After(r.renewed[l.Name]) {
			r.renewed[l.Name] = l.Spec.RenewTime.Time
		}
	}
}
