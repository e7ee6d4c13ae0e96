package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/internal/controller/leader"
)

const inBlue = "labels: {autoscaling.trimtab.dev/shard: blue}"

func TestAPolicyThatNoControllerHasTakenUp(t *testing.T) {
	t.Parallel()
	old, young := metadata(policy, `creationTimestamp: "2026-01-05T11:00:00Z"`), metadata(policy, `creationTimestamp: "2026-01-05T11:59:30Z"`)
	released := `observedGeneration: 1, conditions: [{type: Ready, status: "False", reason: AwaitingShard, lastTransitionTime: "2026-01-05T11:50:00Z"}]`
	expect(t, examine(t, Options{}, web, metadata(old, inBlue)), "AutoscalerFailing!", "shard blue", "60m", "--shard=blue")
	expect(t, examine(t, Options{}, web, old), "AutoscalerFailing!", "without --shard")
	expect(t, examine(t, Options{}, web, status(metadata(old, inBlue), released)), "AutoscalerFailing!", "10m")
	expect(t, examine(t, Options{}, web, status(metadata(old, inBlue), "observedGeneration: 1, shard: green")), "AutoscalerFailing", "from shard green")
	expect(t, examine(t, Options{}, web, status(metadata(old, inBlue), "observedGeneration: 1, shard: blue")), "")
	expect(t, examine(t, Options{}, web, metadata(young, inBlue)), "")
}

func TestAPolicyThatWaitsForItsShardDoesNotBlameItsHPA(t *testing.T) {
	t.Parallel()
	waiting := status(metadata(edit(policy, "mode: Apply", "mode: Apply, adopt: true"), inBlue),
		`observedGeneration: 1, conditions: [{type: Ready, status: "False", reason: AwaitingShard, lastTransitionTime: "2026-01-05T11:59:30Z"}]`)
	held := metadata(spec(hpa, "behavior: {scaleUp: {selectPolicy: Disabled}, scaleDown: {selectPolicy: Disabled}}"),
		`annotations: {autoscaling.trimtab.dev/adopted: '{"policy":"web"}'}`)
	expect(t, examine(t, Options{}, web, waiting, held), "AutoscalerFailing", "ScalingPolicy web reports Ready=False", "--shard=blue")
}

func TestTheStopSwitchIsReportedOnce(t *testing.T) {
	t.Parallel()
	stopped := status(policy, `conditions: [{type: Ready, status: "True", reason: Stopped, message: "All writes are stopped"}]`)
	shop, itsPolicy := edit(web, "{name: web}", "{name: shop}"), edit(stopped, "{name: web}", "{name: shop}", "{name: web}", "{name: shop}")
	expect(t, examine(t, Options{}, web, stopped, shop, itsPolicy), "Paused", "All writes are stopped", "1 other workload", "metadata.name=trimtab-stop")
}

func TestAShardThatHasStoppedIsToldByItsLease(t *testing.T) {
	w := newTestNamespace(t)
	name := "green"
	labelled := metadata(policy, "labels: {autoscaling.trimtab.dev/shard: "+name+"}")
	w.create("someone", web, labelled)
	served := w.parse(labelled)
	w.must(w.Client.Status().Patch(t.Context(), served, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"shard":%q}}`, name))))
	held := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: served.GetNamespace(), Name: "trimtab-shard-" + name, Labels: map[string]string{leader.ScopeLabel: "all"}}}
	w.must(w.Client.Create(t.Context(), held))
	for age, want := range map[time.Duration]bool{0: false, time.Hour: true} {
		held.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-age)))
		w.must(w.Client.Update(t.Context(), held))
		findings := fmt.Sprint(w.examine(w.Config).Findings)
		if strings.Contains(findings, held.Name+" was last renewed") != want {
			t.Errorf("with a Lease renewed %v ago, got %s", age, findings)
		}
	}
	held.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))
	w.must(w.Client.Update(t.Context(), held))
	w.must(w.Client.Status().Patch(t.Context(), served, client.RawPatch(types.MergePatchType,
		[]byte(`{"status":{"adopted":{"kind":"HorizontalPodAutoscaler","name":"web","minReplicas":1,"maxReplicas":3,"held":true}}}`))))
	if findings := w.examine(w.Config).Findings; !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error && strings.Contains(f.Cause, "hand-back") }) {
		t.Errorf("a held HPA with no controller is an error, but got %v", findings)
	}
}
