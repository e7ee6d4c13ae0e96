package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/scan"
)

type scanFlags struct {
	cluster clusterFlags
	sources sourceFlags
	output  format
	options scan.Options
}

func scanCommand() *cobra.Command {
	f := scanFlags{options: scan.Options{Range: scan.DefaultRange}}
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Rank every workload by what Trimtab would save a month",
		Long: `Replays each workload's history under the policy that it would get, and ranks them by the saving.
It only reads, and needs nothing installed. It finds the cluster's Prometheus, and without one uses
one sample from metrics-server.

It looks at every namespace, unless -n names one, or the kubeconfig's context names one other than "default".`,
		Example: `  trimtab scan
  trimtab scan -A --group-by team -o html > scan.html
  trimtab scan -n shop -o policies | kubectl apply -f -`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.cluster.register(cmd)
	f.cluster.registerAllNamespaces(cmd)
	f.sources.register(cmd)
	outputFlag(cmd, &f.output, formatTable, formatJSON, formatCSV, formatHTML, formatPolicies)
	flags := cmd.Flags()
	flags.Lookup("namespace").Usage = "the `NAMESPACE` to look at"
	flags.StringVar(&f.options.GroupBy, "group-by", "", "add totals by namespace, or by the `LABEL` of each workload, its pods or its namespace")
	flags.Var(durationFlag{&f.options.Range}, "range", "how much history to read")
	return cmd
}

func (f *scanFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.checkFlags(); err != nil {
		return usageError{err}
	}
	progress := startProgress(cmd)
	defer progress.Stop()
	conn, err := f.prepare(cmd, progress)
	if err != nil {
		return err
	}
	report, err := runScan(cmd, conn, f.options, progress)
	progress.Stop()
	if err != nil {
		return err
	}
	if f.output != formatTable {
		// The table ends with them, and the other formats go to a file or a program.
		for _, warning := range report.Warnings {
			cmd.PrintErrln("warning:", terminal.Printable(warning))
		}
	}
	switch out := cmd.OutOrStdout(); f.output {
	case formatJSON:
		return terminal.WriteJSON(out, report)
	case formatCSV:
		return report.WriteCSV(out)
	case formatHTML:
		return report.WriteHTML(out)
	case formatPolicies:
		return report.WritePolicies(out)
	default:
		return report.WriteTable(out)
	}
}

func runScan(cmd *cobra.Command, conn *connection, options scan.Options, progress *terminal.Progress) (*scan.Report, error) {
	ctx := cmd.Context()
	options.Progress = progress.Set
	report, err := scan.Run(ctx, conn.config, conn.client, options)
	if ctx.Err() != nil {
		return nil, errors.New("interrupted; nothing was written")
	}
	return report, err
}

func (f *scanFlags) checkFlags() error {
	if o := &f.options; o.Range < time.Hour || o.Range > scan.MaxRange {
		return fmt.Errorf("--range must be from 1 h to %s", human.Duration(scan.MaxRange))
	} else if o.GroupBy != "" && len(validation.IsQualifiedName(o.GroupBy)) > 0 {
		return fmt.Errorf("--group-by %q is not a label key; write namespace, or a key without its value, such as team or app.kubernetes.io/part-of", o.GroupBy)
	}
	return nil
}

// prepare completes the options.
func (f *scanFlags) prepare(cmd *cobra.Command, progress *terminal.Progress) (conn *connection, err error) {
	o := &f.options
	o.Config, err = f.sources.load()
	if err != nil {
		return nil, err
	}
	conn, err = f.cluster.connect(cmd)
	if err != nil {
		return nil, err
	}
	o.Namespace, err = f.cluster.widestNamespace()
	if err != nil {
		return nil, err
	}
	if err := conn.reach(cmd.Context()); err != nil {
		return nil, err
	}
	progress.Set(readingCluster, 0, 0)
	found, err := f.sources.locate(cmd, conn, o.Namespace, o.Config)
	o.Fallback, o.KubectlFlags, o.Now = conn.namespace, kubectlFlags(cmd), time.Now()
	o.Prometheus = scan.Prometheus{Description: found.Description, HelmFlag: found.HelmFlag}
	return conn, err
}
