package main

import (
	_ "embed"
	"errors"
	"strings"
	"time"

	"gonum.org/v1/gonum/interp"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
)

//go:embed shop.yaml
var manifests string

func readManifests() (deployment *appsv1.Deployment, policy *v1alpha1.ScalingPolicy, err error) {
	first, second, _ := strings.Cut(manifests, "---\n")
	err = errors.Join(yaml.UnmarshalStrict([]byte(first), &deployment), yaml.UnmarshalStrict([]byte(second), &policy))
	return deployment, policy, err
}

// scene is a point on the traffic's curve, in requests a second. Trimtab is told none of it.
type scene struct {
	at      time.Duration
	rate    float64
	caption string
}

var story = []scene{
	{0, 100, "A quiet morning, on a manifest that asks for too much."},
	{24 * time.Minute, 100, "A sale begins. Traffic will grow sevenfold."},
	{38 * time.Minute, 700, "The rush holds."},
	{50 * time.Minute, 700, "The sale ends."},
	{58 * time.Minute, 150, ""},
	{90 * time.Minute, 150, ""},
}

func storyLength() time.Duration { return story[len(story)-1].at }

func rateAt(elapsed time.Duration) float64 {
	var times, rates []float64
	for _, scene := range story {
		times, rates = append(times, scene.at.Seconds()), append(rates, scene.rate)
	}
	var curve interp.PiecewiseLinear
	_ = curve.Fit(times, rates) // It never returns an error.
	return curve.Predict(elapsed.Seconds())
}
