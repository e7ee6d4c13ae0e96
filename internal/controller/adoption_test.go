package controller

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/actuator"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/metricsserver"
)

const adopts = "adopt: true, replicas: null"

// hpaWith returns the HPA named old with these fields in place of its maximum.
func hpaWith(fields string) string { return strings.Replace(hpa, "maxReplicas: 9", fields, 1) }

// adopting returns a scene whose metrics API answers, so that an autoscaler may be held.
func adopting(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	metrics := metricsserver.New()
	s.metricsAPI = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var pods corev1.PodList
		_ = s.Client.List(r.Context(), &pods, client.InNamespace(s.namespace)) // The controller asks again.
		served := metricsserver.Namespace{Sampled: s.Now(), Usage: map[string]map[string]corev1.ResourceList{}}
		for _, pod := range pods.Items {
			served.Usage[pod.Name] = map[string]corev1.ResourceList{"app": {"cpu": resource.MustParse("10m"), "memory": resource.MustParse("10Mi")}}
		}
		metrics.Set(s.namespace, served)
		metrics.ServeHTTP(w, r)
	})
	return s
}

func (s *scene) live(manifest string) *unstructured.Unstructured {
	s.Helper()
	obj := s.parse(manifest)
	s.get(obj.GetName(), obj)
	return obj
}

func (s *scene) expectHeld(manifest string) {
	s.Helper()
	s.eventually(func() error {
		live := s.live(manifest)
		return errors.Join(expect("the holder", autoscalers.Holder(live), "web"), expect("it is still", autoscalers.IsStill(live), true), expect("Trimtab's fields", heldBy(live), ""))
	})
	s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonApplying)
}

// expectAsItWas waits until an autoscaler has the settings of this earlier copy, and no trace of Trimtab.
func (s *scene) expectAsItWas(was *unstructured.Unstructured) {
	s.Helper()
	s.eventually(func() error {
		live := was.DeepCopy()
		s.get(was.GetName(), live)
		return errors.Join(expect("the change of its spec", cmp.Diff(was.Object["spec"], live.Object["spec"]), ""),
			expect("its annotations", fmt.Sprint(live.GetAnnotations()), fmt.Sprint(was.GetAnnotations())), expect("Trimtab's fields", heldBy(live), ""))
	})
}

func TestAnAdoptedHPAGivesItsBoundsAndIsFollowed(t *testing.T) {
	s := adopting(t)
	declared := s.create(hpaWith("minReplicas: 3, maxReplicas: 9"))
	s.run(web, adopts+", mode: Recommend, resize: Never")
	s.eventually(func() error {
		status := s.policy("web").Status
		return expect("3 replicas are recommended", status.Recommendation != nil && status.Recommendation.Replicas == 3, true)
	})
	s.expectCondition("web", v1alpha1.ConditionConflict, "")
	s.must(expect("the status", *s.policy("web").Status.Adopted, v1alpha1.AdoptedAutoscaler{Kind: "HorizontalPodAutoscaler", Name: "old", MinReplicas: 3, MaxReplicas: 9}))
	s.must(expect("the HPA's version", s.live(hpa).GetResourceVersion(), declared.GetResourceVersion()))

	s.setSpec("mode: Apply")
	s.expectHeld(hpa)
	s.expectDeployment("3 x 100m/64Mi")
	s.expectEvent(v1alpha1.ReasonAutoscalerHeld, "HorizontalPodAutoscaler old")
	// The hold's own Disabled must not be taken for the owner's.
	s.patch(s.live(hpa), "spec: {minReplicas: 5}")
	s.expectDeployment("5 x 100m/64Mi")
	s.expectPods(5, "")
	s.eventually(func() error {
		return expect("the status", fmt.Sprint(*s.policy("web").Status.Adopted), "{HorizontalPodAutoscaler old 5 9 true}")
	})
	s.restart()
	s.evaluations(3)
	s.must(expect("writes to the HPA", len(s.written("horizontalpodautoscalers", " 200")), 2))

	s.must(s.Client.Delete(s.Context(), declared))
	s.eventually(func() error { return expect("Trimtab's fields", heldBy(s.deployment("web")), "") })
	s.must(expect("the Deployment", s.shape(), "5 x 100m/64Mi"))
}

