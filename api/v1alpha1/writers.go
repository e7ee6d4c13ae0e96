package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Reasons for ConditionConflict while a writer is not an autoscaler.
const (
	// ReasonGitOpsRevertsScaling means that Argo CD or Flux keeps undoing Trimtab's changes.
	ReasonGitOpsRevertsScaling Reason = "GitOpsRevertsScaling"
	// ReasonOwnerResetsReplicas means that the operator which owns the target keeps undoing Trimtab's changes.
	ReasonOwnerResetsReplicas Reason = "OwnerResetsReplicas"
	// ReasonChangesReverted means that some other writer keeps undoing Trimtab's changes.
	ReasonChangesReverted Reason = "ChangesReverted"
)

// Reasons for ConditionReleaseSafe.
const (
	// ReasonReleaseWouldFail means that a server-side apply would conflict with a value of Trimtab's.
	ReasonReleaseWouldFail Reason = "ReleaseWouldFail"
	// ReasonReleaseWouldReset means that a release would overwrite a value of Trimtab's.
	ReasonReleaseWouldReset Reason = "ReleaseWouldReset"
)

// TakenField is a field that a deploy tool declares, although the workload's managedFields no longer
// say so, because the value has been changed since.
type TakenField struct {
	// The field's path, such as .spec.replicas.
	Field string `json:"field"`
	// The tool's field manager.
	Manager string `json:"manager"`
	// When the tool last changed the workload. Its next change shows whether it still declares the field.
	// +optional
	LastWriteTime metav1.Time `json:"lastWriteTime,omitzero"`
}
