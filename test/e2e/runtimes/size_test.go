//go:build e2e

package runtimes

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// maxKept is the share of the declared requests that may be left for them to count as having come down.
const maxKept = 0.75

// size is what the kubelet has really given each of a service's ready pods.
type size struct {
	when string
	pods []corev1.ResourceRequirements
}

func (s *service) size(when string) size {
	now := size{when: when}
	for _, pod := range s.readyPods() {
		if given := pod.Status.ContainerStatuses[0].Resources; given != nil {
			now.pods = append(now.pods, *given)
		}
	}
	return now
}

func (s *service) noteSize(when string) { s.sizes = append(s.sizes, s.size(when)) }

// hasLowerRequests compares totals, so that more pods of a smaller size do not pass as a saving.
func (s *service) hasLowerRequests() error {
	declared, now := s.sizes[0], s.size("now")
	if len(now.pods) < len(declared.pods) {
		return fmt.Errorf("%s has only %d ready pods", s.runtime, len(now.pods))
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if s.runtime == "jvm" && name == corev1.ResourceMemory {
			// It is Guaranteed, and its image may set the heap.
			if now.total(name) != declared.total(name) {
				return fmt.Errorf("jvm has %v, and should keep the memory of %v", now, declared)
			}
		} else if now.total(name) > maxKept*declared.total(name) {
			return fmt.Errorf("%s has %v, and declared %v", s.runtime, now, declared)
		}
	}
	return nil
}

func (s size) total(name corev1.ResourceName) (total float64) {
	for _, pod := range s.pods {
		request := pod.Requests[name]
		total += request.AsApproximateFloat64()
	}
	return total
}

// String gives requests, then limits, such as "2 × 125m/256Mi (1/1Gi)".
func (s size) String() string {
	var each, groups []string
	for _, pod := range s.pods {
		each = append(each, fmt.Sprintf("%s (%s)", cpuAndMemory(pod.Requests), cpuAndMemory(pod.Limits)))
	}
	slices.Sort(each)
	for len(each) > 0 {
		first, before := each[0], len(each)
		each = slices.DeleteFunc(each, func(other string) bool { return other == first })
		groups = append(groups, fmt.Sprintf("%d × %s", before-len(each), first))
	}
	return strings.Join(groups, " + ")
}

func cpuAndMemory(list corev1.ResourceList) string {
	cpu := "none"
	if !list.Cpu().IsZero() {
		cpu = list.Cpu().String()
	}
	return cpu + "/" + list.Memory().String()
}
