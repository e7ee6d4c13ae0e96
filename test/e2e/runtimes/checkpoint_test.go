//go:build e2e

package runtimes

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/test/e2e/internal/rig"
)

const (
	// A checkpoint has seen historyFor, with an Observation every historyStep. After a week, even a Guaranteed pod may lose memory.
	historyFor, historyStep = 8 * 24 * time.Hour, time.Minute
	// samplesNeeded is three of each pod.
	samplesNeeded = 6
)

// measureUsage returns samples of what one pod of each runtime uses under the idle load.
func measureUsage(host *rig.Rig, all []*twins) map[string][]optimizer.Usage {
	usage, seen, loaded := map[string][]optimizer.Usage{}, map[string]bool{}, time.Now()
	host.Until("the pods' usage is measured", stepTimeout, func() error {
		var errs []error
		for _, each := range all {
			var metrics metricsv1beta1.PodMetricsList
			errs = append(errs, host.Client.List(context.Background(), &metrics, client.InNamespace(each.trimtab.Namespace), client.MatchingLabels{"app": rig.Name}))
			for _, pod := range metrics.Items {
				key := fmt.Sprint(pod.Namespace, pod.Name, pod.Timestamp)
				if seen[key] || pod.Timestamp.Add(-pod.Window.Duration).Before(loaded) {
					continue
				}
				seen[key] = true
				used := resources(pod.Containers[0].Usage)
				usage[each.runtime] = append(usage[each.runtime], optimizer.Usage{CPU: &used.CPU, Memory: &used.Memory})
				each.trimtab.Say("%s uses %.0fm and %dMi", pod.Name, used.CPU*1000, used.Memory>>20)
			}
			if have := len(usage[each.runtime]); have < samplesNeeded {
				errs = append(errs, fmt.Errorf("%s has %d samples of %d", each.runtime, have, samplesNeeded))
			}
		}
		return errors.Join(errs...)
	})
	return usage
}

// storeCheckpoint gives the policy what it would have learned in Recommend mode, from days of this
// usage at the declared size. So every change is left to be made on the real node.
func storeCheckpoint(s *service, usage []optimizer.Usage) {
	var policy v1alpha1.ScalingPolicy
	s.Must(s.Get(rig.Name, &policy))
	watching := policy.Spec.DeepCopy()
	watching.Mode = v1alpha1.ModeRecommend

	state, end := &optimizer.State{}, time.Now()
	began := end.Add(-historyFor)
	for step := range int(historyFor/historyStep) + 1 {
		obs := s.observation(began, began.Add(time.Duration(step)*historyStep))
		for i := range obs.Pods {
			obs.Pods[i].Containers[0].Usage = usage[(step+i)%len(usage)]
		}
		optimizer.Decide(watching, state, obs)
	}

	checkpoint := &v1alpha1.ScalingCheckpoint{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: rig.Name},
		TargetRef:  policy.Spec.TargetRef, State: state.Save(),
	}
	s.Must(controllerutil.SetOwnerReference(&policy, checkpoint, s.Client.Scheme()))
	s.Must(s.Client.Create(context.Background(), checkpoint))
}

// observation is of the manifest's pods, ready since an hour before the history began, and without their usage.
func (s *service) observation(began, now time.Time) *optimizer.Observation {
	container := s.manifest.Spec.Template.Spec.Containers[0]
	request, limit := resources(container.Resources.Requests), resources(container.Resources.Limits)
	obs := &optimizer.Observation{
		Time: now, Replicas: *s.manifest.Spec.Replicas, InPlace: true,
		Containers: []optimizer.Container{{Name: container.Name, Request: request, Limit: limit}},
		Rules: optimizer.Rules{Containers: []optimizer.ContainerRules{
			{Name: container.Name, TemplateCPU: request.CPU, DeclaredRequest: request, DeclaredLimit: limit},
		}},
	}
	earlier := began.Add(-time.Hour)
	for i := range obs.Replicas {
		obs.Pods = append(obs.Pods, optimizer.Pod{
			Name: fmt.Sprint("earlier-", i), Created: earlier, ReadySince: earlier.Add(10 * time.Second), Sampled: now,
			Containers: []optimizer.PodContainer{{Name: container.Name, Request: request, Limit: limit}},
		})
	}
	return obs
}

func resources(list corev1.ResourceList) optimizer.Resources {
	return optimizer.Resources{CPU: list.Cpu().AsApproximateFloat64(), Memory: list.Memory().Value()}
}
