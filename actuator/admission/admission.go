// Package admission is the mutating webhook that creates a pod with its decided size, and keeps a release from scaling a
// workload down. The default shard's controllers answer it, from their cache alone, and never refuse a request. Their
// leader keeps its certificate and its list of namespaces up to date.
package admission

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// These are as in the chart's templates/webhook.yaml.
const (
	// objectName is that of the Service and the Secret, in the controller's namespace.
	objectName  = "trimtab-webhook"
	webhookName = "size.autoscaling.trimtab.dev"
	path        = "/size"
)

// Endpoint says where the webhook is served, and how the API server gets there.
type Endpoint struct {
	// Address is a HOST:PORT to listen on.
	Address string
	// Host is the DNS name in the certificate. Empty stands for the Service's.
	Host string
	// Configuration names the MutatingWebhookConfiguration.
	Configuration string
}

// Options set up a Webhook.
type Options struct {
	Endpoint

	// Namespace is the controller's own.
	Namespace string
	// Interval is how long to wait before something that has failed is tried again.
	Interval time.Duration
	Logger   logr.Logger
	// ProbeAPI is for dry runs.
	ProbeAPI *rest.Config

	Workloads   *workload.Reader
	Competitors *conflict.Competitors
	// AsRun returns a policy within the administrator's rules, and changes nothing that it is given.
	AsRun func(*v1alpha1.ScalingPolicy) *v1alpha1.ScalingPolicy
	// PoliciesOn selects, in the manager's cache, the policies with this target.
	PoliciesOn func(kind schema.GroupKind, name string) client.ListOption
	// QuotaApplies says that a pod is within a quota's scopes.
	QuotaApplies func(*corev1.ResourceQuota, *corev1.Pod) bool
}

// Webhook is safe for concurrent use.
type Webhook struct {
	Options
	*Prober

	mgr   manager.Manager
	cache client.Reader
	// own holds the Secret and the MutatingWebhookConfiguration. It is apart from the manager's cache, so that the lack
	// of a permission for them does not keep the controller from starting.
	own         cache.Cache
	certificate certificate
	listing     listing
	refusals    *refusals
}

// New has the manager serve the webhook.
func New(ctx context.Context, mgr manager.Manager, options Options) (*Webhook, error) {
	options.Host = cmp.Or(options.Host, objectName+"."+options.Namespace+".svc")
	host, portText, _ := net.SplitHostPort(options.Address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return nil, fmt.Errorf("--webhook-address is %.80q; give a HOST:PORT, such as :10250", options.Address)
	}
	h := &Webhook{Options: options, mgr: mgr, cache: mgr.GetCache(), refusals: newRefusals()}
	if err := h.refusals.watch(ctx, mgr.GetCache()); err != nil {
		return nil, err
	}
	h.own, err = cache.New(h.ownObjectsOnly(), cache.Options{
		Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), DefaultNamespaces: map[string]cache.Config{h.Namespace: {}},
	})
	if err != nil {
		return nil, fmt.Errorf("set up the webhook's cache: %w", err)
	}
	h.Prober, err = NewProber(mgr, options.ProbeAPI, options.Interval)
	if err != nil {
		return nil, err
	}
	h.justListed = h.listNow
	server := webhook.NewServer(webhook.Options{Host: host, Port: int(port), TLSOpts: []func(*tls.Config){
		func(config *tls.Config) { config.GetCertificate = h.servingCertificate },
	}})
	server.Register(path, &webhook.Admission{Handler: h})
	return h, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return runAll(ctx, h.own, server) }))
}

// Maintain does the leader's part until ctx ends.
func (h *Webhook) Maintain(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { h.repeat(ctx, "Cannot renew the webhook's certificate", h.rotate) })
	h.repeat(ctx, "The webhook's list of namespaces is not up to date", h.narrow)
}

// repeat runs work again and again, and logs each new failure once.
func (h *Webhook) repeat(ctx context.Context, consequence string, work func(context.Context) error) {
	const longestWait = 5 * time.Second
	for logged := ""; ; {
		switch err := work(ctx); {
		case err == nil || ctx.Err() != nil:
			logged = ""
		case err.Error() != logged:
			logged = err.Error()
			h.Logger.Error(err, consequence)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(h.Interval, longestWait)):
		}
	}
}
