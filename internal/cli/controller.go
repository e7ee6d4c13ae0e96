package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trimtab-autoscaler/trimtab/internal/config"
	"github.com/trimtab-autoscaler/trimtab/internal/controller"
)

func controllerCommand() *cobra.Command {
	var (
		configFile string
		options    controller.Options
		kubeconfig = clientcmd.NewDefaultClientConfigLoadingRules()
		overrides  clientcmd.ConfigOverrides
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
			api, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(kubeconfig, &overrides).ClientConfig()
			if clientcmd.IsEmptyConfig(err) {
				return fmt.Errorf("no cluster is configured in %s; set KUBECONFIG to a kubeconfig file", strings.Join(kubeconfig.GetLoadingPrecedence(), " or "))
			}
			if err != nil {
				return fmt.Errorf("read the kubeconfig: %w", err)
			}
			// The API server's priority and fairness paces the requests.
			api.QPS = -1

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
	flags.StringVar(&kubeconfig.ExplicitPath, "kubeconfig", "", "a kubeconfig `FILE`, in place of KUBECONFIG")
	flags.StringVar(&overrides.CurrentContext, "context", "", "the kubeconfig's context to use")
	return cmd
}
