package controller

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops"
	"github.com/trimtab-autoscaler/trimtab/internal/secrets"
	"github.com/trimtab-autoscaler/trimtab/internal/writers"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// proposal is what a session remembers of its latest Decision for Git.
type proposal struct {
	// notes say what that Decision had to leave alone, and why.
	notes []string
}

func (r *reconciler) setUpGit(mgr manager.Manager) error {
	r.git = gitops.NewProposer(r.lifetime, r.Config.GitOps, secrets.NewReader(mgr.GetAPIReader()), r.Clock, r.wake)
	r.background.Go(r.git.Wait)
	return nil
}

// specToDecideBy is the policy as the optimizer is to see it. In Propose mode a size arrives only by
// a rollout, and has to suit the replicas that Git or another autoscaler will run.
func (p *pass) specToDecideBy(obs *optimizer.Observation) *v1alpha1.ScalingPolicySpec {
	p.proposal.notes = nil
	if p.policy.Spec.Mode != v1alpha1.ModePropose {
		return &p.policy.Spec
	}
	for _, rival := range p.rivalry {
		if rival.Kind == writers.RivalHPA || rival.Kind == writers.RivalScaledObject {
			obs.Rules.ScaledByOthers = true
			p.spareUtilisation(obs, rival)
		}
	}
	spec := p.policy.Spec
	if spec.Resize != v1alpha1.ResizeNever {
		spec.Resize = v1alpha1.ResizeRollout
	}
	if baseline := spec.GitOps != nil && spec.GitOps.BaselineReplicas; !baseline || obs.Rules.ScaledByOthers {
		spec.Replicas = nil
		if baseline {
			p.proposal.notes = append(p.proposal.notes, "No replica count is proposed, because another autoscaler sets it.")
		}
	}
	return &spec
}

// spareUtilisation fixes the requests that a rival measures its load against.
func (p *pass) spareUtilisation(obs *optimizer.Observation, rival writers.Rival) {
	obs.Rules.Containers = slices.Clone(obs.Rules.Containers)
	for _, c := range obs.Containers {
		i := slices.IndexFunc(obs.Rules.Containers, func(rules optimizer.ContainerRules) bool { return rules.Name == c.Name })
		if i < 0 {
			i, obs.Rules.Containers = len(obs.Rules.Containers), append(obs.Rules.Containers, optimizer.ContainerRules{Name: c.Name})
		}
		if rival.Utilisation.CPU {
			obs.Rules.Containers[i].CPU = optimizer.ChangeNever
		}
		if rival.Utilisation.Memory {
			obs.Rules.Containers[i].Memory = optimizer.ChangeNever
		}
	}
	var spared []string
	if rival.Utilisation.CPU {
		spared = append(spared, "CPU")
	}
	if rival.Utilisation.Memory {
		spared = append(spared, "memory")
	}
	if len(spared) > 0 {
		p.proposal.notes = append(p.proposal.notes, fmt.Sprintf(
			"No change to %s is proposed, because %s %s scales on its utilisation: another request would change the replica count and not the cost. Give it an AverageValue target, or let Trimtab replace it.",
			strings.Join(spared, " or "), rival.Kind, rival.Name))
	}
}

// rivalsInTheWay leaves out those that Propose mode works beside: the ones that set only the count.
func (p *pass) rivalsInTheWay() []writers.Rival {
	if p.policy.Spec.Mode != v1alpha1.ModePropose {
		return p.rivalry
	}
	return slices.DeleteFunc(slices.Clone(p.rivalry), func(r writers.Rival) bool { return r.Kind == writers.RivalHPA || r.Kind == writers.RivalScaledObject })
}

// gitHold says, as a clause, why nothing may be written to the repository.
func (p *pass) gitHold() string {
	spec := &p.policy.Spec
	switch rivals := p.rivalsInTheWay(); {
	case spec.Mode != v1alpha1.ModeApply && spec.Mode != v1alpha1.ModePropose:
		return "requests are opened only if spec.mode is Apply or Propose"
	case p.stop != "":
		return "the stop switch is on"
	case spec.Pause != nil:
		return "spec.pause is set"
	case len(rivals) > 0:
		return fmt.Sprintf("%s %s also scales the workload", rivals[0].Kind, rivals[0].Name)
	}
	return ""
}

// holdGit takes effect before there is a Decision on the new state of things.
func (p *pass) holdGit() {
	if why := p.gitHold(); why != "" && p.policy.Spec.GitOps.HasRepository() {
		p.git.Hold(client.ObjectKeyFromObject(p.policy), why)
	}
}

// propose hands the latest Decision over to be proposed, and reports what is known of Git. It does not wait.
func (p *pass) propose() {
	if !p.policy.Spec.GitOps.HasRepository() {
		p.git.Forget(client.ObjectKeyFromObject(p.policy))
		p.status.GitOps = nil
		p.set(v1alpha1.ConditionGitHealthy, metav1.ConditionFalse, finding{})
		p.set(v1alpha1.ConditionGitCurrent, metav1.ConditionFalse, finding{})
		return
	}
	report := p.git.Sync(gitops.Input{
		Policy: p.policy, Target: p.target, Observation: &p.latest.observation, Decision: &p.latest.decision,
		Applies: p.applies(), Hold: p.gitHold(), Notes: p.proposal.notes,
	})
	p.status.GitOps = report.Status
	healthy, current := finding{report.Healthy.Reason, report.Healthy.Message}, finding{report.Current.Reason, report.Current.Message}
	switch healthy.reason {
	case "":
		// After a restart, the conditions stand until the repository has been tried.
		return
	case v1alpha1.ReasonGitUnavailable:
		healthy = p.steady(v1alpha1.ConditionGitHealthy, healthy)
	default:
	}
	p.set(v1alpha1.ConditionGitHealthy, statusOf(healthy.reason == v1alpha1.ReasonGitRead), healthy)
	p.set(v1alpha1.ConditionGitCurrent, statusOf(current.reason == v1alpha1.ReasonGitMatches), current)
}

func statusOf(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}
