package constraints

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/cached"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// scheduledPods is what the pods on the nodes request.
type scheduledPods struct {
	byNode map[string]podShare
	byPod  map[types.UID]countedPod
}

// podShare is what some pods take of a node.
type podShare struct {
	// load leaves out DaemonSets' pods, and those that are terminating.
	load podLoad
	// reserved has every pod, in the millicores that its kubelet has set aside.
	reserved int64
}

// countedPod is the share of a pod at one resource version.
type countedPod struct {
	podShare

	version string
}

// podLoad is a number of pods and the sum of their requests.
type podLoad struct {
	request room
	pods    int32
}

func (p podLoad) plus(times int32, other podLoad) podLoad {
	return podLoad{p.request.plus(int64(times), other.request), p.pods + times*other.pods}
}

// readScheduledPods works out only the pods that have changed since it last ran.
func (r *Reader) readScheduledPods(ctx context.Context) (*scheduledPods, error) {
	pods, err := cached.Pods(ctx, r.cache, cached.Where{})
	if err != nil {
		return nil, err
	}
	before := cmp.Or(r.lastScheduled.Load(), &scheduledPods{})
	all := &scheduledPods{byNode: map[string]podShare{}, byPod: make(map[types.UID]countedPod, len(pods))}
	for _, pod := range pods {
		one := before.byPod[pod.UID]
		if one.version == "" || one.version != pod.ResourceVersion {
			one = countedPod{shareOf(pod), pod.ResourceVersion}
		}
		sum := all.byNode[pod.Spec.NodeName]
		all.byPod[pod.UID], all.byNode[pod.Spec.NodeName] = one, podShare{sum.load.plus(1, one.load), sum.reserved + one.reserved}
	}
	r.lastScheduled.Store(all)
	return all, nil
}

func shareOf(pod *corev1.Pod) podShare {
	share := podShare{reserved: workload.ReservedMilliCPU(pod)}
	if owner := metav1.GetControllerOfNoCopy(pod); pod.Spec.NodeName != "" && workload.IsLive(pod) && (owner == nil || owner.Kind != "DaemonSet") {
		share.load = podLoad{roomOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})), 1}
	}
	return share
}

// reservedSince returns the millicores that a pod has reserved since it was counted.
func (all *scheduledPods) reservedSince(pod *corev1.Pod) int64 {
	counted := all.byPod[pod.UID]
	if counted.version != "" && counted.version == pod.ResourceVersion {
		return 0
	}
	return workload.ReservedMilliCPU(pod) - counted.reserved
}
