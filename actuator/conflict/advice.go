package conflict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// Finding is the reason and message of a condition. The message changes only when the fix does.
type Finding struct {
	Reason  v1alpha1.Reason
	Message string
}

func (by writer) conflictReason() v1alpha1.Reason {
	switch by.tool {
	case argoCD, fluxKustomization, fluxHelmRelease:
		return v1alpha1.ReasonGitOpsRevertsScaling
	case operator:
		return v1alpha1.ReasonOwnerResetsReplicas
	default:
		return v1alpha1.ReasonChangesReverted
	}
}

// fix says how to stop the writer from setting these fields, which are all of one part.
func (by writer) fix(input Input, fields []field) string {
	p, w := fields[0].part, input.Workload
	switch {
	case by.tool == operator:
		ref := owner(p.holder(w))
		if ref == nil {
			return "Configure the operator not to set the field."
		}
		if workload.IsCanary(ref) {
			return "Flagger copies this workload from the Canary's target. Let the autoscaler that the Canary names scale it, and set the policy's mode to Recommend."
		}
		return fmt.Sprintf("Scale the owner instead: set the policy's targetRef to {apiVersion: %s, kind: %s, name: %s}. "+
			"If that kind has no scale subresource, or to size its pods, declare its fields in the controller's configuration.", ref.APIVersion, ref.Kind, ref.Name)
	case p == partInPlace:
		return "Configure it to patch or apply the workload instead of replacing it (in Argo CD, remove Replace=true), or set the policy's resize to Never."
	case by.tool == kubectlOther:
		return "To scale the workload by hand, set the policy's pause: {}, or pause: {replicas: N} for a fixed number of replicas."
	case p == partTemplate:
		return by.resourcesFix(input, fields)
	}
	return by.replicasFix(input, fields[0])
}

func (by writer) replicasFix(input Input, replicas field) string {
	w, gitOps := input.Workload, input.Policy.Spec.GitOps
	// A pull request would put back replicas that were removed.
	baseline := gitOps != nil && gitOps.BaselineReplicas
	switch rule := by.ignoreRule(&w.Object, replicas.path.Pointer()); {
	case by.tool == argoCD && !by.serverSide:
		return rule + " Leave the field in Git: a client-side sync without it resets replicas to 1."
	case by.tool == argoCD:
		return rule
	case by.tool == fluxKustomization && baseline:
		return rule + " Or turn off spec.gitops.baselineReplicas, and remove the field from the manifest in Git while the policy is Applying."
	case by.tool == fluxKustomization:
		return rule + " Or remove the field from the manifest in Git, which keeps the current replicas while the policy is Applying."
	case baseline:
		return "Turn off spec.gitops.baselineReplicas. " + by.removalFix(w, replicas)
	}
	return by.removalFix(w, replicas)
}

// ignoreRule gives the setting that has Argo CD or a Flux Kustomization keep live values, and nothing for any other writer.
func (by writer) ignoreRule(object *workload.Object, pointers string) string {
	switch by.tool {
	case argoCD:
		return fmt.Sprintf("In the Application's spec, add ignoreDifferences: [{group: %s, kind: %s, name: %s, jsonPointers: [%s]}] "+
			"and syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}.", object.GVK.Group, object.GVK.Kind, object.Name, pointers)
	case fluxKustomization:
		return fmt.Sprintf("From kustomize-controller 1.9, add to the Kustomization's spec ignore: [{target: {kind: %s, name: %s}, paths: [%s]}].",
			object.GVK.Kind, object.Name, pointers)
	default:
		return ""
	}
}

// removalFix says how to remove the replicas from what the writer applies, without resetting them.
func (by writer) removalFix(w *workload.Workload, replicas field) string {
	switch {
	case by.tool == fluxHelmRelease:
		fix := fmt.Sprintf("Add to the HelmRelease's spec postRenderers: [{kustomize: {patches: [{target: {kind: %s, name: %s}, "+
			"patch: '[{op: remove, path: %s}]'}]}}]. Ignore rules under driftDetection do not cover upgrades.", w.GVK.Kind, w.Name, replicas.path.Pointer())
		if !by.serverSide {
			fix += " The next client-side upgrade then scales the workload to 1 replica, so do it at a quiet time."
		}
		return fix
	case by.tool == helm && by.serverSide:
		return "Remove the field from the chart."
	case by.tool == helm:
		return "Remove the field from the chart, and release that with Helm 4's `helm upgrade --server-side=true`. A client-side upgrade would scale the workload to 1 replica."
	case by.tool == kubectlApply && by.serverSide:
		return "Remove the field from the manifest."
	case by.tool == kubectlApply:
		return "Remove the field from the manifest. Run `kubectl apply set-last-applied -f FILE` before you apply it, or that apply scales the workload to 1 replica."
	case by.serverSide:
		return "Remove the field from what it applies."
	}
	return "Configure it not to set the field, or remove replicas from the policy."
}

func (by writer) resourcesFix(input Input, fields []field) string {
	if input.Workload.Batch {
		return "With the webhook and the policy's resize set to Auto, a Job's pods get their size and the template is not changed. " +
			"Without the webhook, set spec.gitops and mode: Propose, so that sizes go through Git."
	}
	const inPlace = "Set the policy's resize to InPlace, which does not change the template. "
	if input.Policy.Spec.GitOps != nil {
		return inPlace + "Merging the policy's pull request then brings the template up to date. If pods cannot be resized in place, set mode to Propose. " +
			"Do not add an ignore rule for the resources: it would prevent merged sizes from being deployed."
	}
	// On a custom kind, an ignore rule inside the list of containers keeps Argo CD from syncing their images too.
	rule := by.ignoreRule(input.Workload.TemplateHolder(), blocks(fields, func(f field) string { return f.path.Pointer() }))
	if rule != "" && input.Workload.Fields.Mergeable {
		return inPlace + "If pods cannot be resized in place, you can add an ignore rule. Then no size from Git is deployed, " +
			"not even one that Trimtab proposed. " + rule
	}
	return inPlace + "If pods cannot be resized in place, set spec.gitops and mode: Propose, so that sizes go through Git. " +
		"Or remove the requests and limits from the manifest. That removes the limits permanently, and the next release's pods have no requests until Trimtab sizes them."
}

// blocks lists the fields, with a container's requests and limits as one.
func blocks(fields []field, name func(field) string) string {
	var names []string
	for _, f := range fields {
		names = append(names, name(f.block()))
	}
	return strings.Join(slices.Compact(names), ", ")
}
