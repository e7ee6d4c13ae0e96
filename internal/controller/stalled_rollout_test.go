package controller

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// stalledRollouts each make a workload of four running pods that stays between two templates.
var stalledRollouts = map[string]func(*scene) *unstructured.Unstructured{
	"a paused Deployment": func(s *scene) *unstructured.Unstructured {
		target := s.create(strings.Replace(web, "replicas: 2", "replicas: 4", 1))
		s.expectPods(4, "")
		s.kubectl("rollout", "pause", "deployment/web")
		s.kubectl("set", "image", "deployment/web", "app=app:2")
		return target
	},
	"a paused canary": func(s *scene) *unstructured.Unstructured {
		return s.argoRollout(3, 1, `"phase": "Paused", "pauseConditions": [{"reason": "CanaryPauseStep"}]`)
	},
	"an aborted Rollout": func(s *scene) *unstructured.Unstructured {
		return s.argoRollout(4, 0, `"phase": "Degraded", "abort": true`)
	},
}

// argoRollout plays Argo Rollouts' controller, as far as the ReplicaSets and the status go.
func (s *scene) argoRollout(stable, canary int, status string) *unstructured.Unstructured {
	target := s.create(strings.Replace(rollout, "replicas: 2", fmt.Sprint("replicas: ", stable+canary), 1))
	for hash, replicas := range map[string]int{"stable": stable, "canary": canary} {
		s.create(strings.NewReplacer(
			"kind: Deployment, metadata: {name: web", "kind: ReplicaSet, metadata: {name: web-"+hash,
			"replicas: 2", fmt.Sprint("replicas: ", replicas), "{app: web}", "{app: web, hash: "+hash+"}",
		).Replace(ownedBy(target)))
	}
	patch := `{"status": {"stableRS": "stable", "currentPodHash": "canary", ` + status + `}}`
	s.must(s.Client.Status().Patch(s.Context(), target, client.RawPatch(types.MergePatchType, []byte(patch))))
	s.expectPods(stable+canary, "")
	return target
}

func TestAScaleDownIsWrittenDuringAStalledRollout(t *testing.T) {
	t.Parallel()
	for name, stall := range stalledRollouts {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			target := stall(s)
			s.decideBy(func(obs *optimizer.Observation, d *optimizer.Decision) {
				if obs.RollingOut && obs.Replicas == 4 && len(obs.Pods) == 4 {
					d.Replicas, d.Reason = 2, v1alpha1.ReasonOverProvisioned
				}
			})
			s.createPolicy("web", refTo(target))
			s.start()
			s.expectField(target, "spec.replicas", "2")
			s.quiet()
		})
	}
}

func TestAnIdleWorkloadScalesDownDuringAStalledRollout(t *testing.T) {
	t.Parallel()
	for name, stall := range stalledRollouts {
		t.Run(name, func(t *testing.T) {
			o := newOrdeal(t)
			target := stall(o.scene)
			o.load.Store(slack)
			o.createPolicy("web", refTo(target))
			o.launch()
			o.until(func() error {
				o.get("web", target)
				replicas, _, _ := unstructured.NestedInt64(target.Object, "spec", "replicas")
				return expect("web has been scaled down", replicas < 4, true)
			})
		})
	}
}
