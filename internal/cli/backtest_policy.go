package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/policyfile"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/scan/inventory"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/backtest"
	"github.com/trimtab-autoscaler/trimtab/signals"
)

// optionalClusterWait is how long a backtest that can do without a cluster waits for one.
const optionalClusterWait = 5 * time.Second

// trial is what a backtest is about to run.
type trial struct {
	backtest.Options
	namespace string
	config    *settings.Config
	warnings  []string
	// cluster and workload are nil if the workload was not read from one.
	cluster  client.Reader
	workload *workload.Workload
}

// findRequestMetrics searches as the controller would, for the history to be read by. It returns notes on what it found.
func (t *trial) findRequestMetrics(ctx context.Context, history *signals.History, at time.Time) (notes []string, err error) {
	history.UseCluster(t.cluster)
	found, err := history.FindRequestMetrics(ctx, t.namespace, t.Policy, t.workload, at)
	if found.Finding.Message != "" {
		t.warnings = append(t.warnings, found.Finding.Message)
	}
	if found.Metrics != nil {
		notes = append(notes, fmt.Sprintf("The request metrics are those of %s.", found.Metrics.Source))
	}
	return notes, err
}

// prepare finds the server, and the policy that the workload would really run by.
func (f *backtestFlags) prepare(cmd *cobra.Command, args []string, progress *terminal.Progress) (t *trial, err error) {
	policy, err := f.readPolicy(cmd)
	if err != nil {
		return nil, err
	}
	t = &trial{Options: backtest.Options{Origin: "the policy in " + f.policyPath}}
	if policy == nil {
		policy, t.Origin = &v1alpha1.ScalingPolicy{}, "an assumed policy"
		policy.Spec, err = f.policyFor(cmd, args[0])
		if err != nil {
			return nil, usageError{err}
		}
	}
	t.config, err = f.sources.load()
	if err != nil {
		return nil, err
	}
	t.namespace, err = f.namespaceOf(policy)
	if err != nil {
		return nil, err
	}
	t.Policy, t.Subject = &policy.Spec, fmt.Sprintf("%s %s/%s", policy.Spec.TargetRef.Kind, t.namespace, policy.Spec.TargetRef.Name)

	conn, unread := f.reachCluster(cmd, len(t.config.Prometheus.Servers) > 0)
	if unread == nil {
		progress.Set(readingCluster, 0, 0)
		if _, err := f.sources.locate(cmd, conn, t.namespace, t.config); err != nil {
			return nil, err
		}
		unread = f.readCluster(cmd, conn, t, policy)
	}
	switch {
	case len(t.config.Prometheus.Servers) == 0:
		return nil, errors.Join(errors.New("a backtest needs history; pass --prometheus URL, or --config"), unread)
	case unread != nil && policy.Spec.Adopts():
		return nil, fmt.Errorf("the policy adopts the workload's autoscaler, which must be read from the cluster: %w", unread)
	case unread != nil && f.policyPath == "":
		t.warnings = append(t.warnings, fmt.Sprintf("The workload was not read from a cluster (%v). So the policy is assumed: it sizes the pods, and has none of "+
			"an HPA's bounds or targets. A policy from scan or migrate may save far less; test it with --policy.", unread))
	case unread != nil:
		cmd.PrintErrf("warning: the workload was not read from a cluster (%v), so LimitRanges, heap settings and the nodes' prices are left out\n", unread)
	}
	// One URL stands for whichever server the policy names.
	if own := t.Policy.Signals; own != nil && own.Prometheus != nil && (f.sources.prometheusURL != "" || t.config.Prometheus.Servers[0].Client != nil) {
		own.Prometheus.Server = ""
	}
	return t, nil
}

func (f *backtestFlags) reachCluster(cmd *cobra.Command, optional bool) (*connection, error) {
	conn, err := f.cluster.connect(cmd)
	if err != nil {
		return nil, err
	}
	ctx := cmd.Context()
	if optional {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalClusterWait)
		defer cancel()
	}
	return conn, conn.reach(ctx)
}

// readCluster puts the workload's real policy, rules and price in the trial. given is the file's policy, or the flags'.
func (f *backtestFlags) readCluster(cmd *cobra.Command, conn *connection, t *trial, given *v1alpha1.ScalingPolicy) error {
	ctx := cmd.Context()
	cluster, err := inventory.Read(ctx, conn.config, conn.client, inventory.Options{Namespace: t.namespace, Config: t.config, Now: time.Now()})
	if err != nil {
		return err
	}
	subject, err := cluster.Subject(ctx, t.namespace, given.Spec.TargetRef)
	if err != nil {
		return err
	}
	if f.policyPath != "" {
		cluster.Judge(subject, given)
	}
	if subject.Spec == nil {
		return fmt.Errorf("%s cannot be adopted; run trimtab migrate to see why", &subject.Scaler.Object)
	}
	live, _ := cluster.Observe(ctx, subject)
	t.cluster, t.workload = conn.client, subject.Workload
	t.Policy, t.Origin, t.Live = subject.Spec, subject.Origin(f.policyPath), &live
	if f.policyPath == "" {
		t.WithoutSizing = subject.Scaler != nil && !subject.HasPolicy
		if f.overlay(cmd, t.Policy, &given.Spec) {
			t.Origin += ", as the flags change it"
		}
	}
	for _, warning := range policyfile.DropUnsimulated(t.Policy) {
		t.warnings = append(t.warnings, "Parts of the policy are not tested, so it may cost more: "+warning+".")
	}
	t.warnings = append(t.warnings, cluster.Warnings()...)
	return nil
}

// overlay copies into a policy what the flags have set in theirs, and says whether that is anything.
func (f *backtestFlags) overlay(cmd *cobra.Command, spec, ofFlags *v1alpha1.ScalingPolicySpec) bool {
	changed := func(names ...string) bool { return slices.ContainsFunc(names, cmd.Flags().Changed) }
	queries, bounds := changed("server", "request-rate", "latency", "percentile", "latency-target", "backlog"), changed("min-replicas", "max-replicas")
	if queries {
		spec.Signals, spec.SLO = cmp.Or(spec.Signals, &v1alpha1.Signals{}), cmp.Or(ofFlags.SLO, spec.SLO)
		own, given := cmp.Or(spec.Signals.Prometheus, &v1alpha1.PrometheusSignals{}), ofFlags.Signals.Prometheus
		own.Server, own.RequestRate, own.Latency = cmp.Or(given.Server, own.Server), cmp.Or(given.RequestRate, own.RequestRate), cmp.Or(given.Latency, own.Latency)
		if given.Queues != nil {
			own.Queues = given.Queues
		}
		spec.Signals.Prometheus = own
	}
	if bounds {
		own := cmp.Or(spec.Replicas, &v1alpha1.ReplicaBounds{})
		own.Min, own.Max = cmp.Or(ofFlags.Replicas.Min, own.Min), cmp.Or(ofFlags.Replicas.Max, own.Max)
		spec.Replicas = own
	}
	return queries || bounds
}
