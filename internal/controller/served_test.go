package controller

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator/admission"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// This shard watches the whole cluster, so no other test runs beside it.
func TestAShardCachesOnlyItsNamespacesAndUsesTheDefaultShardsWebhook(t *testing.T) {
	s, other := withWebhook(setScene(t)), setScene(t)
	s.NeedsResize(t)
	other.want(3, 0.1)
	other.run(web, "")
	other.expectDeployment("3 x 100m/64Mi")
	s.hold()
	s.run(web, "")

	blue := s.member("blue", 5)
	blue.options.Namespaces, blue.options.Webhook, blue.options.UseWebhook = nil, admission.Endpoint{}, true
	blue.options.handOverTimeout = time.Hour
	var sizedAtBirth atomic.Bool
	decide := blue.options.decide
	blue.options.decide = func(policy *v1alpha1.ScalingPolicySpec, state *optimizer.State, obs *optimizer.Observation) optimizer.Decision {
		sizedAtBirth.Store(obs.SizedAtBirth)
		return decide(policy, state, obs)
	}
	blue.start()
	s.relabel("web", "blue")
	s.expectDeployment("5 x 100m/64Mi")
	s.want(5, 0.7)
	s.expectPods(5, "700m/64Mi")
	s.eventually(func() error { return expect("the shard relies on the webhook", sizedAtBirth.Load(), true) })
	s.expectBirth(s.nextPod(), "700m/64Mi")
	s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonApplying)

	var held appsv1.Deployment
	s.must(s.Client.Get(s.Context(), client.ObjectKey{Namespace: other.namespace, Name: "web"}, &held))
	s.must(errors.Join(
		expect("lists of its own Deployments", len(blue.sent("GET", "/deployments?fieldSelector=metadata.namespace%3D"+s.namespace)), 1),
		expect("requests for another shard's namespace", len(blue.sent("", other.namespace)), 0),
		expect("the other shard still holds its workload", workload.Holds(&held.ObjectMeta, nil), true),
	))
}
