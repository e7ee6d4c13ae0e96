package status

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/optimizer/jobs"
)

func TestReadySaysThatJobsAreStartedOnlyWhileTheWorkIsKnown(t *testing.T) {
	for want, desired := range map[string]*int{"Jobs are started": new(0), "No Job is started": nil} {
		job := &v1alpha1.ScalingJob{Spec: v1alpha1.ScalingJobSpec{Mode: v1alpha1.ModeApply}}
		view := scalingjob.View(job)
		next := NextJob(&JobInput{Authority: actuator.Authorize(&view.Spec, "", nil), View: view, Before: &job.Status, Decision: &jobs.Decision{Desired: desired}, Size: &v1alpha1.JobSize{}})
		if ready := meta.FindStatusCondition(next.Conditions, string(v1alpha1.ConditionReady)); !strings.HasPrefix(ready.Message, want) {
			t.Errorf("got %q, want %q", ready.Message, want)
		}
	}
}
