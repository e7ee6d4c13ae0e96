package workload

import (
	"encoding/json"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// SizeAnnotation on a workload holds the size that its pods are resized to in place, as a JSON
// SizeRecord.
const SizeAnnotation = "autoscaling.trimtab.dev/size"

// SizeAnnotationPath leads to SizeAnnotation.
var SizeAnnotationPath = Path{"metadata", "annotations", SizeAnnotation}

// RolloutAnnotation on a pod template is changed to replace pods that cannot get the template's size in place.
const RolloutAnnotation = "autoscaling.trimtab.dev/rollout"

// SizeRecord is the value of SizeAnnotation.
type SizeRecord struct {
	Containers []v1alpha1.ContainerSize `json:"containers"`
	// Start is the size of a starting pod, where that has more CPU.
	Start []v1alpha1.ContainerSize `json:"start,omitempty"`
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

// FindContainer returns the named one of Containers, or nil.
func FindContainer(spec *corev1.PodSpec, name string) *corev1.Container {
	for _, c := range Containers(spec) {
		if c.Name == name {
			return c
		}
	}
	return nil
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

// SizeIn is SizeOf for a caller that only reads. It may return the container's own lists.
func SizeIn(c *corev1.Container) v1alpha1.ContainerSize {
	size := v1alpha1.ContainerSize{Name: c.Name, Requests: c.Resources.Requests, Limits: c.Resources.Limits}
	var requests, limits int
	for _, name := range Sized {
		if _, requested := size.Requests[name]; requested {
			requests++
			if _, limited := size.Limits[name]; limited {
				limits++
			}
		}
	}
	if requests == 0 || requests != len(size.Requests) || limits != len(size.Limits) {
		return SizeOf(c)
	}
	if size.Limits == nil {
		size.Limits = corev1.ResourceList{}
	}
	return size
}

// TemplateSize returns the size that new pods start with, in the order of Containers. As with Size,
// the lists in it must not be changed.
func (w *Workload) TemplateSize() []v1alpha1.ContainerSize {
	containers := Containers(&w.Template.Spec)
	sizes := slices.Grow([]v1alpha1.ContainerSize(nil), len(containers))
	for _, c := range containers {
		sizes = append(sizes, SizeIn(c))
	}
	return sizes
}

// Requests says that the template itself has this request, as opposed to taking it from the limit.
func (w *Workload) Requests(container string, name corev1.ResourceName) bool {
	c := FindContainer(&w.Template.Spec, container)
	if c == nil {
		return false
	}
	_, set := c.Resources.Requests[name]
	return set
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

// SameSize compares sizes by value and in order.
func SameSize(a, b []v1alpha1.ContainerSize) bool {
	return slices.EqualFunc(a, b, func(a, b v1alpha1.ContainerSize) bool {
		return a.Name == b.Name && maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) &&
			maps.EqualFunc(a.Limits, b.Limits, resource.Quantity.Equal)
	})
}

// hasSize says whether the requests and limits have every value that the size sets.
func hasSize(requests, limits corev1.ResourceList, size *v1alpha1.ContainerSize) bool {
	for _, name := range Sized {
		request, hasRequest := size.Requests[name]
		limit, hasLimit := size.Limits[name]
		if hasRequest && !request.Equal(requests[name]) || hasLimit && !limit.Equal(limits[name]) {
			return false
		}
	}
	return true
}

// Exceeds says whether any container has a higher request or limit in a than in b.
func Exceeds(a, b []v1alpha1.ContainerSize) bool {
	return slices.ContainsFunc(a, func(size v1alpha1.ContainerSize) bool {
		other := FindSize(b, size.Name)
		return other != nil && slices.ContainsFunc(Sized[:], func(name corev1.ResourceName) bool {
			request, limit := size.Requests[name], size.Limits[name]
			otherLimit, limited := other.Limits[name]
			return request.Cmp(other.Requests[name]) > 0 || limited && limit.Cmp(otherLimit) > 0
		})
	})
}

// Quantities converts from the optimizer's units, leaving out what is not set.
func Quantities(amount optimizer.Resources) corev1.ResourceList {
	return maps.Collect(quantitiesOf(amount))
}

func quantitiesOf(amount optimizer.Resources) iter.Seq2[corev1.ResourceName, resource.Quantity] {
	return func(yield func(corev1.ResourceName, resource.Quantity) bool) {
		if amount.CPU > 0 && !yield(corev1.ResourceCPU, *resource.NewMilliQuantity(max(1, int64(math.Round(amount.CPU*1000))), resource.DecimalSI)) {
			return
		}
		if amount.Memory > 0 {
			yield(corev1.ResourceMemory, *resource.NewQuantity(amount.Memory, resource.BinarySI))
		}
	}
}

// IsAmount says that the list equals Quantities(amount), without making that.
func IsAmount(list corev1.ResourceList, amount optimizer.Resources) bool {
	set := 0
	for name, wanted := range quantitiesOf(amount) {
		if !wanted.Equal(list[name]) {
			return false
		}
		set++
	}
	return set == len(list)
}

// Amount converts quantities to the optimizer's units.
func Amount(list corev1.ResourceList) optimizer.Resources {
	return optimizer.Resources{CPU: float64(list.Cpu().MilliValue()) / 1000, Memory: list.Memory().Value()}
}

// MemoryPeaksAnnotation on a policy holds, as a JSON list of MemoryPeaks, what another autoscaler
// saw before the policy existed.
const MemoryPeaksAnnotation = "autoscaling.trimtab.dev/memory-peaks"

// MemoryPeakDays is how long a MemoryPeak is used. The annotation may stay in Git for years.
const MemoryPeakDays = 30

// MemoryPeak is the most memory that one container had used, as of Time.
type MemoryPeak struct {
	Container string            `json:"container"`
	Peak      resource.Quantity `json:"peak"`
	Time      metav1.Time       `json:"time,omitzero"`
}

// MemoryPeaks returns those of a policy's peaks that have not expired. An unreadable annotation has none.
func MemoryPeaks(policy *metav1.ObjectMeta, now time.Time) []MemoryPeak {
	text := policy.Annotations[MemoryPeaksAnnotation]
	var peaks []MemoryPeak
	if text == "" || quantity.Unmarshal(json.Unmarshal, []byte(text), &peaks) != nil {
		return nil
	}
	return slices.DeleteFunc(peaks, func(p MemoryPeak) bool {
		return !p.Time.IsZero() && now.Sub(p.Time.Time) > MemoryPeakDays*24*time.Hour
	})
}
