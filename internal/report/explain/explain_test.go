package explain

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/journal"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

var monday = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func textOf(t *testing.T, e *Explanation, parts ...string) string {
	t.Helper()
	var out strings.Builder
	if err := e.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), part) {
			t.Errorf("want %q in:\n%s", part, &out)
		}
	}
	return out.String()
}

func policyOf(t *testing.T, spec string) *v1alpha1.ScalingPolicy {
	policy := &v1alpha1.ScalingPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	if err := yaml.UnmarshalStrict([]byte("{targetRef: {name: web}, "+spec+"}"), &policy.Spec); err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestARunningServiceHasNextBestShapesThatCarryItsLoad(t *testing.T) {
	load := simulator.Load{Start: monday, Step: time.Minute}
	for minute := range 4 * 60 {
		load.Rates = append(load.Rates, 500+150*math.Sin(float64(minute)/30))
	}
	c, policy := simulator.Threaded().Case("web", load), policyOf(t, "mode: Apply")
	spec := c.Policy()
	spec.TargetRef, spec.Mode = policy.Spec.TargetRef, policy.Spec.Mode
	policy.Spec = *spec
	var figures inquiry.Figures
	var state optimizer.State
	var needed float64
	watch := func(obs *optimizer.Observation, decision *optimizer.Decision) {
		optimizer.Decide(spec, &state, obs)
		figures.Journal.Note(spec, obs, decision, journal.Result{Written: true})
		if obs.Time.Sub(monday) < load.Duration()-time.Minute {
			return
		}
		before := state.Save()
		figures.Alternatives = optimizer.Alternatives(spec, &state, obs)
		if state.Save() != before {
			t.Error("weighing the alternatives changed the state")
		}
		used, _, _ := ledger.Usage(obs.Pods)
		figures.Decision, figures.Price, needed = *decision, ledger.PriceOf(obs), used.CPU
		figures.Current = ledger.ActualShape(obs)
	}
	world, err := simulator.NewWorld(c)
	if err == nil {
		_, err = world.Run(t.Context(), simulator.Contender{Autoscaler: &simulator.Trimtab{Policy: spec, Watch: watch}}, simulator.RunOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}

	e := FromController(policy, &figures, figures.Decision.Time.Add(4*time.Second))
	t.Log("\n" + textOf(t, e, "Decision, 4s ago", "SLO ", "requestRate", "target 200 ms", "COMPARED WITH RECOMMENDED", " alternative ", "applied"))
	nextBest := slices.DeleteFunc(slices.Clone(e.Shapes), func(s Shape) bool { return s.Role != RoleNextBest })
	if len(nextBest) != maxNextBest {
		t.Fatalf("got %d next-best shapes", len(nextBest))
	}
	for _, s := range nextBest {
		o := outlineOf(&s.Shape)
		cost := float64(o.Replicas) * ledger.Cost(figures.Price, o.Pod)
		if float64(o.Replicas)*o.Pod.CPU < needed || math.Abs(cost-s.CostPerHour) > 1e-9 || o.Near(outlineOf(&figures.Decision.Goal)) {
			t.Errorf("%+v is the goal, has less than the %v cores in use, or does not cost %v", s, needed, cost)
		}
	}
}

func TestAPodThatIsStillStartingDoesNotHideTheDecidedSize(t *testing.T) {
	policy := policyOf(t, "mode: Apply")
	sized := func(cores float64) []optimizer.Container {
		return []optimizer.Container{{Name: "app", Request: optimizer.Resources{CPU: cores, Memory: 32 << 20}}}
	}
	decided := optimizer.Shape{Replicas: 1, Containers: sized(0.065)}
	figures := inquiry.Figures{RecordedSince: monday, Decision: optimizer.Decision{Time: monday, Replicas: 1, Containers: decided.Containers, Goal: decided, Reason: v1alpha1.ReasonLearning}}
	figures.Journal.Note(&policy.Spec, &optimizer.Observation{Time: monday, Replicas: 1, Containers: decided.Containers}, &figures.Decision, journal.Result{})

	figures.Current = optimizer.Shape{Replicas: 1, Containers: sized(0.5)}
	textOf(t, FromController(policy, &figures, monday), "Stay at 1 × 65m/32Mi (Learning)", "The pods request 500m/32Mi on average")
	figures.Current = decided
	if text := textOf(t, FromController(policy, &figures, monday), "Stay at 1 × 65m/32Mi"); strings.Contains(text, "on average") || strings.Contains(text, "last 0s") {
		t.Errorf("there is nothing more to say than the size:\n%s", text)
	}
}

func TestAnUnknownSignalShowsItsLastValueAndItsAge(t *testing.T) {
	policy := policyOf(t, `mode: Apply, replicas: {max: 4}, containers: [{name: "*", cpu: {max: 500m}}], slo: {latency: {target: 250ms}},
  signals: {prometheus: {latency: q, requestRate: q},
   metrics: [{type: Pods, pods: {metric: {name: sessions}, target: {type: AverageValue, averageValue: "30"}}}]}`)
	policy.Status.Conditions = []metav1.Condition{
		{Type: "SignalsHealthy", Status: "False", Reason: "SourceTimeout", Message: "latency: no answer\x1b[2J"},
		{Type: "ReleaseSafe", Status: "False", Reason: "ReleaseWouldReset", Message: "The next release resets it."},
	}
	size := []optimizer.Container{{Name: "app", Request: optimizer.Resources{CPU: 0.5, Memory: 1 << 28}}}
	shape := optimizer.Shape{Replicas: 4, Containers: size}
	figures := inquiry.Figures{Current: shape, Decision: optimizer.Decision{Replicas: 4, Containers: size, Goal: shape, Reason: v1alpha1.ReasonSignalUnknown, Message: "Latency is unknown."}}
	for minute, latency := range []*float64{new(0.3), nil, nil} {
		now := monday.Add(time.Duration(minute) * time.Minute)
		figures.Decision.Time = now
		figures.Journal.Note(&policy.Spec, &optimizer.Observation{
			Time: now, Replicas: 4, Containers: size, LatencySeconds: latency, Pods: make([]optimizer.Pod, 4),
			Metrics: []optimizer.Metric{{Name: "metrics[0]", Pods: map[string]float64{"a": 10, "b": 20}, Sampled: now.Add(-40 * time.Second)}},
		}, &figures.Decision, journal.Result{Written: true})
	}

	e := FromController(policy, &figures, figures.Decision.Time)
	text := textOf(t, e, "Stay at 4 × 500m/256Mi (SignalUnknown)",
		"Why nothing changes - SignalUnknown: Latency is unknown. - SourceTimeout: latency: no answer",
		"spec.replicas.max: Replicas are at the maximum of 4.", "spec.containers[*].cpu.max: Container app is at its maximum of 500m.",
		"latency unknown 2m last known as 300 ms; target 250 ms", "requestRate unknown - not read",
		"metrics[0] sessions 30 40s sum of 2 of 4 pods; target 30 per replica",
		"2m 3 SignalUnknown no change", "ReleaseSafe=False (ReleaseWouldReset)")
	if strings.Contains(text, "\x1b") {
		t.Error("a message steers the terminal")
	}
}

func TestUsageThatIsShownIsNotCalledUnknown(t *testing.T) {
	policy := policyOf(t, `mode: Apply, replicas: {min: 2, max: 4}`)
	size := []optimizer.Container{{Name: "app", Request: optimizer.Resources{CPU: 0.5, Memory: 1 << 28}}}
	for missing, second := range map[string]time.Time{"in some pods": monday.Add(-time.Hour), "in pods that have finished starting": {}} {
		old := monday.Add(-time.Hour)
		obs := &optimizer.Observation{Time: monday, Replicas: 2, Containers: size, Pods: []optimizer.Pod{
			{Name: "a", Created: old, ReadySince: old, Containers: []optimizer.PodContainer{{Name: "app", Request: size[0].Request}}},
			{Name: "b", Created: cmp.Or(second, monday.Add(-10*time.Second)), ReadySince: second, Containers: []optimizer.PodContainer{
				{Name: "app", Request: size[0].Request, Usage: optimizer.Usage{CPU: new(0.2), Memory: new(int64(1 << 26))}},
			}},
		}}
		figures := inquiry.Figures{Current: ledger.ActualShape(obs), Decision: optimizer.Decide(&policy.Spec, &optimizer.State{}, obs)}
		figures.Journal.Note(&policy.Spec, obs, &figures.Decision, journal.Result{Written: true})
		textOf(t, FromController(policy, &figures, monday), "The CPU usage of container app "+missing+" is unknown", "cpu 200m 0s sum of 1 of 2 pods")
	}
}

func TestOnlyTheLatestDecisionsAreKept(t *testing.T) {
	var j journal.Journal
	for replicas := range int32(100) {
		j.Note(&v1alpha1.ScalingPolicySpec{}, &optimizer.Observation{Replicas: replicas}, &optimizer.Decision{Replicas: replicas + 1}, journal.Result{Written: true})
	}
	if len(j.Recent) != 12 || j.Recent[11].After.Replicas != 100 {
		t.Errorf("got %d entries, ending in %+v", len(j.Recent), j.Recent[len(j.Recent)-1])
	}
}

func TestAPolicyWithNoStatusSaysSoAndHasNoNullLists(t *testing.T) {
	e := FromCluster(policyOf(t, ""), Stored{}, errors.New("the controller is away"), monday)
	textOf(t, e, "mode Recommend", "Not live: the controller is away.", "No decision has been made yet")
	if text, err := json.Marshal(e); err != nil || strings.Contains(string(text), "null") {
		t.Errorf("%v: %s", err, text)
	}
}

func TestSignsOfHarmAndThePriceOfALimitAreShown(t *testing.T) {
	policy := policyOf(t, "mode: Apply, signals: {prometheus: {errorRatio: q}}")
	limited := func(cores float64) []optimizer.Container {
		return []optimizer.Container{{Name: "app", Request: optimizer.Resources{CPU: 0.1}, Limit: optimizer.Resources{CPU: cores}}}
	}
	throttled := func(share float64) optimizer.Pod {
		return optimizer.Pod{Containers: []optimizer.PodContainer{{Name: "app", Throttled: &share}}}
	}
	figures := inquiry.Figures{Current: optimizer.Shape{Replicas: 2, Containers: limited(0.2)}, Decision: optimizer.Decision{
		Time: monday, Replicas: 2, Containers: limited(1), Reason: v1alpha1.ReasonLimitRestored, Reverted: "Errors rose with 50m.", SavingWithoutCPULimit: 0.01,
	}}
	figures.Journal.Note(&policy.Spec, &optimizer.Observation{
		Time: monday, Replicas: 2, Containers: limited(0.2), ErrorRatio: new(0.025), Pods: []optimizer.Pod{throttled(0.1), throttled(0.4)},
	}, &figures.Decision, journal.Result{Written: true})

	textOf(t, FromController(policy, &figures, monday), "Change the limits of 2 × 100m/- from 200m/- to 1000m/- (LimitRestored): applied",
		"errorRatio 2.5%", "throttled[app] 40%", "TrialReverted: Errors rose with 50m.", "7.30 a month")
}

func TestFoundQueriesAndALearnedTargetAreShown(t *testing.T) {
	const latency = `histogram_quantile(0.95, sum by (le) (rate(istio_request_duration_milliseconds_bucket{destination_workload="web"}[1m]))) / 1000`
	policy := policyOf(t, "slo: {latency: {}}")
	policy.Status = v1alpha1.ScalingPolicyStatus{
		RequestMetrics: &v1alpha1.RequestMetrics{Source: v1alpha1.SourceIstio, Latency: latency},
		LatencyTarget:  &metav1.Duration{Duration: 130 * time.Millisecond}, Recommendation: &v1alpha1.Recommendation{},
	}
	text := textOf(t, FromCluster(policy, Stored{}, errors.New("no controller"), monday), "Request metrics, from Istio", "The latency target is 130 ms")
	if !strings.Contains(text, "latency: "+latency+"\n") || strings.Contains(text, "errorRatio") {
		t.Errorf("want the one query on one line in:\n%s", text)
	}
}
