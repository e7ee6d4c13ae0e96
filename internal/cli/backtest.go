package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/backtest"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/results"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

type backtestFlags struct {
	comparisonFlags
	cluster clusterFlags
	sources sourceFlags
	end     string
	length  time.Duration

	// These stand in for a policy.
	server, requestRate, latency, backlog, arrivalRate string
	latencyTarget, queueDelay                          time.Duration
	percentile                                         float64
	minReplicas, maxReplicas                           int32
}

func backtestCommand() *cobra.Command {
	f := backtestFlags{length: 8 * 24 * time.Hour}
	cmd := &cobra.Command{
		Use:   "backtest [[KIND/]NAME]",
		Short: "Replay a workload's Prometheus history under Trimtab, and compare with its real cost",
		Long: "Fit a simulated service to a workload's Prometheus history, replay its load under Trimtab and other\n" +
			"autoscalers, and compare the results with its real cost and SLO compliance. It only reads.\n" +
			"\nA named workload is tested with its ScalingPolicy, or else the one that scan prints for it, and with the\n" +
			"cluster's rules and prices. With --prometheus or --config it also runs without a cluster.",
		Example: "  trimtab backtest checkout -n shop\n" +
			"  trimtab backtest --policy checkout.yaml --config trimtab.yaml --range 14d",
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.register(cmd, "trimtab-backtest.html")
	flags := cmd.Flags()
	f.sources.register(cmd)
	f.cluster.register(cmd)
	flags.Lookup("namespace").Usage = "the workload's `NAMESPACE` (default: the policy's, or else the context's)"
	flags.Var(durationFlag{&f.length}, "range", "how much history to read")
	flags.StringVar(&f.end, "end", "", "when the history ends, as a date or an RFC 3339 `TIME` (default: now)")

	flags.StringVar(&f.server, "server", "", "`NAME` of a server in the configuration (default: its default one)")
	flags.StringVar(&f.requestRate, "request-rate", "", "PromQL `QUERY` for requests per second (default: CPU usage is the load)")
	flags.StringVar(&f.latency, "latency", "", "PromQL `QUERY` for latency in seconds (default: discovered, if --latency-target or --percentile is set)")
	flags.Float64Var(&f.percentile, "percentile", 95, "the `PERCENTILE` that the latency query gives")
	flags.Var(durationFlag{&f.latencyTarget}, "latency-target", "the latency target (default: the latency that the workload really had)")
	flags.StringVar(&f.backlog, "backlog", "", "PromQL `QUERY` for the messages waiting, for a queue worker")
	flags.StringVar(&f.arrivalRate, "arrival-rate", "", "PromQL `QUERY` for the messages arriving per second")
	f.queueDelay = time.Minute
	flags.Var(durationFlag{&f.queueDelay}, "queue-delay", "the longest that a message may wait")
	flags.Int32Var(&f.minReplicas, "min-replicas", 0, "the minimum `NUMBER` of replicas (default: the policy's; without a cluster, the fewest it ran, at most 2)")
	flags.Int32Var(&f.maxReplicas, "max-replicas", 0, "the maximum `NUMBER` of replicas (default: the policy's; without a cluster, four times the most it ran)")
	return cmd
}

func (f *backtestFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.checkFlags(cmd, args); err != nil {
		return usageError{err}
	}
	end, err := f.endTime()
	if err != nil {
		return usageError{err}
	}
	return f.present(cmd, func(ctx context.Context, progress *terminal.Progress) (*results.Comparison, error) {
		trial, err := f.prepare(cmd, args, progress)
		if err != nil {
			return nil, err
		}
		history, err := signals.NewHistory(trial.config)
		if err != nil {
			return nil, err
		}
		subject := trial.Subject
		progress.Set("Reading the history", 0, 0)
		notes, err := trial.findRequestMetrics(ctx, history, end)
		if err != nil {
			return nil, fmt.Errorf("%s: find its request metrics: %w", subject, err)
		}
		var recording backtest.Recording
		summary, err := history.Read(ctx, signals.HistoryRequest{
			Namespace: trial.namespace, Policy: trial.Policy, Start: end.Add(-f.length), End: end, Step: time.Minute,
			Progress: func(done, total int) { progress.Set("Reading the history", done, total) },
		}, func(obs *optimizer.Observation) error {
			recording.Add(obs)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", subject, err)
		}
		trial.Progress = progress.Set
		comparison, err := backtest.Run(ctx, &recording, trial.Options)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", subject, err)
		}
		comparison.Notes = slices.Concat(notes, comparison.Notes)
		comparison.Warnings = slices.Concat(trial.warnings, comparison.Warnings)
		for _, problem := range slices.Backward(summary.Problems) {
			comparison.Warnings = slices.Insert(comparison.Warnings, 0, problem.Message)
		}
		if summary.SizesEstimated {
			comparison.Warnings = append(comparison.Warnings, "For some or all of the time kube-state-metrics is missing, so requests are estimated from cAdvisor.")
		}
		return comparison, nil
	})
}

// namespaceOf needs no kubeconfig, unless a flag asks for one.
func (f *backtestFlags) namespaceOf(policy *v1alpha1.ScalingPolicy) (string, error) {
	if named := cmp.Or(f.cluster.givenNamespace(), policy.Namespace); named != "" {
		return named, nil
	}
	namespace, err := f.cluster.namespace()
	if err != nil && f.cluster.kubeconfig == "" && f.cluster.overrides.CurrentContext == "" {
		return metav1.NamespaceDefault, nil
	}
	return namespace, err
}

func (f *backtestFlags) checkFlags(cmd *cobra.Command, args []string) error {
	anyOf := func(names ...string) string {
		if place := slices.IndexFunc(names, cmd.Flags().Changed); place >= 0 {
			return "--" + names[place]
		}
		return ""
	}
	service, queue := anyOf("request-rate", "latency", "percentile", "latency-target"), anyOf("backlog", "arrival-rate", "queue-delay")
	switch standIn := cmp.Or(service, queue, anyOf("server", "min-replicas", "max-replicas")); {
	case (f.policyPath == "") == (len(args) == 0):
		return errors.New("name either the workload, or its policy's file with --policy")
	case f.policyPath != "" && standIn != "":
		return fmt.Errorf("%s is for use without a policy; with --policy, set it in the file", standIn)
	case service != "" && queue != "":
		return fmt.Errorf("%s is for a service and %s for a queue worker; use one kind", service, queue)
	case queue != "" && f.backlog == "":
		return fmt.Errorf("%s needs --backlog", queue)
	case !(f.percentile >= 50 && f.percentile < 100):
		return fmt.Errorf("--percentile is %v; write one from 50 to under 100, such as 95", f.percentile)
	case f.minReplicas < 0 || anyOf("max-replicas") != "" && f.maxReplicas < max(f.minReplicas, 1):
		return errors.New("--min-replicas must be 0 or more, and --max-replicas at least 1 and not below it")
	case f.minReplicas == 0 && anyOf("min-replicas") != "" && queue == "":
		return errors.New("--min-replicas 0 needs --backlog, since only a queue wakes a workload")
	case f.length < backtest.MinHistory || f.length > simulator.MaxDuration:
		return fmt.Errorf("--range must be from %s to %s", human.Duration(backtest.MinHistory), human.Duration(simulator.MaxDuration))
	}
	return nil
}

func (f *backtestFlags) endTime() (time.Time, error) {
	if f.end == "" {
		return time.Now().Truncate(time.Minute), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if end, err := time.Parse(layout, f.end); err == nil {
			return end.Truncate(time.Minute), nil
		}
	}
	return time.Time{}, fmt.Errorf("--end %q is not a time; write it like 2026-01-05 or 2026-01-05T09:00:00Z", f.end)
}

// policyFor builds the policy that the flags stand in for.
func (f *backtestFlags) policyFor(cmd *cobra.Command, workload string) (v1alpha1.ScalingPolicySpec, error) {
	target := v1alpha1.TargetRef{APIVersion: "apps/v1", Kind: "Deployment", Name: workload}
	if kind, name, found := strings.Cut(workload, "/"); found {
		target.Name = name
		switch strings.TrimSuffix(strings.ToLower(kind), ".apps") {
		case "deployment", "deployments", "deploy":
		case "statefulset", "statefulsets", "sts":
			target.Kind = "StatefulSet"
		case "rollout", "rollouts", "ro":
			target.APIVersion, target.Kind = "argoproj.io/v1alpha1", "Rollout"
		default:
			return v1alpha1.ScalingPolicySpec{}, fmt.Errorf("%q is not deployment, statefulset or rollout; give a namespace with -n, and other kinds with --policy", kind)
		}
	}
	prometheus := &v1alpha1.PrometheusSignals{Server: f.server, RequestRate: v1alpha1.Query(f.requestRate), Latency: v1alpha1.Query(f.latency)}
	spec := v1alpha1.ScalingPolicySpec{
		TargetRef: target, Replicas: &v1alpha1.ReplicaBounds{Max: f.maxReplicas}, Signals: &v1alpha1.Signals{Prometheus: prometheus},
	}
	if cmd.Flags().Changed("min-replicas") {
		spec.Replicas.Min = &f.minReplicas
	}
	if f.latency != "" || cmd.Flags().Changed("percentile") || cmd.Flags().Changed("latency-target") {
		spec.SLO = &v1alpha1.SLO{Latency: &v1alpha1.LatencySLO{
			Percentile: new(intstr.Parse(fmt.Sprint(f.percentile))), Target: metav1.Duration{Duration: f.latencyTarget},
		}}
	}
	if f.backlog != "" {
		spec.SLO = &v1alpha1.SLO{QueueDelay: &metav1.Duration{Duration: f.queueDelay}}
		prometheus.Queues = []v1alpha1.PrometheusQueue{{Name: "queue", Backlog: v1alpha1.Query(f.backlog), ArrivalRate: v1alpha1.Query(f.arrivalRate)}}
	}
	return spec, nil
}
