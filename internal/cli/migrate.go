package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/migrate"
	"github.com/trimtab-autoscaler/trimtab/internal/migrate/handover"
)

type migrateFlags struct {
	cluster clusterFlags
	sources sourceFlags
	paths   []string
	// conn is set once the cluster has been read. Its client gives the same lists again without asking for them.
	conn *connection
}

func migrateCommand() *cobra.Command {
	var f migrateFlags
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Print a ScalingPolicy for each workload that has an HPA, a VPA or a ScaledObject",
		Long: fmt.Sprintf(`Print a ScalingPolicy for each workload that has an HPA, a VPA or a ScaledObject, and a ScalingJob for each ScaledJob.

To keep an HPA or a ScaledObject in your chart, you do not need this command: a policy can adopt it.
'trimtab scan -o policies' prints such policies.

It reads the cluster, or with -f files, and changes nothing. The policies only recommend. Comments above
each one say what is left to do, what sizing its pods would save, and every field that was not converted.
If something is refused, the other policies are still printed, and the exit status is 1.

A file may have %d MiB, and all together %d MiB.`, manifest.MaxFileBytes>>20, manifest.MaxTotalBytes>>20),
		Example: `  trimtab migrate -n shop > policies.yaml
  trimtab migrate -f manifests/
  helm template shop ./chart | trimtab migrate -f -
  trimtab migrate takeover -n shop checkout`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "read this `PATH` instead of a cluster: a file, a folder, or - for standard input; may be repeated")
	f.cluster.register(cmd)
	f.cluster.registerAllNamespaces(cmd)
	f.sources.register(cmd)
	cmd.AddCommand(takeOverCommand(), rollBackCommand())
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command) error {
	progress := startProgress(cmd)
	defer progress.Stop()
	input, badFiles, err := f.read(cmd, progress)
	if err != nil {
		return err
	}
	progress.Set("Converting the autoscalers", 0, 0)
	result, hasPolicies := migrate.Convert(input), len(input.Existing)+len(input.ExistingJobs) > 0
	if len(f.paths) == 0 {
		if err := f.noteSizing(cmd, result.Policies, progress); err != nil {
			result.Remarks = append(result.Remarks, "continuing without an estimate of the savings: "+err.Error())
		}
	}
	progress.Stop()
	if err := migrate.Write(cmd.OutOrStdout(), result.Policies, result.Jobs...); err != nil {
		return err
	}
	say := func(line string) { fmt.Fprintln(cmd.ErrOrStderr(), terminal.Printable(line)) }
	for _, remark := range result.Remarks {
		say("note: " + remark)
	}
	problems := slices.Concat(badFiles, result.Problems)
	for _, problem := range problems {
		say("error: " + problem.Error())
	}
	unready := 0
	for _, policy := range result.Policies {
		if slices.ContainsFunc(policy.Notes, func(n migrate.Note) bool { return n.Level == migrate.Required }) {
			unready++
		}
	}
	summary := fmt.Sprintf("policies printed: %d, with things to do: %d", len(result.Policies), unready)
	if len(result.Jobs) > 0 {
		summary += fmt.Sprintf("; ScalingJobs printed: %d", len(result.Jobs))
	}
	switch {
	case len(problems) > 0:
		return fmt.Errorf("not everything was converted; %s, errors: %d", summary, len(problems))
	case len(result.Jobs) > 0:
		say(summary)
	case len(result.Policies) == 0 && hasPolicies:
		say("Found nothing left to convert.")
	case len(result.Policies) == 0 && len(f.paths) > 0:
		say("Found no HPA, VPA, ScaledObject or ScaledJob to convert in: " + strings.Join(f.paths, ", "))
	case len(result.Policies) == 0:
		say("Found no HPA, VPA, ScaledObject or ScaledJob to convert. Choose a namespace with -n, or all with -A.")
	default:
		say(summary)
	}
	return nil
}

