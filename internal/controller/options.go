package controller

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/actuator/admission"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/clusterpolicy"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/leader"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/metrics"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/served"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/process/version"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const (
	// DefaultInterval is the HPA's, and metrics-server's resolution.
	DefaultInterval = 15 * time.Second
	// DefaultNamespace is where the controller is installed.
	DefaultNamespace = "trimtab-system"
)

// Options set up a controller. The zero value is ready to use.
type Options struct {
	Config *settings.Config
	// Interval is the real time between two evaluations of a policy, whatever Clock says.
	Interval time.Duration
	// Clock gives every time that is observed, recorded or waited for.
	Clock  clock.PassiveClock
	Logger logr.Logger
	// Namespace is the controller's own, where it looks for the stop switch.
	Namespace string
	// RecordingSize is the bytes of recent Observations to keep, over all policies. Negative keeps none.
	RecordingSize int64

	// Namespaces confines the controller. With none it serves the whole cluster.
	Namespaces []string
	// Shard picks the policies with this shard label. The empty one has those without the label.
	Shard string
	// LeaderElect has the controller stand by until it holds its shard's lease.
	LeaderElect bool

	// ClusterPolicy is the ClusterScalingPolicy that the controller itself makes, if any.
	ClusterPolicy clusterpolicy.Default

	// Revoke names a ClusterRole and its binding, to delete once nothing is held.
	Revoke string

	// WritesPerSecond bounds the writes to the API server, the lease's aside. Zero sets no bound.
	WritesPerSecond float64

	// Each address is a HOST:PORT to listen on. An empty one opens no port.
	HealthAddress, MetricsAddress, ProfileAddress string
	// MetricsAuth says whether a scrape needs a token. Nil says that it does, unless the address is a loopback one.
	MetricsAuth *bool

	// Webhook says where new pods are sized. Without an address, they are not.
	Webhook admission.Endpoint
	// UseWebhook says that another controller serves the webhook for this one's policies.
	UseWebhook bool

	decide           recording.Decider
	leaseTiming      leader.Timing
	handOverTimeout  time.Duration
	saveWhileScaling time.Duration
	warmUp           time.Duration
	metrics          *metrics.Metrics
	// served is nil if the cache holds every namespace that the controller may see.
	served *served.Namespaces
}

func (o *Options) setDefaults() {
	o.Interval, o.Namespace = cmp.Or(o.Interval, DefaultInterval), cmp.Or(o.Namespace, DefaultNamespace)
	o.leaseTiming, o.handOverTimeout = cmp.Or(o.leaseTiming, leader.Standard()), cmp.Or(o.handOverTimeout, handOverTimeout)
	o.saveWhileScaling, o.warmUp = cmp.Or(o.saveWhileScaling, saveWhileScaling), cmp.Or(o.warmUp, optimizer.WarmUp)
	if o.Config == nil {
		o.Config = settings.Default()
	}
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	o.metrics = metrics.New(metrics.Options{Version: version.String(), Shard: o.Shard, Interval: o.Interval})
	if o.decide == nil {
		o.decide = optimizer.Decide
	}
	// The default shard serves ClusterScalingPolicies, and a webhook answers, for the whole cluster.
	if o.Shard != "" && o.Webhook.Address == "" && len(o.Namespaces) == 0 {
		o.served = served.None()
	}
}

func (o *Options) authenticatesMetrics() bool {
	host, _, _ := net.SplitHostPort(o.MetricsAddress) // Validate reports a mistake.
	return o.MetricsAddress != "" && ptr.Deref(o.MetricsAuth, host != "localhost" && !net.ParseIP(host).IsLoopback())
}

// maxNamespaces bounds the watches, of which each namespace takes 15.
const maxNamespaces = 200

// Validate checks the options. Its error names the flag.
func (o *Options) Validate() error {
	const rule = "at most 63 lower-case letters, digits and hyphens, with no hyphen at either end"
	if !shard.Name(o.Shard).Valid() {
		return fmt.Errorf("--shard is %.80q; give a name of %s", o.Shard, rule)
	}
	if o.Namespace != "" && len(validation.IsDNS1123Label(o.Namespace)) > 0 {
		return fmt.Errorf("--system-namespace is %.80q; give a name of %s", o.Namespace, rule)
	}
	const maxWritesPerSecond = 100_000
	if rate := o.WritesPerSecond; rate != 0 && !(rate >= 1 && rate <= maxWritesPerSecond) {
		return fmt.Errorf("--max-writes-per-second is %v; give a rate from 1 to %d, or 0 for no limit", rate, maxWritesPerSecond)
	}
	if len(o.Namespaces) > maxNamespaces {
		return fmt.Errorf("--namespaces has %d names; give at most %d, or leave it out to serve the whole cluster", len(o.Namespaces), maxNamespaces)
	}
	if len(o.Namespaces) > 0 && o.ClusterPolicy.Spec != nil {
		return errors.New("--cluster-policy needs a controller that serves the whole cluster; leave out --namespaces, and use the policy's namespaceSelector")
	}
	for _, namespace := range o.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("--namespaces has %.80q; give names of %s, and commas between them", namespace, rule)
		}
	}
	for flag, address := range map[string]string{"--health-address": o.HealthAddress, "--metrics-address": o.MetricsAddress, "--webhook-address": o.Webhook.Address} {
		if _, _, err := net.SplitHostPort(address); address != "" && err != nil {
			return fmt.Errorf("%s is %.80q; give a HOST:PORT, such as :8080", flag, address)
		}
	}
	return nil
}