func TestEveryWayOfLeavingGivesTheHPABackAsItWas(t *testing.T) {
	t.Parallel()
	const withBehavior = "maxReplicas: 9, behavior: {scaleUp: {selectPolicy: Min}, scaleDown: {selectPolicy: Disabled}}"
	for name, c := range map[string]struct {
		fields string
		leave  func(*scene)
	}{
		"deleted":        {"maxReplicas: 9", func(s *scene) { s.deletePolicy("web") }},
		"Recommend":      {withBehavior, func(s *scene) { s.setSpec("mode: Recommend") }},
		"no adoption":    {"maxReplicas: 9, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}", func(s *scene) { s.setSpec("adopt: false") }},
		"another target": {"maxReplicas: 9", func(s *scene) { s.create(another("other")); s.setSpec("targetRef: {name: other}") }},
		"a second HPA":   {"maxReplicas: 9", func(s *scene) { s.create(strings.Replace(hpa, "old", "second", 1)) }},
		"deleted while no controller runs": {withBehavior, func(s *scene) {
			s.stop()
			s.deletePolicy("web")
			s.start()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := adopting(t)
			declared := s.create(hpaWith(c.fields))
			s.want(3, 0.3)
			s.run(web, adopts)
			s.expectHeld(hpa)
			s.expectPods(3, "300m/64Mi")
			c.leave(s)
			s.expectAsItWas(declared)
			s.expectNoMarks("web")
			s.expectPods(3, "300m/64Mi")
		})
	}
}

func TestNoReleaseFailsOnAHeldHPAAndEachIsFollowed(t *testing.T) {
	t.Parallel()
	for _, tool := range []deployTool{helmServerSide, helmClientSide, kubectlServerSide, kubectlClientSide} {
		t.Run(string(tool), func(t *testing.T) {
			s := adopting(t)
			s.hold()
			s.deploy(tool, hpa)
			s.run(web, adopts)
			s.expectHeld(hpa)
			for _, release := range []struct{ fields, up, down string }{
				{"maxReplicas: 8", "", ""},
				{"maxReplicas: 7, behavior: {scaleUp: {selectPolicy: Max}, scaleDown: {selectPolicy: Min}}", "Max", "Min"},
				{"maxReplicas: 6, behavior: {scaleUp: {selectPolicy: Min}, scaleDown: {selectPolicy: Min}}", "Min", "Min"},
			} {
				s.deploy(tool, hpaWith(release.fields))
				s.expectHeld(hpa)
				s.eventually(func() error {
					return expect("the maximum is followed", strings.HasPrefix(release.fields, fmt.Sprint("maxReplicas: ", s.policy("web").Status.Adopted.MaxReplicas)), true)
				})
				declared := autoscalers.AsDeclared(s.live(hpa)).Object
				up, _, _ := unstructured.NestedString(declared, "spec", "behavior", "scaleUp", "selectPolicy")
				down, _, _ := unstructured.NestedString(declared, "spec", "behavior", "scaleDown", "selectPolicy")
				s.must(expect("what would be given back", up+" "+down, release.up+" "+release.down))
			}
		})
	}
}

func TestAChartCanTurnItsAutoscalingOffAndGetsItsOwnReplicas(t *testing.T) {
	s := adopting(t)
	chart := func(objects ...string) string {
		return "{apiVersion: v1, kind: List, items: [" + strings.Join(objects, ", ") + "]}"
	}
	cores, size := 0.3, "300m/64Mi"
	if !s.ResizesInPlace(t) {
		// Another size would have to go into the template.
		cores, size = 0.1, "100m/64Mi"
	}
	s.deploy(helmServerSide, chart(release(1, replicasField), hpa))
	s.want(4, cores)
	s.createPolicy("web", adopts)
	s.start()
	s.expectHeld(hpa)
	s.expectPods(4, size)
	s.quiet()

	// A chart that declares replicas beside its HPA resets them, and they come back.
	s.deploy(helmServerSide, chart(release(2), hpa))
	s.expectDeployment("4 x 100m/64Mi")
	s.settle("web")

	s.hold()
	s.deploy(helmServerSide, chart(release(3)))
	s.eventually(func() error { return expect("an autoscaler is adopted", s.policy("web").Status.Adopted != nil, false) })
	s.evaluations(3)
	s.must(expect("the Deployment", s.shape(), "2 x 100m/64Mi"))
}

func TestAnOwnersOwnDisabledIsToldFromTheHold(t *testing.T) {
	s := adopting(t)
	s.hold()
	s.deploy(helmServerSide, hpa)
	s.run(web, adopts)
	s.expectHeld(hpa)
	s.deploy(helmServerSide, hpaWith("maxReplicas: 9, behavior: {scaleDown: {selectPolicy: Disabled}}"))

	// A restore from a backup makes whoever restores the manager of all, the hold included.
	copied := s.live(hpa)
	copied.Object["metadata"] = s.parse(strings.Replace(hpa, "old", "copy", 1)).Object["metadata"]
	copied.SetAnnotations(map[string]string{v1alpha1.AdoptedAnnotation: `{"policy":"gone","was":{"scaleUp":"Max","scaleDown":"Min"}}`})
	s.must(unstructured.SetNestedField(copied.Object, "elsewhere", "spec", "scaleTargetRef", "name"))
	s.must(s.Client.Create(s.Context(), copied))

	s.deletePolicy("web")
	for name, want := range map[string]string{"old": "Max Disabled", "copy": "Max Min"} {
		s.eventually(func() error {
			var live autoscalingv2.HorizontalPodAutoscaler
			s.get(name, &live)
			return expect(name, fmt.Sprintf("%s %s%s", *live.Spec.Behavior.ScaleUp.SelectPolicy, *live.Spec.Behavior.ScaleDown.SelectPolicy, autoscalers.Holder(&live)), want)
		})
	}
}

