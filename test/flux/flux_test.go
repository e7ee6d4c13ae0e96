//go:build e2e

package flux_test

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fluxcd/pkg/ssa"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

const (
	interval  = 2 * time.Minute
	intervals = 10
)

// surge brings more load than this many pods of 500m can serve, so the policy's maximum is the answer.
func (r *rig) surge(count int32) {
	r.Helper()
	r.load.Store(600 * int64(count))
	r.awaitReplicas(count)
}

func (r *rig) always(history []*appsv1.Deployment, count int32) {
	r.Helper()
	for _, d := range history {
		r.must(expect("replicas throughout", *d.Spec.Replicas, count))
	}
}

func container(d *appsv1.Deployment) string {
	c := d.Spec.Template.Spec.Containers[0]
	return c.Image + " " + c.Resources.Requests.Cpu().String()
}

// settle waits out a rollout's start, when the revision annotation changes and Flux would take that for drift.
func (r *rig) settle() {
	r.until(func() error {
		d := r.deployment()
		return expect("observed generation", d.Status.ObservedGeneration, d.Generation)
	})
}

// merge makes the edit that a pull request of Trimtab's would.
func (r *rig) merge(cpu string) {
	size := manifests.Size{Containers: []v1alpha1.ContainerSize{{Name: "app", Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}}
	repository := fstest.MapFS{"web.yaml": {Data: []byte(r.git)}}
	edits, err := manifests.NewIndex(repository).Edit(v1alpha1.GitLocation{}, manifests.TargetOf(workload.FromBuiltin(r.deployment())), size)
	r.must(err)
	r.git = string(edits["web.yaml"])
}

func TestASurgeIsRevertedWithoutTheAdvisedRuleAndHoldsWithIt(t *testing.T) {
	r := newRig(t, "replicas: {max: 3}, resize: Never")
	r.surge(3)

	history := r.record()
	for range intervals {
		r.pass(interval)
		r.must(expect("Flux's action", r.reconcile(), ssa.ConfiguredAction))
		r.awaitReplicas(3)
	}
	reverts := 0
	for _, d := range history() {
		r.must(expect("container", container(d), "web:1 500m"))
		if *d.Spec.Replicas == 1 {
			reverts++
		}
	}
	r.must(expect("reverts", reverts, intervals))
	advice := r.condition(v1alpha1.ConditionConflict, v1alpha1.ReasonGitOpsRevertsScaling)
	t.Logf("without the rule, %d intervals reverted the surge %d times: %s", intervals, reverts, advice)
	r.must(expect("Flux is named", strings.HasPrefix(advice, `Flux (Kustomization "flux-system/apps")`), true))

	r.follow(advice)
	history = r.record()
	for range intervals {
		r.pass(interval)
		r.must(expect("Flux's action", r.reconcile(), ssa.UnchangedAction))
	}
	r.must(expect("generations of the Deployment", len(history()), 1))
	r.condition(v1alpha1.ConditionConflict, "")
	t.Logf("with it, %d intervals wrote nothing", intervals)

	// The rule hides neither a release nor a merged size, and neither of those resets the count.
	history = r.record()
	r.git = strings.Replace(r.git, "web:1", "web:2", 1)
	r.merge("450m")
	r.reconcile()
	r.must(expect("container", container(r.deployment()), "web:2 450m"))
	r.settle()
	r.must(expect("Flux's next action", r.reconcile(), ssa.UnchangedAction))
	r.always(history(), 3)
}

func TestReplicasLeaveGitAndThenThePolicyLeavesWithThirtyThroughout(t *testing.T) {
	r := newRig(t, "replicas: {max: 30}, resize: Never")
	r.surge(30)
	history := r.record()
	r.git = strings.Replace(r.git, "  replicas: 1\n", "", 1)
	for range 3 {
		r.reconcile()
		r.pass(interval)
	}
	r.must(r.Client.Delete(t.Context(), r.policy()))
	cluster.Eventually(t, func() error {
		return expect("the policy is gone", apierrors.IsNotFound(r.Client.Get(t.Context(), r.key(), &v1alpha1.ScalingPolicy{})), true)
	})
	r.git = strings.Replace(r.git, "web:1", "web:2", 1)
	r.must(expect("Flux's action", r.reconcile(), ssa.ConfiguredAction))
	r.always(history(), 30)
}

func TestARevertedTemplateIsNoWarAndItsRuleCostsWhatTheAdviceSays(t *testing.T) {
	r := newRig(t, "resize: Rollout, containers: [{name: app, controlledResources: [cpu], cpu: {min: 800m, max: 800m}}]")
	resized := func() error { return expect("container", container(r.deployment()), "web:1 800m") }
	r.until(resized)
	history := r.record()
	for range intervals {
		r.reconcile()
		for range 4 {
			r.pass(interval / 4)
		}
	}
	writes, all := 0, history()
	for i := 1; i < len(all); i++ {
		if container(all[i]) == "web:1 800m" && container(all[i-1]) != container(all[i]) {
			writes++
		}
	}
	t.Logf("Trimtab wrote the template %d more times in %d intervals", writes, intervals)
	if writes > 2 {
		t.Error("want at most two")
	}

	r.follow(r.condition(v1alpha1.ConditionConflict, v1alpha1.ReasonGitOpsRevertsScaling))
	r.pass(time.Hour)
	r.until(resized)
	r.settle()
	r.must(expect("Flux's action", r.reconcile(), ssa.UnchangedAction))
	r.git = strings.Replace(r.git, "web:1", "web:2", 1)
	r.merge("900m")
	r.reconcile()
	r.must(expect("container, with the merged size hidden", container(r.deployment()), "web:2 800m"))
}
