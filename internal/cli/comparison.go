package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/policyfile"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/results"
)

// comparisonFlags are shared by the commands that set a policy beside its peers.
type comparisonFlags struct {
	policyPath, policyName string
	reportPath             string
	format                 format
	noReport               bool
}

func (f *comparisonFlags) register(cmd *cobra.Command, reportPath string) {
	flags := cmd.Flags()
	flags.StringVar(&f.policyPath, "policy", "", "`FILE` with the ScalingPolicy to run")
	flags.StringVar(&f.policyName, "name", "", "`NAME` of the policy, if the file holds several")
	outputFlag(cmd, &f.format, formatTable, formatJSON)
	flags.StringVar(&f.reportPath, "report", reportPath, "`FILE` to write the HTML report to")
	flags.BoolVar(&f.noReport, "no-report", false, "write no HTML report")
	cmd.MarkFlagsMutuallyExclusive("report", "no-report")
}

// readPolicy returns nil if no file was named.
func (f *comparisonFlags) readPolicy(cmd *cobra.Command) (*v1alpha1.ScalingPolicy, error) {
	if f.policyPath == "" {
		if f.policyName != "" {
			return nil, usageError{errors.New("--name picks a policy from a file; name the file with --policy")}
		}
		return nil, nil //nolint:nilnil // The policy is optional.
	}
	policy, warnings, err := policyfile.Read(f.policyPath, f.policyName)
	if err == nil {
		warnings = append(warnings, policyfile.DropUnsimulated(&policy.Spec)...)
	}
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", warning)
	}
	return policy, err
}

// present checks that the report can be written, runs the comparison with progress, and hands it over.
func (f *comparisonFlags) present(cmd *cobra.Command, run func(context.Context, *terminal.Progress) (*results.Comparison, error)) error {
	var page *results.File
	if !f.noReport {
		var err error
		page, err = results.PrepareFile(f.reportPath)
		if err != nil {
			return err
		}
	}
	progress := startProgress(cmd)
	var comparison *results.Comparison
	ctx := cmd.Context()
	err := untilInterrupted(ctx, func() (err error) {
		comparison, err = run(ctx, progress)
		return err
	})
	progress.Stop()
	if ctx.Err() != nil {
		return errors.New("interrupted; nothing was written")
	} else if err != nil {
		return err
	}

	// The page comes first, so that a closed pipe does not lose it.
	var pageErr error
	if page != nil {
		pageErr = page.Write(comparison.WriteHTML)
	}
	write := comparison.WriteText
	if f.format == formatJSON {
		write = comparison.WriteJSON
	}
	if err := errors.Join(pageErr, write(cmd.OutOrStdout())); err != nil || page == nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.ErrOrStderr(), "\nCharts are in %s\n", f.reportPath)
	return err
}