func TestAWriterThatKeepsUndoingTheHoldIsNamedAndLeftAlone(t *testing.T) {
	s := adopting(t)
	s.hold()
	manifest := hpaWith("maxReplicas: 9, behavior: {scaleUp: {selectPolicy: Max}}")
	sync := func() {
		s.must(s.Client.Apply(s.Context(), client.ApplyConfigurationFromUnstructured(s.parse(manifest)), client.FieldOwner("argocd-controller"), client.ForceOwnership))
	}
	sync()
	declared := s.live(hpa)
	s.run(web, adopts)
	for range 5 {
		s.expectHeld(hpa)
		sync()
	}
	s.mustSay(s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAdoptionFailed), "Argo CD", "ignoreDifferences", "/spec/behavior/scaleUp/selectPolicy")
	s.expectAsItWas(declared)
	s.quiet()
	s.skip(61 * time.Minute)
	s.expectHeld(hpa)
}

// expectPending waits for the cause, since the first status may come before any signal has been read.
func (s *scene) expectPending(cause string) {
	s.Helper()
	s.eventually(func() error {
		message := s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAdoptionPending)
		return expect(cause+" is in "+message, strings.Contains(message, cause), true)
	})
}

func TestAnHPAGoesOnScalingUntilTrimtabCanReadItsMetrics(t *testing.T) {
	s := adopting(t)
	s.want(3, 0.1)
	declared := s.create(hpaWith("maxReplicas: 9, metrics: [{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 5}}}]"))
	s.run(web, adopts)
	s.expectPending("spec.signals.metrics[0]")
	s.must(expect("it reads as healthy", meta.IsStatusConditionTrue(s.policy("web").Status.Conditions, string(v1alpha1.ConditionReady)), true))
	s.quiet()
	s.must(errors.Join(expect("the HPA's version", s.live(hpa).GetResourceVersion(), declared.GetResourceVersion()), expect("the Deployment", s.shape(), "2 x 100m/64Mi")))

	s.patch(declared, "spec: {metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}")
	s.expectHeld(hpa)
	s.expectDeployment("3 x 100m/64Mi")
}

func TestAnHPAIsGivenBackWhenTrimtabMayNotWriteToTheWorkload(t *testing.T) {
	s := adopting(t)
	s.want(3, 0.1)
	s.fail(func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/deployments/web") && r.Method == http.MethodPatch
	})
	declared := s.create(hpa)
	s.run(web, adopts)
	s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonWriteFailed)
	s.evaluations(2)
	s.skip(6 * time.Minute)
	s.mustSay(s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAdoptionFailed), "cannot write to the workload")
	s.expectAsItWas(declared)
}

func TestAHoldAndAGiveBackSurviveTheFailureOfAnyWrite(t *testing.T) {
	s := adopting(t)
	s.hold()
	declared := s.create(hpaWith("maxReplicas: 9, behavior: {scaleUp: {selectPolicy: Min}}"))
	var failed []string
	s.fail(func(r *http.Request) bool {
		// Each kind of write fails once after each that succeeds.
		write := fmt.Sprint(r.Header.Get("Content-Type"), len(slices.DeleteFunc(slices.Clone(s.writes), func(w string) bool { return !strings.HasPrefix(w, "horizontal") })))
		if r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "horizontal") || slices.Contains(failed, write) || len(failed) > 8 {
			return false
		}
		failed = append(failed, write)
		return true
	})
	s.run(web, adopts)
	s.expectHeld(hpa)
	s.deletePolicy("web")
	s.expectAsItWas(declared)
}

const (
	scaledObject = `{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: orders},
  spec: {scaleTargetRef: {name: web}, minReplicaCount: 1, maxReplicaCount: 8, triggers: [{type: kubernetes-workload, metadata: {podSelector: app=api, value: "1"}}]}}`
	kedasHPA = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: keda-hpa-orders, labels: {scaledobject.keda.sh/name: orders}},
  spec: {maxReplicas: 8, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
)

