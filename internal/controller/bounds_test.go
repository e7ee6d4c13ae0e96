package controller

import (
	"testing"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

func TestBoundsWithoutEffectAreReported(t *testing.T) {
	s := newScene(t)
	s.create(`{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: Container, max: {memory: 300Mi}}]}}`)
	s.run(web, "containers: [{name: ap, cpu: {min: 200m}}]")
	s.mustSay(s.expectCondition("web", v1alpha1.ConditionBoundsMet, v1alpha1.ReasonUnknownContainer), "no container ap,", "one of: app.")

	s.setSpec(`resize: Never, containers: [{name: "*", cpu: {min: 200m}}]`)
	s.mustSay(s.expectCondition("web", v1alpha1.ConditionBoundsMet, v1alpha1.ReasonBoundsUnreachable), "cpu bounds", "spec.resize Never")

	s.setSpec("resize: Auto")
	s.expectPods(2, "200m/64Mi")
	s.expectCondition("web", v1alpha1.ConditionBoundsMet, "")

	s.setSpec("containers: [{name: app, memory: {min: 1Gi}}]")
	s.mustSay(s.expectCondition("web", v1alpha1.ConditionBoundsMet, v1alpha1.ReasonBoundsUnreachable), "memory bounds", "LimitRange")
}
