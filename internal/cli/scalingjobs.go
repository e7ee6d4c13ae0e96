package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/shard"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/explain"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
)

// scalingJobKind is policyKind for a ScalingJob.
var scalingJobKind = regexp.MustCompile(`(?i)^(tsj|scalingjob|scalingjobs)(\.autoscaling\.trimtab\.dev)?/`)

// policyOrJob returns the policy that an argument names, or the ScalingJob with its view. A bare name is a policy's, if there is one,
// and KIND/NAME may be its workload's.
func (c *connection) policyOrJob(ctx context.Context, argument string) (*v1alpha1.ScalingPolicy, *v1alpha1.ScalingJob, error) {
	name, onlyJob := policyKind.ReplaceAllString(argument, ""), scalingJobKind.MatchString(argument)
	if onlyJob {
		name = scalingJobKind.ReplaceAllString(argument, "")
	}
	if name == "" {
		return nil, nil, usageError{fmt.Errorf("%q has no name; to list the policies, run: kubectl get scalingpolicies", argument)}
	}
	if kind, target, ofWorkload := strings.Cut(name, "/"); ofWorkload {
		policy, err := c.policyOfWorkload(ctx, kind, target)
		return policy, nil, err
	}
	key, policy, job := client.ObjectKey{Namespace: c.namespace, Name: name}, &v1alpha1.ScalingPolicy{}, &v1alpha1.ScalingJob{}
	if onlyJob {
		err := c.client.Get(ctx, key, job)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return nil, nil, fmt.Errorf("namespace %s has no ScalingJob %q; to list them, run: kubectl get scalingjobs -A", key.Namespace, name)
		}
		return scalingjob.View(job), job, err
	}
	switch err := c.client.Get(ctx, key, policy); {
	case !apierrors.IsNotFound(err):
		return policy, nil, c.explainPolicyError(err)
	case name == argument && c.client.Get(ctx, key, job) == nil:
		return scalingjob.View(job), job, nil
	}
	return nil, nil, fmt.Errorf("namespace %s has no ScalingPolicy %q; to list them, run: kubectl get scalingpolicies -A", key.Namespace, name)
}

// policyOfWorkload takes a kind as scan and `kubectl get -o name` print it.
func (c *connection) policyOfWorkload(ctx context.Context, kind, name string) (*v1alpha1.ScalingPolicy, error) {
	var all v1alpha1.ScalingPolicyList
	if err := c.client.List(ctx, &all, client.InNamespace(c.namespace)); err != nil {
		return nil, c.explainPolicyError(err)
	}
	found := slices.DeleteFunc(all.Items, func(policy v1alpha1.ScalingPolicy) bool {
		target := policy.Spec.TargetRef
		return target.Name != name || !strings.EqualFold(workload.KindOf(target).Kind, schema.ParseGroupKind(kind).Kind)
	})
	switch len(found) {
	case 0:
		return nil, usageError{fmt.Errorf("namespace %s has no ScalingPolicy for %q; give a policy's NAME or a workload's KIND/NAME, and its namespace with -n", c.namespace, kind+"/"+name)}
	case 1:
		return &found[0], nil
	}
	return nil, fmt.Errorf("%s/%s has %d policies, such as %s and %s; name one", kind, name, len(found), found[0].Name, found[1].Name)
}

// scalingJobViews has none for a cluster whose CRDs are of an earlier release.
func (c *connection) scalingJobViews(ctx context.Context) (views []v1alpha1.ScalingPolicy, _ error) {
	var list v1alpha1.ScalingJobList
	if err := c.client.List(ctx, &list, client.InNamespace(c.namespace)); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		views = append(views, *scalingjob.View(&list.Items[i]))
	}
	return views, nil
}

func (f *explainFlags) explainJob(cmd *cobra.Command, conn *connection, job *v1alpha1.ScalingJob, progress *terminal.Progress) error {
	if f.folder != "" {
		return usageError{errors.New("only a ScalingPolicy can be recorded; leave out --record")}
	}
	ctx, view := cmd.Context(), scalingjob.View(job)
	answer, err := inquiry.Asker{Client: conn.client, Wait: f.wait, Shard: shard.Of(view)}.Ask(ctx, questionAbout(view, v1alpha1.TopicExplanation), job.UID)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err == nil && answer.Figures == nil {
		err = errors.New("the controller's answer is empty")
	}
	explanation := explain.OfScalingJob(job, conn.stored(ctx, view), answer, err, time.Now())
	progress.Stop()
	if f.format == formatJSON {
		return terminal.WriteJSON(cmd.OutOrStdout(), explanation)
	}
	return explanation.WriteText(cmd.OutOrStdout())
}
