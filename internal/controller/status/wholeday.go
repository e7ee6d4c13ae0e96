package status

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

const (
	// materialSizeChange is the share by which a value of the whole-day size must move to be reported.
	materialSizeChange = 0.1
	// wholeDayWaits is how long a whole-day size waits for a write of the status that is made anyway. A larger one does
	// not, unless the pods are scaled live.
	wholeDayWaits = time.Hour
)

// reportWholeDay gives `trimtab edit` its size, for a policy that has no status.gitops. It comes after all but the cost.
func (b *builder) reportWholeDay() {
	since := b.Timers.newWholeDaySince
	b.Timers.newWholeDaySince = time.Time{}
	old, edited := b.status.WholeDay, b.Retargeted || b.Before.ObservedGeneration != b.Policy.Generation
	switch {
	case b.spec.GitOps.HasRepository(), b.Lasting == nil && edited:
		b.status.WholeDay = nil
		return
	case b.Lasting == nil, old != nil && !edited && !b.Lasting.Informed && b.Evaluation.Decision.Reason != v1alpha1.ReasonOOMKilled:
		return
	}
	next := b.wholeDay()
	if old == nil || edited {
		b.status.WholeDay = next
		return
	}
	switch grown, shrunk := exceeds(next, old), exceeds(old, next); {
	case !grown && !shrunk:
	case grown && !b.Authority.Applies(), !equality.Semantic.DeepEqual(b.status, b.Before), !since.IsZero() && b.Now.Sub(since).Abs() >= wholeDayWaits:
		b.status.WholeDay = next
	case since.IsZero():
		b.Timers.newWholeDaySince = b.Now
	default:
		b.Timers.newWholeDaySince = since
	}
}

func (b *builder) wholeDay() *v1alpha1.GitShape {
	lasting, obs, shape := b.Lasting, b.Evaluation.Observation, &v1alpha1.GitShape{}
	for _, c := range lasting.Containers {
		shape.Containers = append(shape.Containers, v1alpha1.ContainerSize{Name: c.Name, Requests: workload.SharedQuantities(c.Request), Limits: workload.SharedQuantities(c.Limit)})
	}
	shape.Size = SizeText(shape.Containers)
	switch {
	case b.spec.Replicas == nil || obs.Rules.ScaledByOthers:
	case lasting.PeakReplicas == 0:
		shape.Replicas = new(obs.Replicas)
	case b.spec.Mode == v1alpha1.ModeApply:
		shape.Replicas = new(int32(math.Round(lasting.UsualReplicas)))
	default:
		shape.Replicas = new(lasting.PeakReplicas)
	}
	return shape
}

// exceeds reports whether a has a value that b lacks, or has clearly less of.
func exceeds(a, b *v1alpha1.GitShape) bool {
	above := func(a, b corev1.ResourceList) bool {
		for name, amount := range a {
			if amount.AsApproximateFloat64() > (1+materialSizeChange)*new(b[name]).AsApproximateFloat64() {
				return true
			}
		}
		return false
	}
	for _, size := range a.Containers {
		if other := workload.FindSize(b.Containers, size.Name); other == nil || above(size.Requests, other.Requests) || above(size.Limits, other.Limits) {
			return true
		}
	}
	return a.Replicas != nil && (b.Replicas == nil || float64(*a.Replicas) > (1+materialSizeChange)*float64(*b.Replicas))
}
