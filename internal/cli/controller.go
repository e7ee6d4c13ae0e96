package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/trimtab-autoscaler/trimtab/internal/controller"
	"github.com/trimtab-autoscaler/trimtab/internal/controller/clusterpolicy"
	"github.com/trimtab-autoscaler/trimtab/internal/process/garbage"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
)

func controllerCommand() *cobra.Command {
	var (
		configFile  string
		policyFile  string
		metricsAuth bool
		options     controller.Options
		cluster     clusterFlags
		logs        logFlags
		recorded    = resource.QuantityValue{Quantity: *resource.NewQuantity(inquiry.DefaultRecordingSize, resource.BinarySI)}
	)
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the loop that scales every ScalingPolicy's workload",
		Long: `Run the loop that scales every ScalingPolicy's workload, until interrupted.

The cluster is the one that KUBECONFIG or ~/.kube/config names, or else the one that the
controller runs in. Run one controller for each shard, or several with --leader-elect.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			const shortest, longest = 100 * time.Millisecond, 5 * time.Minute
			if options.Interval < shortest || options.Interval > longest {
				return usageError{fmt.Errorf("--interval is %v; give one from %v to %v", options.Interval, shortest, longest)}
			}
			const smallestRecording = 1 << 20
			if size := recorded.Value(); size != 0 && size < smallestRecording {
				return usageError{fmt.Errorf("--recording-size is %v; give 1Mi or more, or 0 to record nothing", &recorded)}
			}
			if cmd.Flags().Changed("metrics-auth") {
				options.MetricsAuth = &metricsAuth
			}
			options.RecordingSize = cmp.Or(recorded.Value(), -1)
			if os.Getenv("GOGC") == "" {
				go garbage.Pace(cmd.Context())
			}
			return logs.run(cmd, func(log logr.Logger) (err error) {
				options.Config, err = settings.Load(configFile)
				if err != nil {
					return err
				}
				options.ClusterPolicy, err = clusterpolicy.LoadDefault(policyFile)
				if err != nil {
					return err
				}
				api, err := cluster.restConfig()
				if err != nil {
					return err
				}
				options.Logger = log
				return controller.Run(cmd.Context(), api, options)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&configFile, "config", "", "a `FILE` that names Prometheus servers, prices and custom kinds")
	flags.StringVar(&policyFile, "cluster-policy", "", "create the ClusterScalingPolicy named default from the spec in this `FILE`; none deletes the one created earlier")
	flags.StringVar(&options.Revoke, "revoke", "", "delete the ClusterRole and ClusterRoleBinding of this `NAME` once every workload has been handed back")
	flags.DurationVar(&options.Interval, "interval", controller.DefaultInterval, "the time between two evaluations of a policy")
	flags.StringVar(&options.Namespace, "system-namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), controller.DefaultNamespace),
		"the controller's own namespace, where the ConfigMap trimtab-stop stops all writes")
	flags.Var(&recorded, "recording-size", "the `SIZE` of the temporary file that holds recent Observations for explain --record; 0 for none")
	flags.StringSliceVar(&options.Namespaces, "namespaces", nil, "serve only these `NAMESPACES`, with commas between them (default: all)")
	flags.StringVar(&options.Shard, "shard", "", "serve the policies labelled autoscaling.trimtab.dev/shard=`NAME` (default: those without the label)")
	flags.BoolVar(&options.LeaderElect, "leader-elect", false, "wait until this process holds its shard's Lease, so that several replicas can run")
	flags.Float64Var(&options.WritesPerSecond, "max-writes-per-second", 0, "limit writes to the API server to this `RATE` per second; scaling has priority (default: no limit)")
	flags.StringVar(&options.HealthAddress, "health-address", "", "serve /healthz and /readyz at this `HOST:PORT`")
	flags.StringVar(&options.MetricsAddress, "metrics-address", "", "serve Prometheus's /metrics at this `HOST:PORT`")
	flags.BoolVar(&metricsAuth, "metrics-auth", false, "serve /metrics over TLS, and only to authorized tokens (default: true, except on a loopback address)")
	flags.StringVar(&options.ProfileAddress, "profile-address", "", "serve Go's /debug/pprof at this `HOST:PORT`, without authentication")
	flags.StringVar(&options.Webhook.Address, "webhook-address", "", "serve the webhook that sizes new pods at this `HOST:PORT`")
	flags.StringVar(&options.Webhook.Configuration, "webhook-configuration", "trimtab", "the `NAME` of the webhook's MutatingWebhookConfiguration")
	flags.StringVar(&options.Webhook.Host, "webhook-host", "", "the DNS `NAME` by which the API server reaches the webhook (default: that of the Service trimtab-webhook)")
	flags.BoolVar(&options.UseWebhook, "use-webhook", false, "rely on the webhook that another shard serves, so that this one caches only its own namespaces")
	cmd.MarkFlagsMutuallyExclusive("webhook-address", "use-webhook")
	logs.register(cmd)
	cluster.registerContext(cmd)
	return cmd
}
