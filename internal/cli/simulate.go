package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // A container image or a Windows machine may have no zone database.

	"github.com/spf13/cobra"

	"github.com/trimtab-autoscaler/trimtab/internal/format/csvfile"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/compare"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/results"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/trace"
)

type simulateFlags struct {
	comparisonFlags
	trace             traceFlags
	scenario, service string
	scale             float64
	cpuPerRequest     time.Duration
	seed              uint64
}

func simulateCommand() *cobra.Command {
	var f simulateFlags
	var scenarios, services []string
	var listing strings.Builder
	for _, scenario := range simulator.Scenarios() {
		scenarios = append(scenarios, scenario.Name)
		fmt.Fprintf(&listing, "\n  %-8s %s", scenario.Name, scenario.Description)
	}
	for _, profile := range append(simulator.Profiles(), simulator.ModelProfiles()...) {
		services = append(services, profile.Service.Name)
	}
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Run a policy beside HPA, VPA and KEDA on a simulated service",
		Long: "Run a policy beside HPA, VPA and KEDA on a simulated service, under a built-in scenario or your own\n" +
			"trace. It needs no cluster, prints a table, and writes an HTML report with charts.\n\nScenarios:" + listing.String(),
		Example: "  trimtab simulate\n  trimtab simulate --scenario surge --policy checkout.yaml\n" +
			"  trimtab simulate --trace requests.csv --service slow-start --cpu-per-request 15ms",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; name a file with --trace or --policy, or a scenario with --scenario", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd, "trimtab-simulation.html")
	f.trace.register(cmd)
	choiceFlag(cmd, &f.scenario, "scenario", "", "the built-in load", scenarios...)
	choiceFlag(cmd, &f.service, "service", "", "the kind of service", services...)
	flags := cmd.Flags()
	flags.Float64Var(&f.scale, "scale", 1, "multiply the load by this `FACTOR`")
	flags.Var(durationFlag{&f.cpuPerRequest}, "cpu-per-request", "the mean CPU time of a request (default: the service's)")
	flags.Uint64Var(&f.seed, "seed", 1, "the random seed; the same `NUMBER` gives the same result")
	cmd.MarkFlagsMutuallyExclusive("scenario", "trace")
	return cmd
}

func (f *simulateFlags) run(cmd *cobra.Command) error {
	if !(f.scale > 0) || math.IsInf(f.scale, 0) {
		return usageError{fmt.Errorf("--scale is %v; it must be a number above zero", f.scale)}
	}
	return f.present(cmd, func(ctx context.Context, progress *terminal.Progress) (*results.Comparison, error) {
		// Someone may be typing at standard input.
		if f.trace.path != "-" {
			progress.Set("Reading the load", 0, 0)
		}
		s, err := f.setUp(cmd)
		if err != nil {
			return nil, err
		}
		runs, err := compare.Run(ctx, s.Case, s.policy, compare.Options{
			Progress: func(done, total int, running string) { progress.Set("Simulating "+running, done, total) },
		})
		if err != nil {
			return nil, err
		}
		s.Trimtab, s.Peers = runs[0], runs[1:]
		s.Trimtab.Settings = "the SLO and the replica bounds; nothing tuned"
		if f.policyPath != "" {
			s.Trimtab.Settings = "the policy in " + filepath.Base(f.policyPath)
		}
		return &s.Comparison, nil
	})
}

// traceFlags name a trace and resolve what is ambiguous in it.
type traceFlags struct {
	path, zone string
	options    trace.Options
}

func (f *traceFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.path, "trace", "", "`FILE` with the request rate over time, as CSV or from Prometheus; - for standard input")
	flags.StringVar(&f.options.Column, "trace-column", "", "`NAME` or number of the series to use, if the trace has several")
	flags.BoolVar(&f.options.Sum, "trace-sum", false, "sum the trace's series")
	choiceFlag(cmd, &f.options.DateOrder, "trace-date-order", "", "how to read 01/02/2026", trace.DayFirst, trace.MonthFirst)
	choiceFlag(cmd, &f.options.Decimal, "trace-decimal", "", "the decimal separator", csvfile.DecimalPoint, csvfile.DecimalComma)
	flags.StringVar(&f.zone, "trace-timezone", "", "time `ZONE` for times that have none, such as Europe/Berlin")
	flags.Var(durationFlag{&f.options.Per}, "trace-per", "the period that each value counts, such as 1m (default: the file's unit, or 1s)")
	flags.Var(durationFlag{&f.options.Step}, "trace-step", "the time between rows, for a trace without times")
	flags.BoolVar(&f.options.GapsAreZero, "trace-gaps-are-zero", false, "read a missing sample as no load")
	cmd.MarkFlagsMutuallyExclusive("trace-column", "trace-sum")
}

// read returns nil if no trace was named.
func (f *traceFlags) read(cmd *cobra.Command) (*trace.Trace, error) {
	if f.zone != "" {
		var err error
		f.options.Zone, err = time.LoadLocation(f.zone)
		if err != nil {
			return nil, usageError{fmt.Errorf("--trace-timezone %q is not a zone; write one such as Europe/Berlin or UTC", f.zone)}
		}
	}
	switch {
	case f.path == "-":
		return trace.Read(cmd.InOrStdin(), f.options)
	case cmd.Flags().Changed("trace"):
		return trace.ReadFile(f.path, f.options)
	case f.options != trace.Options{}:
		return nil, usageError{errors.New("the --trace-* flags describe a trace; name it with --trace")}
	}
	return nil, nil //nolint:nilnil // The trace is optional.
}