func TestAScaledObjectIsPausedOnlyWhileTrimtabCanReadItsTriggers(t *testing.T) {
	s := adopting(t)
	s.want(3, 0.1)
	s.kubectl("apply", "--server-side", "-f", cluster.Path("actuator", "conflict", "testdata", "scaledobjects.yaml"))
	s.eventually(func() error { return s.Client.Create(s.Context(), s.parse(scaledObject)) })
	made := s.create(kedasHPA)
	s.run(web, adopts)
	s.expectPending("KEDA has seen the pause")
	s.must(errors.Join(expect("KEDA takes it as paused", autoscalers.Flag(s.live(scaledObject).GetAnnotations(), autoscalers.Paused), true), expect("the Deployment", s.shape(), "2 x 100m/64Mi")))
	s.must(s.Client.Delete(s.Context(), made))
	s.expectHeld(scaledObject)
	s.expectDeployment("3 x 100m/64Mi")

	s.kubectl("annotate", "--overwrite", "scaledobject/orders", autoscalers.Paused+"=true")
	s.expectCondition("web", v1alpha1.ConditionPaused, v1alpha1.ReasonPaused)
	s.kubectl("annotate", "scaledobject/orders", autoscalers.Paused+"-")
	s.expectCondition("web", v1alpha1.ConditionPaused, "")
	s.expectHeld(scaledObject)

	s.patch(s.live(scaledObject), `spec: {triggers: [{type: redis, metadata: {address: "queue:6379", listName: jobs}}]}`)
	s.expectCondition("web", v1alpha1.ConditionSignalsHealthy, v1alpha1.ReasonTriggersNotConfigured)
	s.evaluations(2)
	s.skip(6 * time.Minute)
	s.expectPending("spec.signals.triggers[0]")
	s.eventually(func() error { return expect("its annotations", len(s.live(scaledObject).GetAnnotations()), 0) })
}

func TestTheHPAOfACanarysTargetIsNeverHeld(t *testing.T) {
	s := adopting(t)
	s.create(strings.Replace(another("web-primary"), "{name: web-primary}",
		"{name: web-primary, ownerReferences: [{apiVersion: flagger.app/v1beta1, kind: Canary, name: shop, uid: u, controller: true}]}", 1))
	s.create(hpa)
	s.run(web, adopts)
	s.mustSay(s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonAdoptionFailed), "Canary shop")
	s.must(expect("writes to the HPA", len(s.written("horizontalpodautoscalers")), 0))
}

// withOwnStopSwitch has the controller look for its stop switch in the scene's namespace, and returns what turns it on.
func (s *scene) withOwnStopSwitch() (turnOn func()) {
	s.options.Namespace = s.namespace
	s.kubectl("create", "role", "stop", "--verb=list,watch", "--resource=configmaps")
	s.kubectl("create", "rolebinding", "stop", "--role=stop", "--serviceaccount=trimtab-system:trimtab")
	return func() {
		s.must(s.Client.Create(s.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: actuator.StopSwitchName}}))
	}
}

func TestTheStopSwitchKeepsAHoldUntilThePolicyLeavesApplyMode(t *testing.T) {
	s := adopting(t)
	stop, declared := s.withOwnStopSwitch(), s.create(hpa)
	s.run(web, adopts)
	s.expectHeld(hpa)
	stop()
	s.expectCondition("web", v1alpha1.ConditionReady, v1alpha1.ReasonStopped)
	s.evaluations(2)
	s.must(expect("the HPA is still", autoscalers.IsStill(s.live(hpa)), true))
	s.setSpec("mode: Recommend")
	s.expectAsItWas(declared)
}

// Helm 4 judges a custom resource as Flux does, by kstatus.
func TestStandingByFailsNoReleaseThatWaits(t *testing.T) {
	s := newScene(t)
	stop := s.withOwnStopSwitch()
	s.hold()
	s.create(web)
	competitor := s.create(hpa)
	s.start()
	const policy = `{apiVersion: autoscaling.trimtab.dev/v1alpha1, kind: ScalingPolicy, metadata: {name: web}, spec: {targetRef: {name: web}, mode: Apply, replicas: {max: %d}}}`
	releases := 0
	release := func(reason v1alpha1.Reason) {
		releases++
		s.deploy(helmServerSide, fmt.Sprintf(policy, 4+releases))
		s.expectCondition("web", v1alpha1.ConditionReady, reason)
		s.deploy(helmServerSide+" --wait --timeout=30s", fmt.Sprintf(policy, 4+releases))
	}
	release(v1alpha1.ReasonCompetingAutoscalers)
	s.must(s.Client.Delete(s.Context(), competitor))
	stop()
	release(v1alpha1.ReasonStopped)
}
