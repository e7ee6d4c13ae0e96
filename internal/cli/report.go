package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/savings"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
)

type reportFlags struct {
	inquiryFlags
	configPath string
}

func reportCommand() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [NAME]",
		Short: "Show cost, savings and SLO compliance, by workload and in total",
		Long: `Show each policy's cost, savings and SLO compliance, their total, and the nodes' requests compared
with their usage.

The data comes from the controller, and needs only permission to get and list the policies. If the
controller does not answer, it comes from the checkpoints. Nodes are read with your own permissions.`,
		Example: "  trimtab report -A\n  trimtab report -n shop -o json\n  trimtab report -A --config trimtab.yaml -o html > report.html",
		Args:    cobra.MaximumNArgs(1),
		RunE:    f.run,
	}
	f.register(cmd, formatTable, formatJSON, formatHTML)
	f.registerAllNamespaces(cmd)
	cmd.Flags().StringVar(&f.configPath, "config", "", "the controller's configuration `FILE`, for the nodes' prices")
	return cmd
}

func (f *reportFlags) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && f.allNamespaces {
		return usageError{errors.New("a policy cannot be named across all namespaces; give its namespace with -n")}
	}
	cfg, err := settings.Load(f.configPath)
	if err != nil {
		return err
	}
	progress := startProgress(cmd)
	defer progress.Stop()
	conn, err := f.connect(cmd)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	source := savings.Source{Asker: inquiry.Asker{Client: conn.client, Wait: f.wait}, Namespace: conn.namespace, History: f.format != formatTable}
	var policies v1alpha1.ScalingPolicyList
	if len(args) > 0 {
		policy, _, err := conn.policyOrJob(ctx, args[0])
		if err != nil {
			return err
		}
		source.Name, policies.Items = policy.Name, []v1alpha1.ScalingPolicy{*policy}
	} else if err := conn.client.List(ctx, &policies, client.InNamespace(conn.namespace)); err != nil {
		return conn.explainPolicyError(err)
	}

	var views []v1alpha1.ScalingPolicy
	var viewsErr error
	if len(args) == 0 {
		views, viewsErr = conn.scalingJobViews(ctx)
	}
	progress.Set(askingController, 0, 0)
	source.Progress = progress.Set
	report := source.Read(ctx, append(policies.Items, views...), time.Now())
	if viewsErr != nil {
		report.Warnings = append(report.Warnings, fmt.Sprintf("The totals lack any ScalingJobs: %v.", viewsErr))
	}
	if len(args) == 0 {
		progress.Set("Reading the nodes and their pods", 0, 0)
		report.ReadNodes(ctx, conn.client, conn.config, cfg)
	}
	progress.Stop()
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case f.format == formatJSON:
		return terminal.WriteJSON(cmd.OutOrStdout(), report)
	case f.format == formatHTML:
		return report.WriteHTML(cmd.OutOrStdout())
	}
	return report.WriteTable(cmd.OutOrStdout())
}
