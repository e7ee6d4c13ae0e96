package constraints

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

// resizesInPlace says that the API server and every pod and its kubelet allow it.
func (c *Cluster) resizesInPlace(t *target) bool {
	// A job's pods are finished before a resize would save anything.
	if !c.server.resizes || t.Fields.Opaque || t.Batch {
		return false
	}
	for _, pod := range append([]*corev1.Pod{t.next}, t.live...) {
		windows := pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows || pod.Spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows)
		// A resize may not change a pod's QoS class, and any request would change BestEffort.
		if windows || placement.BestEffort(pod) || resourcehelper.IsPodLevelResourcesSet(pod) {
			return false
		}
		n := c.nodes.byName[pod.Spec.NodeName]
		if n != nil && (placement.Virtual(n.Node) || n.Labels[corev1.LabelOSStable] == string(corev1.Windows) || n.oldKubelet && !reportsResources(pod)) {
			return false
		}
	}
	return true
}

// reportsResources says that the pod's kubelet has in-place resize turned on.
func reportsResources(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Resources != nil })
}

// resizeMethods says how a new value can reach a container.
type resizeMethods struct{ inPlace, rollout bool }

// resizeNeeds says what a new value of one resource asks of a container.
type resizeNeeds struct {
	// restart says that the value is read at start-up, and newPod that another container reads it.
	restart, newPod bool
	// restartsOnResize comes from the container's resizePolicy.
	restartsOnResize bool
}

func changeability(allowed resizeMethods, need resizeNeeds) optimizer.Changeability {
	inPlace := allowed.inPlace && !need.newPod && (!need.restart || need.restartsOnResize)
	switch {
	case !inPlace && !allowed.rollout:
		return optimizer.ChangeNever
	case need.restart || need.newPod || need.restartsOnResize:
		return optimizer.ChangeRestarts
	}
	return ""
}

func (c *Cluster) containerRules(obs *optimizer.Observation, t *target) []optimizer.ContainerRules {
	// With a pod in every domain, a rollout that must add one before it removes one never begins.
	rolloutBlocked := t.MustSurge && obs.Rules.PlaceableReplicas > 0 && obs.Replicas >= obs.Rules.PlaceableReplicas
	var all []optimizer.ContainerRules
	for i, container := range workload.Containers(&t.Template.Spec) {
		size := &obs.Containers[i]
		allowed := resizeMethods{
			inPlace: !c.unsure && obs.InPlace && t.mode != v1alpha1.ResizeRollout,
			rollout: !c.unsure && !rolloutBlocked && t.Fields.Resources[container.Name] != nil && t.mode != v1alpha1.ResizeInPlace,
		}
		cpu := needsOf(&t.Template.Spec, container, corev1.ResourceCPU, size.Limit.CPU > 0)
		memory := needsOf(&t.Template.Spec, container, corev1.ResourceMemory, size.Limit.Memory > 0)

		runtime := inspectRuntime(container)
		// A Guaranteed container's limit falls with its request, and is all that keeps an unseen heap safe.
		if runtime.Hidden && size.Limit == size.Request && size.Limit.CPU > 0 && size.Limit.Memory > 0 {
			runtime.Floor = math.MaxInt64
		}
		if size.Limit.Memory > 0 {
			memory.restart = memory.restart || runtime.ReadsLimit || !c.server.lowersMemoryLimits && c.server.resizes
		}
		rules := optimizer.ContainerRules{
			Name:             container.Name,
			Sidecar:          workload.IsSidecar(container),
			CPU:              changeability(allowed, cpu),
			Memory:           changeability(allowed, memory),
			TemplateCPU:      workload.Amount(workload.FindContainer(&t.next.Spec, container.Name).Resources.Requests).CPU,
			HeapFollowsLimit: runtime.FillsLimit && size.Limit.Memory > 0,
			MemoryFloor:      memoryFloor(runtime.Floor, size),
		}
		if declared := workload.FindSize(t.Declared, container.Name); declared != nil {
			admitted := *declared
			placement.AddDefaults(c.limits.ranges, &admitted)
			rules.DeclaredRequest, rules.DeclaredLimit = workload.Amount(admitted.Requests), workload.Amount(admitted.Limits)
		}
		// A container that leaves a resource to its pod has no size of its own to change.
		if podLevel := t.Template.Spec.Resources; podLevel != nil {
			shared := larger(workload.Amount(podLevel.Requests), workload.Amount(podLevel.Limits))
			if shared.CPU > 0 && size.Request.CPU == 0 {
				rules.CPU = optimizer.ChangeNever
			}
			if shared.Memory > 0 && size.Request.Memory == 0 {
				rules.Memory = optimizer.ChangeNever
			}
		}
		if rules != (optimizer.ContainerRules{Name: container.Name}) {
			all = append(all, rules)
		}
	}
	return all
}

// memoryFloor limits a decrease, but never asks for more than the container has: a heap setting far above
// the limit is common, and harmless until the heap grows.
func memoryFloor(floor int64, size *optimizer.Container) int64 {
	has := cmp.Or(size.Limit.Memory, size.Request.Memory)
	if has == 0 && floor != math.MaxInt64 {
		return floor
	}
	return min(floor, has)
}

func needsOf(spec *corev1.PodSpec, container *corev1.Container, name corev1.ResourceName, limited bool) resizeNeeds {
	need := resizeNeeds{restartsOnResize: workload.RestartsOnResize(container, name)}
	for _, reader := range workload.Containers(spec) {
		for _, ref := range resourceRefs(spec, reader) {
			// A limit that is not set reads as the node's capacity, which no resize changes.
			kind, resource, _ := strings.Cut(ref.Resource, ".")
			if cmp.Or(ref.ContainerName, reader.Name) == container.Name && resource == string(name) && (limited || kind != "limits") {
				need.restart = true
				need.newPod = need.newPod || reader != container
			}
		}
	}
	return need
}

// resourceRefs lists the sizes that a container is told. Files of the downward API are rewritten after a
// resize, but count all the same, since most programs read them once.
func resourceRefs(spec *corev1.PodSpec, container *corev1.Container) []*corev1.ResourceFieldSelector {
	var refs []*corev1.ResourceFieldSelector
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			refs = append(refs, variable.ValueFrom.ResourceFieldRef)
		}
	}
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		if slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name }) {
			for _, file := range downwardFiles(volume) {
				refs = append(refs, file.ResourceFieldRef)
			}
		}
	}
	return slices.DeleteFunc(refs, func(ref *corev1.ResourceFieldSelector) bool { return ref == nil })
}

func downwardFiles(volume *corev1.Volume) []corev1.DownwardAPIVolumeFile {
	if volume.DownwardAPI != nil {
		return volume.DownwardAPI.Items
	}
	var files []corev1.DownwardAPIVolumeFile
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	return files
}
