package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/trimtab-autoscaler/trimtab/internal/doctor"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
)

type doctorFlags struct {
	cluster clusterFlags
	files   []string
	sources sourceFlags
	output  format
	options doctor.Options
}

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [NAME...]",
		Short: "Find why workloads do not scale, and which writers conflict over them",
		Long: `Checks workloads on HPA, VPA, KEDA or Trimtab, and gives each finding its evidence, its cause and a fix.
It only reads, and needs nothing installed. NAME is a workload or its autoscaler.

It looks at every namespace, unless -n names one, or the kubeconfig's context names one other than "default".
The exit status is 1 if there is a finding of severity error.`,
		Example: `  trimtab doctor
  trimtab doctor -n shop checkout --config trimtab.yaml
  trimtab doctor -f deploy/ -o json`,
		ValidArgsFunction: f.completeWorkload,
		RunE:              f.run,
	}
	f.cluster.register(cmd)
	f.cluster.registerAllNamespaces(cmd)
	outputFlag(cmd, &f.output, formatText, formatJSON)
	flags := cmd.Flags()
	flags.Lookup("namespace").Usage = "the `NAMESPACE` to check; with -f, the namespace of objects that have none"
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "check the manifests at this `PATH` instead of a cluster: a file, a folder or - for standard input; may be repeated")
	f.sources.register(cmd)
	flags.DurationVar(&f.options.Window, "window", doctor.DefaultWindow, "how far back to read Prometheus, as a `DURATION`")
	flags.StringArrayVar(&f.options.LatencyMetrics, "latency-metric", nil, "the `NAME` of a histogram of request latency in seconds, in addition to the usual ones; may be repeated")
	return cmd
}

func (f *doctorFlags) completeWorkload(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	namespace, err := f.cluster.widestNamespace()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return f.cluster.completeNames(cmd, appsv1.SchemeGroupVersion.WithResource("deployments"), namespace, prefix)
}

func (f *doctorFlags) run(cmd *cobra.Command, names []string) (err error) {
	if f.options.Window < time.Minute {
		return usageError{errors.New("--window must be at least 1m, and at least 12 scrape intervals")}
	}
	for i, name := range f.options.LatencyMetrics {
		f.options.LatencyMetrics[i] = strings.TrimSuffix(name, "_bucket")
	}
	for i, name := range names {
		// As in deployment/web.
		names[i] = name[strings.LastIndexByte(name, '/')+1:]
	}
	f.options.Config, err = f.sources.load()
	if err != nil {
		return err
	}
	progress := startProgress(cmd)
	defer progress.Stop()
	snapshot, err := f.gather(cmd, progress)
	if err != nil {
		return err
	}
	progress.Set("Checking the workloads", 0, 0)
	report := snapshot.Check(names...)
	progress.Stop()
	if len(names) > 0 && report.Workloads == 0 {
		err := fmt.Errorf("found no workload or autoscaler named %s; check the name and the namespace", strings.Join(names, " or "))
		if len(report.Unchecked) > 0 {
			return fmt.Errorf("%w\n\n%s\n%s", err, doctor.UncheckedHeading, report.UncheckedText())
		}
		return err
	}
	if f.output == formatJSON {
		err = terminal.WriteJSON(cmd.OutOrStdout(), report)
	} else {
		err = report.WriteText(cmd.OutOrStdout())
	}
	if count := report.Count(doctor.Error); err == nil && count > 0 {
		return fmt.Errorf("findings of severity error: %d", count)
	}
	return err
}

func (f *doctorFlags) gather(cmd *cobra.Command, progress *terminal.Progress) (*doctor.Snapshot, error) {
	f.options.Progress = progress.Set
	if len(f.files) > 0 {
		set, readErr := readManifests(cmd, f.files, progress)
		badFiles, err := manifest.BadFiles(readErr)
		if err != nil || readErr != nil && len(set.Objects) == 0 {
			return nil, readErr
		}
		f.options.BadFiles = badFiles
		if len(set.Objects) == 0 {
			return nil, errors.New(strings.Join(append([]string{"found no Kubernetes object in " + strings.Join(f.files, ", ") + "; check the path"}, set.Skipped...), "\n"))
		}
		f.options.Namespace = f.cluster.givenNamespace()
		return doctor.FromManifests(cmd.Context(), set, f.options)
	}
	conn, err := f.cluster.connect(cmd)
	if err != nil {
		return nil, fmt.Errorf("%w; or check manifests with -f", err)
	}
	f.options.Namespace, err = f.cluster.widestNamespace()
	if err != nil {
		return nil, err
	}
	if err := conn.reach(cmd.Context()); err != nil {
		return nil, fmt.Errorf("%w; or check manifests with -f", err)
	}
	progress.Set(readingCluster, 0, 0)
	f.options.Fallback = conn.namespace
	f.options.KubectlFlags = kubectlFlags(cmd)
	if _, err := f.sources.locate(cmd, conn, f.options.Namespace, f.options.Config); err != nil {
		return nil, err
	}
	return doctor.FromCluster(cmd.Context(), conn.config, f.options)
}

// kubectlFlags lead a pasted command to the cluster that this one reads.
func kubectlFlags(cmd *cobra.Command) (flags []string) {
	for _, name := range []string{"kubeconfig", "context"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			flags = append(flags, "--"+name+"="+flag.Value.String())
		}
	}
	return flags
}
