package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

const (
	// probeLabel marks the dry run by which a controller finds out whether the API server reaches the webhook.
	probeLabel = "autoscaling.trimtab.dev/webhook-probe"
	// A probe counts for this many intervals, or until the MutatingWebhookConfiguration changes. One that times out
	// delays a Decision by 2 seconds, so a failure that has lasted counts as long.
	intervalsPerProbe = 20
	// lastingFailures gives a new install the time to get its certificate.
	lastingFailures = 4
	// configurationDelay is how long the API server may take to follow a write to that configuration.
	configurationDelay = 2 * time.Second
)

var errNotCalled = errors.New("the API server does not call the webhook, or gets no answer; check that the MutatingWebhookConfiguration exists " +
	"and selects this namespace, and that no firewall blocks the API server from reaching the controller's --webhook-address")

// ownPrograms are the values of app.kubernetes.io/name that the webhook's objectSelector leaves out.
var ownPrograms = []string{"trimtab", "trimtab-hand-back", "trimtab-triggers", "trimtab-triggers-identity"}

// Prober finds out where the API server calls the webhook. It is safe for concurrent use.
type Prober struct {
	client   client.Client
	interval time.Duration
	// justListed brings the webhook's list of namespaces up to date, and says whether that has just changed. It is nil
	// where another controller serves the webhook.
	justListed func(context.Context) bool
	// configuration stands for all of the webhook's configuration but that list.
	configuration atomic.Pointer[string]

	mu          sync.Mutex
	byNamespace map[string]*probe
}

// NewProber makes no request. Its dry runs go to api.
func NewProber(c cluster.Cluster, api *rest.Config, interval time.Duration) (*Prober, error) {
	api = rest.CopyConfig(api)
	api.QPS, api.RateLimiter = -1, nil
	dryRuns, err := client.New(api, client.Options{Scheme: c.GetScheme(), Mapper: c.GetRESTMapper()})
	if err != nil {
		return nil, fmt.Errorf("make the webhook's client: %w", err)
	}
	return &Prober{client: dryRuns, interval: interval}, nil
}

type probe struct {
	mu       sync.Mutex
	reach    actuator.WebhookReach
	failures int
	// reach stands until next, for this version of the configuration.
	next          time.Time
	configuration string
}

// Reach says whether the API server calls the webhook for this workload's pods. That takes the namespace selector, the
// network and the certificate, so it is tried out: the webhook also answers a dry run of a new ScalingCheckpoint.
func (all *Prober) Reach(ctx context.Context, w *workload.Workload) actuator.WebhookReach {
	if w.Namespace == metav1.NamespaceSystem || slices.Contains(ownPrograms, w.Template.Labels["app.kubernetes.io/name"]) {
		return actuator.WebhookReach{}
	}
	p := all.of(w.Namespace)
	p.mu.Lock()
	defer p.mu.Unlock()
	configuration := ptr.Deref(all.configuration.Load(), "")
	if time.Now().Before(p.next) && p.configuration == configuration {
		return p.reach
	}
	err := all.probeListed(ctx, w.Namespace)
	if ctx.Err() != nil {
		return actuator.WebhookReach{}
	}
	p.reach, p.next, p.configuration = actuator.WebhookReach{Called: err == nil}, time.Now().Add(intervalsPerProbe*all.interval), configuration
	p.failures++
	switch {
	case err == nil:
		p.failures = 0
	case p.failures < lastingFailures:
		p.next = time.Now().Add(all.interval / 2)
	default:
		p.reach.Fault = err.Error()
	}
	return p.reach
}

// probeListed lists a namespace that has just got its first policy, whose first Decision would else do without the webhook.
func (all *Prober) probeListed(ctx context.Context, namespace string) error {
	err := Probe(ctx, all.client, namespace)
	if !errors.Is(err, errNotCalled) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, configurationDelay)
	defer cancel()
	if all.justListed == nil || !all.justListed(ctx) {
		return err
	}
	pace := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 6}
	if wait.ExponentialBackoffWithContext(ctx, pace, func(ctx context.Context) (bool, error) { return Probe(ctx, all.client, namespace) == nil, nil }) != nil {
		return err
	}
	return nil
}

func (all *Prober) of(namespace string) *probe {
	const maxKept = 10_000
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byNamespace == nil || len(all.byNamespace) > maxKept {
		all.byNamespace = map[string]*probe{}
	}
	if all.byNamespace[namespace] == nil {
		all.byNamespace[namespace] = &probe{}
	}
	return all.byNamespace[namespace]
}

// Probe fails unless the API server calls the webhook in this namespace. It stores nothing.
func Probe(ctx context.Context, c client.Client, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object := &v1alpha1.ScalingCheckpoint{TargetRef: v1alpha1.TargetRef{Name: "none"}, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: "trimtab-webhook-probe", Labels: map[string]string{probeLabel: "sent"},
	}}
	if err := c.Create(ctx, object, client.DryRunAll); err != nil {
		return fmt.Errorf("the dry run of a ScalingCheckpoint, which tests the webhook, failed: %w", err)
	}
	if object.Labels[probeLabel] != probeAnswer {
		return errNotCalled
	}
	return nil
}
