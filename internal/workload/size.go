package workload

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// SizeAnnotation on a workload holds the size that its pods are resized to in place, as a JSON
// SizeRecord.
const SizeAnnotation = "autoscaling.trimtab.dev/size"

// SizeRecord is the value of SizeAnnotation.
type SizeRecord struct {
	Containers []v1alpha1.ContainerSize `json:"containers"`
}

// Sized lists the resources that Trimtab sizes. It leaves all others alone.
var Sized = [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// Containers returns the containers that run for a pod's whole life: the ordinary ones, then the
// native sidecars.
func Containers(spec *corev1.PodSpec) []*corev1.Container {
	all := make([]*corev1.Container, 0, len(spec.Containers))
	for i := range spec.Containers {
		all = append(all, &spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if IsSidecar(&spec.InitContainers[i]) {
			all = append(all, &spec.InitContainers[i])
		}
	}
	return all
}

// IsSidecar says whether an init container is a native sidecar.
func IsSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// SizeOf returns a copy of a container's CPU and memory. A limit without a request is also the
// request, as it will be in the pod.
func SizeOf(c *corev1.Container) v1alpha1.ContainerSize {
	size := v1alpha1.ContainerSize{Name: c.Name, Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range Sized {
		if limit, ok := c.Resources.Limits[name]; ok {
			size.Limits[name], size.Requests[name] = limit, limit
		}
		if request, ok := c.Resources.Requests[name]; ok {
			size.Requests[name] = request
		}
	}
	return size
}

// TemplateSize returns the size that new pods are born with, in the order of Containers.
func (w *Workload) TemplateSize() []v1alpha1.ContainerSize {
	var sizes []v1alpha1.ContainerSize
	for _, c := range Containers(&w.Template.Spec) {
		sizes = append(sizes, SizeOf(c))
	}
	return sizes
}

// Size returns the size asked for now: the in-place size where there is one, else the template's.
func (w *Workload) Size() []v1alpha1.ContainerSize {
	sizes := w.TemplateSize()
	for i := range sizes {
		if inPlace := FindSize(w.InPlace, sizes[i].Name); inPlace != nil {
			sizes[i] = *inPlace
		}
	}
	return sizes
}

// FindSize returns the named container's size, or nil.
func FindSize(sizes []v1alpha1.ContainerSize, name string) *v1alpha1.ContainerSize {
	if i := slices.IndexFunc(sizes, func(s v1alpha1.ContainerSize) bool { return s.Name == name }); i >= 0 {
		return &sizes[i]
	}
	return nil
}

// Amount converts quantities to the optimizer's units.
func Amount(list corev1.ResourceList) optimizer.Resources {
	return optimizer.Resources{CPU: float64(list.Cpu().MilliValue()) / 1000, Memory: list.Memory().Value()}
}

// inPlaceSize reads SizeAnnotation, but only if its value is the one that Trimtab last wrote.
// Whoever changes it, as `kubectl rollout undo` does, takes its entry in managedFields.
func inPlaceSize(meta *metav1.ObjectMeta) []v1alpha1.ContainerSize {
	text, ok := meta.Annotations[SizeAnnotation]
	if !ok || !Holds(meta, Path{"metadata", "annotations", SizeAnnotation}) {
		return nil
	}
	var record SizeRecord
	if json.Unmarshal([]byte(text), &record) != nil {
		return nil
	}
	return record.Containers
}

// Holds says whether Trimtab is a manager of a field, or of anything under it. The path must not
// lead into a list.
func Holds(meta *metav1.ObjectMeta, path Path) bool {
	key := make(Path, len(path))
	for i, step := range path {
		key[i] = "f:" + step
	}
	return slices.ContainsFunc(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields map[string]any
		return entry.Manager == FieldManager && entry.FieldsV1 != nil &&
			json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && key.Find(fields) != nil
	})
}
