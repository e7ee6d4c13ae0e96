package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	admissionregistrationac "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/cached"
)

const (
	// namespacesCondition is the one match condition that Trimtab writes. The manifests leave it out, and the list is
	// merged by name, so a deploy tool neither removes it nor takes it for drift.
	namespacesCondition = "namespace-has-a-policy"
	// maxListedNamespaces keeps the expression under CEL's 100,000 characters.
	maxListedNamespaces = 1000
	requestTimeout      = 10 * time.Second
	// listingGap lets one write add many namespaces, since the API server compiles the whole list anew. By then
	// the cache shows the last write.
	listingGap = 500 * time.Millisecond
)

// listing is the last write of the list of namespaces. Its lock is held over the next.
type listing struct {
	mu sync.Mutex
	at time.Time
}

// listNow is narrow for a probe that has failed. It says whether the API server may yet have to follow a write.
func (h *Webhook) listNow(ctx context.Context) bool {
	if h.narrow(ctx) != nil {
		return false
	}
	h.listing.mu.Lock()
	defer h.listing.mu.Unlock()
	return time.Since(h.listing.at) <= configurationDelay
}

// allButNamespaces stands for the rest of a configuration, whose change calls for new probes.
func allButNamespaces(configuration *admissionregistrationv1.MutatingWebhookConfiguration) string {
	rest := admissionregistrationv1.MutatingWebhookConfiguration{Webhooks: configuration.DeepCopy().Webhooks}
	for i := range rest.Webhooks {
		hook := &rest.Webhooks[i]
		hook.MatchConditions = slices.DeleteFunc(hook.MatchConditions, func(c admissionregistrationv1.MatchCondition) bool { return c.Name == namespacesCondition })
	}
	encoded, _ := rest.Marshal() // It fails for no value of this type.
	return string(encoded)
}

// narrow has the API server call the webhook only in the namespaces where a policy needs it.
func (h *Webhook) narrow(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	last := &h.listing
	last.mu.Lock()
	defer last.mu.Unlock()
	time.Sleep(time.Until(last.at.Add(listingGap)))
	policies, err := cached.Policies(ctx, h.cache, cached.Where{})
	if err != nil {
		return fmt.Errorf("list policies: %w", err)
	}
	if h.Competitors.ApplyForbidden {
		policies = nil
	}
	wanted := admissionregistrationv1.MatchCondition{Name: namespacesCondition, Expression: inNamespacesOf(policies)}
	var configuration admissionregistrationv1.MutatingWebhookConfiguration
	err = h.own.Get(ctx, client.ObjectKey{Name: h.Configuration}, &configuration)
	h.configuration.Store(new(allButNamespaces(&configuration)))
	if err != nil {
		return fmt.Errorf("read MutatingWebhookConfiguration %s; install it and its roles as the chart does, or leave out --webhook-address: %w", h.Configuration, err)
	}
	if !slices.ContainsFunc(configuration.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
		return hook.Name == webhookName && !slices.Contains(hook.MatchConditions, wanted)
	}) {
		return nil
	}
	patch, err := json.Marshal(new(admissionregistrationac.MutatingWebhookConfigurationApplyConfiguration).WithWebhooks(
		admissionregistrationac.MutatingWebhook().WithName(webhookName).WithMatchConditions(
			admissionregistrationac.MatchCondition().WithName(wanted.Name).WithExpression(wanted.Expression))))
	if err == nil {
		err = h.mgr.GetClient().Patch(ctx, &configuration, client.RawPatch(types.StrategicMergePatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("write MutatingWebhookConfiguration %s: %w", h.Configuration, err)
	}
	last.at = time.Now()
	return nil
}

func inNamespacesOf(policies []*v1alpha1.ScalingPolicy) string {
	namespaces := sets.New[string]()
	for _, policy := range policies {
		if !namespaces.Has(policy.Namespace) && (sizesAtBirth(policy) || keepsReplicas(policy)) {
			namespaces.Insert(policy.Namespace)
		}
	}
	switch {
	case namespaces.Len() == 0:
		return "false"
	case namespaces.Len() > maxListedNamespaces:
		return "true"
	}
	list, _ := json.Marshal(sets.List(namespaces)) // Strings always encode.
	return "request.namespace in " + string(list)
}

// sizesAtBirth says that the policy sizes new pods, the stop switch and competitors aside.
func sizesAtBirth(policy *v1alpha1.ScalingPolicy) bool {
	authority := actuator.Authorize(&policy.Spec, "", nil)
	return policy.DeletionTimestamp == nil && authority.SizesAtBirth()
}
