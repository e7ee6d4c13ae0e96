package constraints

import (
	"github.com/trimtab-autoscaler/trimtab/optimizer"
	"github.com/trimtab-autoscaler/trimtab/signals/placement"
)

// host is a node that runs some of the workload's pods.
type host struct {
	// pods are indexes into the Observation's.
	pods []int
	// grown is the millicores that the workload's pods have reserved since the shared sums were made.
	grown int64
}

// applyRoom gives each pod its node's idle CPU, and its share of the CPU that no pod has reserved. The workload's
// pods on one node would all grow, so 3 of them beside 600m of room have 200m each.
func (c *Cluster) applyRoom(obs *optimizer.Observation, t *target) {
	hosts := map[string]host{}
	for i, pod := range t.live {
		h := hosts[pod.Spec.NodeName]
		h.pods = append(h.pods, i)
		if c.scheduledPods != nil {
			h.grown += c.scheduledPods.reservedSince(pod)
		}
		hosts[pod.Spec.NodeName] = h
	}
	for name, h := range hosts {
		n := c.nodes.byName[name]
		// A virtual node's capacity is a placeholder.
		if n == nil || n.unreported() || placement.Virtual(n.Node) {
			continue
		}
		allocatable := n.Status.Allocatable.Cpu().MilliValue()
		used, sampled := c.nodeUsage.MilliCPU(obs.Time, n.Name)
		for _, pod := range h.pods {
			if c.scheduledPods != nil {
				obs.Pods[pod].NodeRoomCores = spareCores((allocatable - c.scheduledPods.byNode[n.Name].reserved - h.grown) / int64(len(h.pods)))
			}
			if sampled {
				obs.Pods[pod].NodeIdleCores = spareCores(allocatable - used)
			}
		}
	}
}

func spareCores(milliCPU int64) *float64 { return new(float64(max(milliCPU, 0)) / 1000) }
