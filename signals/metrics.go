package signals

import (
	"context"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/process/panics"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/fetch"
	"github.com/trimtab-autoscaler/trimtab/signals/internal/metricsapi"
)

// +kubebuilder:rbac:groups=custom.metrics.k8s.io;external.metrics.k8s.io,resources=*,verbs=get;list

// readMetrics reads spec.signals.metrics concurrently, so that they share one wait. It leaves out the
// resource metrics, which come with the pods.
func (r *Reader) readMetrics(ctx context.Context, now time.Time, specs []autoscalingv2.MetricSpec, w *workload.Workload) ([]optimizer.Metric, []Problem) {
	read, errs := make([]optimizer.Metric, len(specs)), make([]error, len(specs))
	var running panics.Group
	for i := range specs {
		running.Go(func() { read[i], errs[i] = r.readMetric(ctx, now, &specs[i], w) })
	}
	running.Wait()

	var metrics []optimizer.Metric
	var problems []Problem
	for i, spec := range specs {
		read[i].Name = fmt.Sprintf("metrics[%d]", i)
		if spec.Resource == nil && spec.ContainerResource == nil {
			metrics = append(metrics, read[i])
		}
		if errs[i] != nil {
			problems = append(problems, newProblem("spec.signals."+read[i].Name, errs[i]))
		}
	}
	return metrics, problems
}

func (r *Reader) readMetric(ctx context.Context, now time.Time, spec *autoscalingv2.MetricSpec, w *workload.Workload) (optimizer.Metric, error) {
	var samples []metricsapi.Sample
	err := checkMetric(spec, w)
	switch {
	case err != nil:
	case spec.Pods != nil:
		return r.readPodsMetric(ctx, now, spec.Pods.Metric, w)
	case spec.Object != nil:
		samples, err = r.adapters.Object(ctx, w.Namespace, spec.Object.DescribedObject, spec.Object.Metric)
	case spec.External != nil:
		samples, err = r.adapters.External(ctx, w.Namespace, spec.External.Metric)
	}
	if err != nil || len(samples) == 0 {
		return optimizer.Metric{}, err
	}
	metric := optimizer.Metric{Value: new(0.0), Sampled: samples[0].Time}
	for _, sample := range samples {
		// A sum that leaves a series out would be too low.
		if err := sample.Check(now); err != nil {
			return optimizer.Metric{}, err
		}
		*metric.Value += sample.Value
	}
	return metric, nil
}

// readPodsMetric keeps only the workload's own pods, since its selector may match others.
func (r *Reader) readPodsMetric(ctx context.Context, now time.Time, id autoscalingv2.MetricIdentifier, w *workload.Workload) (optimizer.Metric, error) {
	own, selector := map[string]bool{}, w.Selector
	for _, pod := range w.LivePods() {
		own[pod.Name] = true
	}
	if len(own) == 0 {
		return optimizer.Metric{}, nil
	}
	if selector == nil {
		selector = labels.Everything()
	}
	samples, err := r.adapters.Pods(ctx, w.Namespace, selector, id)
	if err != nil {
		return optimizer.Metric{}, err
	}
	metric := optimizer.Metric{Pods: map[string]float64{}}
	err = fetch.Errorf(v1alpha1.ReasonNoData, "the metric has no value for any of the workload's pods; check that they export it")
	for _, sample := range samples {
		if fault := sample.Check(now); own[sample.Of] && fault == nil {
			metric.Pods[sample.Of], metric.Sampled = sample.Value, sample.Time
		} else if own[sample.Of] {
			err = fault
		}
	}
	if len(metric.Pods) == 0 {
		return optimizer.Metric{}, err
	}
	return metric, nil
}

// checkMetric finds what the CRD admits although it could never yield a replica count.
func checkMetric(spec *autoscalingv2.MetricSpec, w *workload.Workload) error {
	positive := func(q *resource.Quantity) bool { return q != nil && q.Sign() > 0 }
	var usable bool
	var fields string
	switch {
	case spec.Resource != nil:
		return checkResource(spec.Resource.Name, spec.Resource.Target)
	case spec.ContainerResource != nil:
		has := func(pod *corev1.Pod) bool {
			return workload.FindContainer(&pod.Spec, spec.ContainerResource.Container) != nil
		}
		if pods := w.LivePods(); len(pods) > 0 && !slices.ContainsFunc(pods, has) {
			return fetch.Errorf(v1alpha1.ReasonNoData, "no pod has a container of this name; correct containerResource.container")
		}
		return checkResource(spec.ContainerResource.Name, spec.ContainerResource.Target)
	case spec.Pods != nil:
		usable, fields = positive(spec.Pods.Target.AverageValue), "averageValue"
	case spec.Object != nil:
		usable, fields = positive(spec.Object.Target.AverageValue) || positive(spec.Object.Target.Value), "value or averageValue"
	case spec.External != nil:
		usable, fields = positive(spec.External.Target.AverageValue) || positive(spec.External.Target.Value), "value or averageValue"
	}
	if !usable {
		return fetch.Errorf(v1alpha1.ReasonQueryRejected, "the metric has no target; set target.%s above zero", fields)
	}
	return nil
}

func checkResource(name corev1.ResourceName, target autoscalingv2.MetricTarget) error {
	switch {
	case name != corev1.ResourceCPU && name != corev1.ResourceMemory:
		return fetch.Errorf(v1alpha1.ReasonQueryRejected, "the metrics API has only cpu and memory; name one of those")
	case (target.AverageValue == nil || target.AverageValue.Sign() <= 0) && (target.AverageUtilization == nil || *target.AverageUtilization <= 0):
		return fetch.Errorf(v1alpha1.ReasonQueryRejected, "the metric has no target; set target.averageUtilization or averageValue above zero")
	}
	return nil
}
