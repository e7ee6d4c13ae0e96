package doctor

import (
	"errors"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/api/triggers"
	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/objects"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/scalingjob"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

var (
	scalingJobKind = v1alpha1.GroupVersion.WithKind(v1alpha1.ScalingJobKind).GroupKind()
	scaledJobKind  = scalingjob.ScaledJobKind.GroupKind()
)

// jobScaler is a ScalingJob or a ScaledJob, each of which is both a workload and its autoscaler. A ScalingJob's Policy is its view.
type jobScaler struct {
	autoscaler

	triggers []v1alpha1.Trigger
	// invalid is why a ScalingJob's Jobs would be refused.
	invalid error
	// killsAt is the field of a ScaledJob that leaves its rollout other than gradual, or nil.
	killsAt workload.Path
	// namesake is the ScaledJob of a ScalingJob's name, or the other way round, or nil.
	namesake *target
	// sharing has, for each queue that it reads, all in its namespace that read the same.
	sharing [][]*target
}

func (j *jobScaler) startsJobs() bool { return j.Active && j.Pause == nil }

func (in *inventory) addScalingJob(obj *unstructured.Unstructured) error {
	var job v1alpha1.ScalingJob
	if err := objects.Decode(obj, &job); err != nil {
		return err
	}
	j := &jobScaler{autoscaler: autoscaler{Autoscaler: autoscalers.FromPolicy(scalingjob.View(&job))}, triggers: job.Spec.Signals.Triggers}
	j.MetricsAPIs = nil
	spec, err := scalingjob.JobSpec(&job.Spec.JobTemplate)
	if err != nil {
		spec, j.invalid = &batchv1.JobSpec{}, err
	}
	in.addJobScaler(obj, j, job.ObjectMeta, spec).Fields.Mergeable = false
	return nil
}

func (in *inventory) addScaledJob(obj *unstructured.Unstructured) error {
	j := &jobScaler{autoscaler: autoscaler{Autoscaler: &autoscalers.Autoscaler{Active: true}}}
	var spec batchv1.JobSpec
	var meta metav1.ObjectMeta
	if err := errors.Join(
		objects.Decode(obj, &meta, "metadata"), objects.Decode(obj, &spec, "spec", "jobTargetRef"),
		objects.Decode(obj, &j.triggers, "spec", "triggers"), objects.Decode(obj, &j.Conditions, "status", "conditions"),
	); err != nil {
		return err
	}
	if autoscalers.Flag(meta.Annotations, autoscalers.Paused) {
		j.Pause, j.PausedBy = &v1alpha1.Pause{}, autoscalers.Paused
	}
	if path, gradual := scalingjob.RolloutOf(obj); !gradual {
		j.killsAt = path
	}
	// No fix patches its template, since that could delete its running Jobs.
	in.addJobScaler(obj, j, meta, &spec).Fields = workload.Fields{}
	return nil
}

// addJobScaler reads it as a CronJob, which has its template where a ScalingJob does.
func (in *inventory) addJobScaler(obj *unstructured.Unstructured, j *jobScaler, meta metav1.ObjectMeta, spec *batchv1.JobSpec) *target {
	cron := &batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: *spec}}}
	view := workload.FromBuiltin(cron)
	view.GVK = obj.GroupVersionKind()
	j.Object = view.Object
	w := in.addWorkload(cron, view)
	w.job, in.jobTargets = j, append(in.jobTargets, w)
	return w
}

// linkJobs finds the ScalingJobs and ScaledJobs that have a name or a queue in common.
func (in *inventory) linkJobs() {
	type queue struct{ namespace, identity string }
	readers, queues := map[queue][]*target{}, map[*target][]string{}
	for _, w := range in.jobTargets {
		queues[w] = w.queues()
		for _, identity := range queues[w] {
			readers[queue{w.Namespace, identity}] = append(readers[queue{w.Namespace, identity}], w)
		}
	}
	for _, w := range in.jobTargets {
		otherKind := scalingJobKind
		if w.job.Policy != nil {
			otherKind = scaledJobKind
		}
		if other := in.byKey[keyFor(w.Namespace, otherKind.Kind, w.Name)]; other != nil && other.job != nil {
			w.job.namesake = other
		}
		for _, identity := range queues[w] {
			w.job.sharing = append(w.job.sharing, readers[queue{w.Namespace, identity}])
		}
	}
}

// jobTargetOf returns the ScalingJob or the ScaledJob whose Job a pod belongs to, or nil.
func (in *inventory) jobTargetOf(pod *corev1.Pod) *target {
	if w := in.byKey[keyFor(pod.Namespace, scalingJobKind.Kind, pod.Labels[v1alpha1.ScalingJobLabel])]; w != nil {
		return w
	}
	return in.byKey[keyFor(pod.Namespace, scaledJobKind.Kind, pod.Labels[scalingjob.KEDALabel])]
}

// queues identifies what each trigger reads: all of it but its name and thresholds, with the variables that it names.
func (w *target) queues() (identities []string) {
	for _, trigger := range w.job.triggers {
		keys, source := triggers.KeysOf(trigger), tree{}
		for key, value := range trigger.Metadata {
			if strings.HasSuffix(key, "FromEnv") {
				source[key] = w.definitionsOf(value)
			} else if key != keys.Threshold && key != keys.Activation {
				source[key] = value
			}
		}
		// A schedule is no work to be taken.
		if trigger.Type != "cron" {
			identities = append(identities, trigger.Type+toJSON(source)+ptr.Deref(trigger.AuthenticationRef, v1alpha1.AuthenticationRef{}).Name)
		}
	}
	return identities
}

// definitionsOf gives whatever may set a variable.
func (w *target) definitionsOf(variable string) string {
	var sources []corev1.EnvFromSource
	for _, c := range workload.Containers(&w.Template.Spec) {
		if i := slices.IndexFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == variable }); i >= 0 {
			return toJSON(c.Env[i])
		}
		sources = append(sources, c.EnvFrom...)
	}
	return variable + toJSON(sources)
}
