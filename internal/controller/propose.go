package controller

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

type proposer struct{}

type proposal struct{}

func (r *reconciler) setUpGit(manager.Manager) error { return nil }

// specToDecideBy is the policy as the optimizer is to see it.
func (p *pass) specToDecideBy(*optimizer.Observation) *v1alpha1.ScalingPolicySpec {
	return &p.policy.Spec
}
