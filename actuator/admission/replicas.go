package admission

import (
	"context"
	"errors"
	"fmt"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/actuator/conflict"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/quickjson"
)

// scalable is the part of a workload that says how many pods it wants.
type scalable struct {
	Spec scalableSpec `json:"spec"`
}

type scalableSpec struct {
	Replicas int32 `json:"replicas"`
}

// keepReplicas keeps a deploy tool from scaling down a workload that a policy scales. The controller would restore the
// replicas, but only after their pods had been deleted. Zero is deliberate, and passes.
func (h *Webhook) keepReplicas(ctx context.Context, request *webhook.AdmissionRequest) (webhook.AdmissionResponse, error) {
	var (
		// Left out, the replicas are 1.
		live, sent = scalable{scalableSpec{1}}, scalable{scalableSpec{1}}
		options    metav1.UpdateOptions
		unchanged  = webhook.Allowed("")
	)
	err := errors.Join(quickjson.Unmarshal(request.OldObject.Raw, &live), quickjson.Unmarshal(request.Object.Raw, &sent), quickjson.Unmarshal(request.Options.Raw, &options))
	if err != nil {
		return unchanged, fmt.Errorf("decode the workload: %w", err)
	}
	if sent.Spec.Replicas == 0 || sent.Spec.Replicas >= live.Spec.Replicas || !conflict.IsDeployTool(options.FieldManager) {
		return unchanged, nil
	}
	kind := schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind}
	policy, err := h.writerOf(ctx, request.Namespace, kind, request.Name)
	// An adopted autoscaler's chart sets the replicas only to turn its autoscaling off.
	if policy == nil || !keepsReplicas(policy) || policy.Status.Adopted != nil {
		return unchanged, err
	}
	return webhook.Patched("", jsonpatch.NewOperation("add", "/spec/replicas", live.Spec.Replicas)).WithWarnings(fmt.Sprintf(
		"%s %s stays at %d replicas, not %d, because ScalingPolicy %s scales it. Remove spec.replicas from its manifest. To scale by hand, use kubectl scale.",
		kind.Kind, request.Name, live.Spec.Replicas, sent.Spec.Replicas, policy.Name)), nil
}

// keepsReplicas says that the policy sets its workload's replicas, competitors aside.
func keepsReplicas(policy *v1alpha1.ScalingPolicy) bool {
	authority := actuator.Authorize(&policy.Spec, "", nil)
	return policy.DeletionTimestamp == nil && authority.KeepsReplicas()
}
