package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trimtab-autoscaler/trimtab/internal/config"
	"github.com/trimtab-autoscaler/trimtab/internal/controller"
)

func controllerCommand() *cobra.Command {
	var (
		configFile string
		options    controller.Options
		cluster    clusterFlags
	)
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the loop that scales every ScalingPolicy's workload",
		Long: `Run the loop that scales every ScalingPolicy's workload, until interrupted.

The cluster is the one that KUBECONFIG or ~/.kube/config names, or else the one that the
controller runs in. Run one controller for each cluster.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			const shortest, longest = 100 * time.Millisecond, 5 * time.Minute
			if options.Interval < shortest || options.Interval > longest {
				return usageError{fmt.Errorf("--interval is %v; give one from %v to %v", options.Interval, shortest, longest)}
			}
			if options.Config, err = config.Load(configFile); err != nil {
				return err
			}
			api, err := cluster.restConfig()
			if err != nil {
				return err
			}
			options.Logger = logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			ctrllog.SetLogger(options.Logger.V(1))
			klog.SetLogger(options.Logger)
			return controller.Run(cmd.Context(), api, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&configFile, "config", "", "a `FILE` that names Prometheus servers, prices and custom kinds")
	flags.DurationVar(&options.Interval, "interval", controller.DefaultInterval, "the time between two evaluations of a policy")
	flags.StringVar(&options.Namespace, "system-namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), controller.DefaultNamespace),
		"the controller's own namespace, where the ConfigMap trimtab-stop stops all writes")
	cluster.registerContext(cmd)
	return cmd
}
