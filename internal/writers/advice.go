package writers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/workload"
)

// Finding is the reason and message of a condition. The message changes only when the fix does.
type Finding struct {
	Reason  v1alpha1.Reason
	Message string
}

func (by writer) fightReason() v1alpha1.Reason {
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
func (by writer) fix(w *workload.Workload, fields []field) string {
	p := fields[0].part
	switch {
	case by.tool == operator:
		ref := owner(p.holder(w))
		if ref == nil {
			return "Have the operator leave the field alone."
		}
		return fmt.Sprintf("Scale the owner instead: set the policy's targetRef to {apiVersion: %s, kind: %s, name: %s}. "+
			"If that kind has no scale subresource, or to size its pods, declare its fields in the controller's configuration.", ref.APIVersion, ref.Kind, ref.Name)
	case p == partInPlace:
		return "Have it patch or apply the workload rather than replace it (in Argo CD, drop Replace=true), or set the policy's resize to Never."
	case by.tool == byHand:
		return "To hold the workload by hand, set the policy's pause: {}, or pause: {replicas: N} for a fixed count."
	case p == partTemplate:
		return by.resourcesFix(w, fields)
	}
	return by.replicasFix(w, fields[0])
}

func (by writer) replicasFix(w *workload.Workload, replicas field) string {
	switch by.tool {
	case argoCD:
		return fmt.Sprintf("In the Application's spec, add ignoreDifferences: [{group: %s, kind: %s, name: %s, jsonPointers: [%s]}] "+
			"and syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}.", w.GVK.Group, w.GVK.Kind, w.Name, replicas.path.Pointer())
	case fluxKustomization:
		return fmt.Sprintf("Remove the field from the manifest in Git; or from kustomize-controller 1.9, add to the Kustomization's spec "+
			"ignore: [{target: {kind: %s, name: %s}, paths: [%s]}].", w.GVK.Kind, w.Name, replicas.path.Pointer())
	case fluxHelmRelease:
		return fmt.Sprintf("Add to the HelmRelease's spec postRenderers: [{kustomize: {patches: [{target: {kind: %s, name: %s}, "+
			"patch: '[{op: remove, path: %s}]'}]}}]. Ignore rules under driftDetection do not cover upgrades.", w.GVK.Kind, w.Name, replicas.path.Pointer())
	case helm:
		if by.serverSide {
			return "Remove the field from the chart."
		}
		return "Remove the field from the chart, and release that with Helm 4's `helm upgrade --server-side=true`: a client-side upgrade would reset the count to 1, once."
	case kubectlApply:
		if by.serverSide {
			return "Remove the field from the manifest."
		}
		return "Remove the field from the manifest, and run `kubectl apply set-last-applied -f FILE` before you apply it, or the count is reset to 1, once."
	default:
		if by.serverSide {
			return "Remove the field from what it applies."
		}
		return "Have it leave the field alone, or remove replicas from the policy."
	}
}

func (by writer) resourcesFix(w *workload.Workload, fields []field) string {
	const inPlace = "Set the policy's resize to InPlace, which leaves the template alone. Where pods cannot be resized in place, "
	// On a custom kind, an ignore rule inside the list of containers keeps Argo CD from syncing their images too.
	if by.tool == argoCD && w.Fields.Mergeable {
		holder := w.TemplateHolder()
		return inPlace + fmt.Sprintf("add to the Application's spec ignoreDifferences: [{group: %s, kind: %s, name: %s, jsonPointers: [%s]}] "+
			"and syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}.", holder.GVK.Group, holder.GVK.Kind, holder.Name,
			blocks(fields, func(f field) string { return f.path.Pointer() }))
	}
	return inPlace + "set it to Never and copy the recommended size into what it deploys; or remove the requests and limits there, " +
		"which drops the limits for good, and leaves that release's pods without requests until Trimtab sizes them again."
}

// blocks lists the fields, with a container's requests and limits as one.
func blocks(fields []field, name func(field) string) string {
	var names []string
	for _, f := range fields {
		names = append(names, name(f.block()))
	}
	return strings.Join(slices.Compact(names), ", ")
}
