package doctor

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

// webhookNotWorking goes by the policy's status. Only the controller knows whether it is meant to have a webhook, and
// it tries the whole way from the API server, which a user may have no right to.
func webhookNotWorking(s *Snapshot, w *target) (found []Finding) {
	for _, a := range w.scalersThat(func(a *autoscaler) bool { return a.Policy != nil && a.Active }) {
		c := a.condition(v1alpha1.ConditionNewPodsSized)
		if c.Status != metav1.ConditionFalse || s.withoutController(a) != nil {
			continue
		}
		f := s.fix()
		if c.Reason == string(v1alpha1.ReasonWebhookUnreachable) {
			f.say("The webhook must be listed here, with a caBundle and a namespaceSelector that selects the namespace:")
			f.kubectl("get", "mutatingwebhookconfigurations", "--output=yaml")
			f.say("Its Service must have endpoints, and no firewall or network policy may block the API server from reaching their port:")
			f.kubectl("get", "endpointslices", "--all-namespaces", "--selector=kubernetes.io/service-name=trimtab-webhook")
		} else {
			f.say("If the message names a rule, change it or keep spec.containers within it. Otherwise check that the default shard runs, and replace the pod:").on(&a.Object, "describe")
		}
		found = append(found, Finding{
			Severity: Warning,
			Evidence: fmt.Sprintf("%s reports %s=False, %s: %s", a, c.Type, c.Reason, sentence(c.Message)),
			Cause:    "New pods are scheduled at the template's size and resized only afterwards, and pods that cannot be resized on their nodes are not evicted.",
			Fix:      f.String(),
		})
	}
	return found
}
