// Package controller runs the loop. For each policy it calls the signals, the optimizer, the actuator and
// gitops in turn (pass.go), and decides nothing itself.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/permissions"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/writequeue"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/cached"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/policydecode"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/process/version"
)

// +kubebuilder:rbac:groups=autoscaling.trimtab.dev,resources=scalingpolicies,verbs=list;watch

const (
	// However many writes and sources hang, some workers are left to evaluate.
	workers = writequeue.MaxWriters + maxWaiting + 16
	// passTimeout frees a worker from an API server that does not answer.
	passTimeout = 30 * time.Second
)

// Run scales the cluster's workloads until ctx ends, and then saves what it has learned.
func Run(ctx context.Context, api *rest.Config, options Options) error {
	options.setDefaults()
	if err := options.Validate(); err != nil {
		return err
	}
	checker, err := newChecker(api, &options)
	if err != nil {
		return err
	}
	plain := api
	api = options.metrics.CountWrites(api)
	if err := reach(ctx, api); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("the cluster at %s does not answer, or refuses the credentials; check the kubeconfig: %w", api.Host, err)
	}
	if err := options.ClusterPolicy.Check(ctx, plain); err != nil {
		return err
	}
	lease, err := newLease(api, &options)
	if err != nil {
		return err
	}
	options.Namespaces, err = checker.NamespacesToServe(ctx)
	if err != nil {
		return err
	}
	api = rest.CopyConfig(api)
	api.Wrap(policydecode.Tolerate)
	api.Wrap(lease.Fence)
	var r *reconciler
	gate := writequeue.NewGate(options.WritesPerSecond, func(policy client.ObjectKey) { r.wake(policy) })
	api.Wrap(gate.Wrap)
	mgr, err := newManager(api, plain, options)
	if err != nil {
		return explainListen(fmt.Errorf("set up the controller for the cluster at %s: %w", api.Host, err))
	}
	lifetime, stopLoop := context.WithCancel(context.WithoutCancel(ctx))
	defer stopLoop()
	r, err = newReconciler(lifetime, mgr, gate, checker, options)
	if meta.IsNoMatchError(err) {
		return errors.New("the ScalingPolicy CRD is not installed; install it with: kubectl apply --server-side -f config/crd/bases")
	}
	if err != nil {
		return err
	}
	if r.ring != nil {
		defer r.ring.Close()
	}
	if err := errors.Join(r.addWebhook(mgr, plain), r.addScalingJobs(mgr, plain)); err != nil {
		return err
	}
	r.lease, r.keeper = lease, r.newKeeper(mgr, checker)
	r.metrics.LeadWhile(func() bool { return r.currentTerm() != nil && lease.Held() })
	options.Logger.Info("Starting", "version", version.String(), "cluster", api.Host, "interval", options.Interval)
	return explainListen(r.runUntil(ctx, mgr, stopLoop))
}

func explainListen(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "listen" {
		return fmt.Errorf("%w; give --metrics-address, --health-address, --webhook-address and --profile-address each a free HOST:PORT", err)
	}
	return err
}

func newChecker(api *rest.Config, options *Options) (*permissions.Checker, error) {
	scope := permissions.Options{Namespace: options.Namespace, Namespaces: options.Namespaces, Logger: options.Logger}
	if options.LeaderElect {
		scope.Lease = shard.Name(options.Shard).Lease()
	}
	return permissions.NewChecker(api, scope)
}

// reach makes the first request, because the manager's own neither times out nor can be interrupted.
func reach(ctx context.Context, api *rest.Config) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	server, err := discovery.NewDiscoveryClientForConfig(api)
	if err != nil {
		return err
	}
	return server.RESTClient().Get().AbsPath("/api").Do(ctx).Error()
}

func newManager(api, plain *rest.Config, options Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	caches := workload.CacheOptions()
	caches.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {
		Namespaces: map[string]cache.Config{options.Namespace: {FieldSelector: fields.OneTermEqualSelector("metadata.name", actuator.StopSwitchName)}},
	}}
	if len(options.Namespaces) > 0 {
		caches.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range options.Namespaces {
			caches.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	if options.served != nil {
		options.served.Confine(&caches)
	}
	var reviews *rest.Config
	if options.authenticatesMetrics() {
		reviews = plain
	}
	return manager.New(api, manager.Options{
		Scheme: scheme,
		Cache:  caches,
		MapperProvider: func(api *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
			mapper, err := apiutil.NewDynamicRESTMapper(api, httpClient)
			return cached.Mapper(mapper, scheme), err
		},
		// Checkpoints are large, and each is read once.
		Client: client.Options{FieldOwner: workload.FieldManager, Cache: &client.CacheOptions{DisableFor: []client.Object{&v1alpha1.ScalingCheckpoint{}}}},
		// The library's account of its own start and stop is of no use to an operator. Its errors still show.
		Logger:                 options.Logger.V(1),
		Metrics:                options.metrics.ServerOptions(options.MetricsAddress, reviews),
		HealthProbeBindAddress: options.HealthAddress,
		PprofBindAddress:       options.ProfileAddress,
	})
}