// read goes on past bad files, so that one stray template does not stop a whole repository.
func (f *migrateFlags) read(cmd *cobra.Command, progress *terminal.Progress) (input migrate.Input, badFiles []error, err error) {
	if len(f.paths) == 0 {
		conn, err := f.cluster.connect(cmd)
		if err == nil {
			err = conn.reach(cmd.Context())
		}
		if err != nil {
			return input, nil, err
		}
		progress.Set(readingCluster, 0, 0)
		first, second := objects.ShareLists(conn.client)
		f.conn, conn.client = conn, second
		input, err = migrate.FromCluster(cmd.Context(), first, conn.namespace)
		input.LeaveSystem = f.cluster.allNamespaces
		return input, nil, err
	}
	set, err := readManifests(cmd, f.paths, progress)
	badFiles, err = manifest.BadFiles(err)
	namespace := f.cluster.givenNamespace()
	if f.cluster.allNamespaces {
		namespace = ""
	}
	return migrate.FromFiles(set, namespace), badFiles, err
}

type handoverFlags struct {
	cluster clusterFlags
	options handover.Options
	apply   bool
	timeout time.Duration
}

type planner func(context.Context, client.Client, client.ObjectKey, handover.Options) (*handover.Plan, error)

func takeOverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "takeover POLICY",
		Short: "Retire a workload's HPA, VPA and ScaledObject, and put its policy in charge",
		Long: `Retire a workload's HPA, VPA and ScaledObject, and put its policy in charge.

It prints its plan, and changes nothing without --apply. Trimtab starts from the current replicas and
the running pods' size. The old autoscalers are backed up for rollback. If it is interrupted, run it again.

A ScalingJob takes over from the ScaledJob of its name, whose running Jobs continue.`,
		Example: `  trimtab migrate takeover -n shop checkout
  trimtab migrate takeover -n shop checkout --apply
  trimtab migrate takeover -n shop scalingjob/encode --apply`,
	}
	new(handoverFlags).register(cmd, handover.TakeOver, "continue even if the plan lists obstacles")
	return cmd
}

func rollBackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback POLICY",
		Short: "Restore the autoscalers that takeover retired",
		Long: `Restore the autoscalers that takeover retired, and put the policy in Recommend mode.

It prints its plan, and changes nothing without --apply. Replicas and the pods' size do not
change. It works after the policy has been deleted, too. If it is interrupted, run it again.`,
		Example: `  trimtab migrate rollback -n shop checkout
  trimtab migrate rollback -n shop checkout --apply`,
	}
	var f handoverFlags
	f.register(cmd, handover.RollBack, "continue even if the plan lists obstacles, and do not wait for the controller")
	cmd.Flags().BoolVar(&f.options.KeepTemplate, "keep-template", false, "do not write the pods' size to the template, so that nothing rolls out")
	return cmd
}

func (f *handoverFlags) register(cmd *cobra.Command, plan planner, forceUsage string) {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), f.cluster.completePolicy
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return f.run(cmd, plan, args[0]) }
	f.cluster.register(cmd)
	cmd.Flags().BoolVar(&f.apply, "apply", false, "run the plan")
	cmd.Flags().BoolVar(&f.options.Force, "force", false, forceUsage)
	cmd.Flags().DurationVar(&f.timeout, "timeout", 2*time.Minute, "the longest `DURATION` to wait in one step")
}

func (f *handoverFlags) run(cmd *cobra.Command, makePlan planner, name string) error {
	if f.timeout <= 0 {
		return usageError{errors.New("--timeout must be above zero, such as 2m")}
	}
	conn, err := f.cluster.connect(cmd)
	if err != nil {
		return err
	}
	plan, err := makePlan(cmd.Context(), conn.client, client.ObjectKey{Namespace: conn.namespace, Name: name}, f.options)
	if err != nil {
		return err
	}
	plan.Print(cmd.OutOrStdout())
	if err := plan.Blocked(); err != nil || plan.Empty() {
		return err
	}
	if !f.apply {
		fmt.Fprintln(cmd.OutOrStdout(), "Nothing was changed. To run this plan, add --apply.")
		return nil
	}
	return plan.Run(cmd.Context(), cmd.OutOrStdout(), f.timeout)
}
