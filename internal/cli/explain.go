package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/report/explain"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/internal/report/savings"
)

// defaultWait is how long a command waits for a controller that is down.
const defaultWait = 5 * time.Second

// inquiryFlags are shared by the commands that ask the controller.
type inquiryFlags struct {
	clusterFlags
	format format
	wait   time.Duration
}

func (f *inquiryFlags) register(cmd *cobra.Command, formats ...format) {
	f.clusterFlags.register(cmd)
	outputFlag(cmd, &f.format, formats...)
	cmd.Flags().DurationVar(&f.wait, "wait", defaultWait, "how long to wait for the controller before showing stored data; 0 to skip the controller")
	cmd.ValidArgsFunction = f.completePolicy
}

type explainFlags struct {
	inquiryFlags
	folder string
	since  time.Duration
}

func explainCommand() *cobra.Command {
	f := explainFlags{since: 6 * time.Hour}
	cmd := &cobra.Command{
		Use:   "explain NAME",
		Short: "Show a policy's latest decision, and why it was made",
		Long: `Show a ScalingPolicy's latest decision: each signal and its age, what determined the recommendation,
alternatives with their costs, why nothing changes, and recent decisions.

The data comes from the controller, and needs only permission to get the policy. If the controller does
not answer, it comes from the policy's status and checkpoint.`,
		Example: "  trimtab explain checkout -n shop\n  trimtab explain statefulset/db -n shop\n  trimtab explain checkout -n shop --record incident --since 2h",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one ScalingPolicy; to list them, run: kubectl get scalingpolicies")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	f.register(cmd, formatText, formatJSON)
	cmd.Flags().StringVar(&f.folder, "record", "", "also save the recent past in this new `FOLDER`, for replay")
	cmd.Flags().Var(durationFlag{&f.since}, "since", "how far back --record goes, at least")
	cobra.CheckErr(cmd.MarkFlagDirname("record"))
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, name string) error {
	records := cmd.Flags().Changed("record")
	if records && f.folder == "" || !records && cmd.Flags().Changed("since") {
		return usageError{errors.New("name the folder for the recording with --record")}
	}
	progress := startProgress(cmd)
	defer progress.Stop()
	conn, err := f.connect(cmd)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	policy, job, err := conn.policyOrJob(ctx, name)
	if err != nil {
		return err
	}
	progress.Set(askingController, 0, 0)
	if job != nil {
		return f.explainJob(cmd, conn, job, progress)
	}
	asker := inquiry.Asker{Client: conn.client, Wait: f.wait, Shard: shard.Of(policy)}
	var parts []recording.Part
	if records {
		parts, err = f.record(ctx, asker, policy, progress)
		if err != nil {
			return fmt.Errorf("record %s/%s: %w", policy.Namespace, policy.Name, err)
		}
	}
	var explanation *explain.Explanation
	switch answer, err := asker.Ask(ctx, questionAbout(policy, v1alpha1.TopicExplanation), policy.UID); {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		explanation = explain.FromCluster(policy, conn.stored(ctx, policy), err, time.Now())
	case answer.Figures == nil:
		return errors.New("the controller's answer is empty; check that it is the same release as this command")
	default:
		explanation = explain.FromController(policy, answer.Figures, answer.Time)
	}
	progress.Stop()
	explanation.Recording = parts
	if f.format == formatJSON {
		return terminal.WriteJSON(cmd.OutOrStdout(), explanation)
	}
	return errors.Join(explanation.WriteText(cmd.OutOrStdout()), writeReplayAdvice(cmd, parts))
}

func questionAbout(policy *v1alpha1.ScalingPolicy, topic v1alpha1.InquiryTopic) v1alpha1.ScalingInquirySpec {
	return v1alpha1.ScalingInquirySpec{Topic: topic, PolicyNamespace: policy.Namespace, PolicyName: policy.Name}
}

// policyKind matches what `kubectl get -o name` and kubectl's short names put before a policy's name.
var policyKind = regexp.MustCompile(`(?i)^(tsp|scalingpolicy|scalingpolicies)(\.autoscaling\.trimtab\.dev)?/`)

func (c *connection) explainPolicyError(err error) error {
	switch {
	case err == nil, apierrors.IsForbidden(err):
		return err
	case meta.IsNoMatchError(err):
		return fmt.Errorf("the cluster at %s has no ScalingPolicy CRD; check --context, or install Trimtab", c.config.Host)
	}
	return fmt.Errorf("read policies from %s: %w", c.config.Host, err)
}

// stored reads a policy's checkpoint and events, as far as the caller has permission.
func (c *connection) stored(ctx context.Context, policy *v1alpha1.ScalingPolicy) (stored explain.Stored) {
	var checkpoint v1alpha1.ScalingCheckpoint
	if c.client.Get(ctx, scalingjob.CheckpointKey(policy), &checkpoint) == nil {
		stored.Ledger, _ = savings.LedgerIn(&checkpoint, policy)
	}
	var events eventsv1.EventList
	if c.client.List(ctx, &events, client.InNamespace(policy.Namespace), client.MatchingFields{"regarding.uid": string(policy.UID)}) == nil {
		stored.Events = events.Items
	}
	return stored
}

// record fetches the segments one at a time, all from the controller that listed them.
func (f *explainFlags) record(ctx context.Context, asker inquiry.Asker, policy *v1alpha1.ScalingPolicy, progress *terminal.Progress) ([]recording.Part, error) {
	folder, err := recording.NewFolder(f.folder, client.ObjectKeyFromObject(policy))
	if err != nil {
		return nil, err
	}
	question := questionAbout(policy, v1alpha1.TopicRecording)
	list, err := asker.Ask(ctx, question, policy.UID)
	if err != nil {
		return nil, err
	}
	for i, span := range list.Spans {
		if list.Time.Sub(span.To) > f.since {
			continue
		}
		progress.Set("Fetching the recording", i, len(list.Spans))
		question.Controller, question.Segment = list.Controller, span.Number
		answer, err := asker.Ask(ctx, question, policy.UID)
		if err == nil && answer.Segment != nil {
			err = folder.Add(answer.Segment)
		}
		if err != nil {
			return nil, fmt.Errorf("stopped at %s, with anything earlier in %s: %w", span.From.UTC().Format(time.RFC3339), f.folder, err)
		}
	}
	if len(folder.Parts) == 0 {
		return nil, fmt.Errorf("nothing was recorded in the last %s; go further back with --since", durationFlag{&f.since})
	}
	return folder.Parts, nil
}

func writeReplayAdvice(cmd *cobra.Command, parts []recording.Part) error {
	var advice strings.Builder
	for _, part := range parts {
		file := func(name string) string { return terminal.ShellQuote(filepath.Join(part.Path, name)) }
		fmt.Fprintf(&advice, "\nRecorded %s to %s. This command reproduces the Decisions in %s:\n  %s replay --policy %s --state %s < %s\n",
			part.From.UTC().Format(time.RFC3339), part.To.UTC().Format(time.RFC3339), file(recording.DecisionsFile),
			cmd.Root().DisplayName(), file(recording.PolicyFile), file(recording.StateFile), file(recording.ObservationsFile))
	}
	_, err := io.WriteString(cmd.OutOrStdout(), advice.String())
	return err
}
