package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (c *shopCluster) testNameIsFetchedOnce(t *testing.T) {
	c.create(`{apiVersion: %s, kind: ScalingJob, metadata: {namespace: monitoring, name: encode}, spec: {signals: {triggers: [{type: redis, metadata: {listName: videos}}]},
  jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: app}]}}}}}}`, v1alpha1.GroupVersion)
	var asked []string
	api := rest.CopyConfig(c.Config)
	api.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if _, inNamespace, found := strings.Cut(r.URL.Path, "/namespaces/"); found {
				asked = append(asked, strings.Split(inNamespace, "/")[1])
			}
			return next.RoundTrip(r)
		})
	})
	counted, err := client.New(api, client.Options{Scheme: c.Client.Scheme()})
	c.must(err)
	for _, want := range []struct{ namespace, argument, asked, finds string }{
		{"shop", "mine", "scalingpolicies", "mine"},
		{"shop", "tsp/mine", "scalingpolicies", "mine"},
		{"shop", "deployment/bounded", "scalingpolicies", "mine"},
		{"shop", "deployment.apps/bounded", "scalingpolicies", "mine"},
		{"shop", "statefulset/bounded", "scalingpolicies", ""},
		{"monitoring", "encode", "scalingpolicies scalingjobs", "scalingjob/encode"},
		{"monitoring", "tsj/encode", "scalingjobs", "scalingjob/encode"},
		{"monitoring", "tsp/encode", "scalingpolicies", ""},
		{"shop", "missing", "scalingpolicies scalingjobs", ""},
	} {
		asked = nil
		policy, _, err := (&connection{api, counted, want.namespace}).policyOrJob(t.Context(), want.argument)
		if !slices.Equal(asked, strings.Fields(want.asked)) || (err != nil) != (want.finds == "") || err == nil && policy.Name != want.finds {
			t.Errorf("asked for %q, got %v, %v; want %+v", asked, policy, err, want)
		}
	}
}

// Replaying a workload's history is most of migrate's time.
func (c *shopCluster) testMigrateReadsOnlyTheHistoryThatItPrints(t *testing.T) {
	queries := func(args ...string) int64 {
		before := c.queries.Load()
		c.run(t, append([]string{"migrate"}, args...)...)
		return c.queries.Load() - before
	}
	// Only shop has autoscalers.
	if ofShop, ofAll := queries("-n", "shop"), queries("-A"); ofAll != ofShop {
		t.Errorf("%d queries for shop, and %d for all namespaces", ofShop, ofAll)
	}
}
