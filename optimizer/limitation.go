package optimizer

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

var (
	hotPartition          = Limitation{v1alpha1.ReasonLoadSkewed, "One partition holds most of the backlog and only one pod can drain it, so pods are made larger and not more. Spread the keys."}
	hotPartitionFixedSize = Limitation{v1alpha1.ReasonLoadSkewed, "One partition holds most of the backlog and only one pod can drain it, so no more are added. Spread the keys, or give the pods more CPU."}
	notCPUBound           = Limitation{v1alpha1.ReasonLatencyNotCPUBound, "Latency is over its target, and more CPU does not lower it, so none is bought. Look for a slow dependency or a lock."}
	quotaReached          = Limitation{v1alpha1.ReasonQuotaReached, "A ResourceQuota admits no more than the load asks for. Raise the quota."}
)

// limitation finds what keeps the workload from what it needs, the most pressing first. Its messages
// carry no live figures, since they are shown in a condition.
func (p *pass) limitation(result plan) Limitation {
	if len(p.containers) == 0 || result.reason == v1alpha1.ReasonScaledToZero || result.reason == v1alpha1.ReasonIdle {
		return Limitation{}
	}
	for i := range p.containers {
		if why := p.memoryLimitation(i, result.target.sizes[i]); why.Reason != "" {
			return why
		}
	}
	skewed, target := p.skewedPods(), result.target
	switch {
	case p.unschedulable > 0:
		return podsPending
	case p.troubled():
		return podsFailing
	case p.hotPartition() && p.main().rules.CPU == ChangeNever && p.policy.paced():
		return hotPartitionFixedSize
	case p.hotPartition():
		return hotPartition
	case p.asked.capped.Reason != "", p.follows():
		return p.asked.capped
	case skewed.Reason != "" && (result.short || p.overTarget()):
		return skewed
	case p.Breach.Incurable:
		return notCPUBound
	case !result.short, float64(target.replicas)*target.load >= p.demand.pressing && p.mainCores(target.sizes) >= p.demand.leastCores && !target.tooSmall:
		// A bound that only a forecast reaches is no cause for alarm yet.
		return Limitation{}
	case p.quotaReplicas(target.sizes) <= target.replicas:
		return quotaReached
	case target.replicas >= p.latitude.mostReplicas && p.policy.managesReplicas:
		return p.latitude.ceiling
	case p.main().rules.CPU == ChangeNever && !p.policy.managesReplicas:
		return p.sizeFixed(p.Main, "CPU")
	case p.Cores.Ceiling > 0 && !p.policy.managesReplicas:
		return Limitation{v1alpha1.ReasonAtMaximum, fmt.Sprintf("Container %s cannot use more than %s, so only more replicas would help. Allow them in spec.replicas.", p.Main, formatCores(p.Cores.Ceiling))}
	case p.policy.managesReplicas:
		// A smaller step than the demand asks for is on its way.
		return Limitation{}
	case p.main().keepsLimits && p.mainCores(target.sizes) == p.main().size.Limit.CPU:
		return limitKept(p.Main, "CPU")
	case p.mainCores(target.sizes) >= p.main().cpuBounds.high:
		return bounded(p.Main, "cpu", p.main().cpuBounds.high == p.obs.Rules.ContainerMax.CPU)
	}
	if most, _ := p.podCaps(); most.CPU > 0 && p.reserved(target.sizes).CPU > 0.9*most.CPU {
		return bounded(p.Main, "cpu", true)
	}
	// The size is on its way up, a step at a time.
	return Limitation{}
}

func (p *pass) memoryLimitation(i int, size Container) Limitation {
	c := &p.containers[i]
	if c.state.Memory.Hopeless(p.obs.Time) {
		return Limitation{v1alpha1.ReasonPodsFailing, fmt.Sprintf(
			"Container %s is still OOM-killed with many times its memory, so it gets no more. Restart the workload, look for a leak, or set its memory.min.", size.Name)}
	}
	if limit := float64(size.Limit.Memory); c.keepsLimits && c.rules.Memory != ChangeNever && limit > 0 && max(c.state.Memory.Floor, c.memory.highest*1.03) > limit {
		return limitKept(size.Name, "memory")
	}
	least, _, reason := p.memoryNeed(c, 0)
	// A request below use is harmless until the limit is near too.
	if reason != v1alpha1.ReasonOOMKilled && (size.Limit.Memory == 0 || float64(size.Limit.Memory) >= least) {
		return Limitation{}
	}
	switch request := float64(size.Request.Memory); {
	case request >= least || p.obs.RollingOut || p.policy.spec.Pause != nil:
		return Limitation{}
	case c.rules.Memory == ChangeNever:
		return p.sizeFixed(size.Name, "memory")
	case p.obs.Rules.Quota.RequestMemory != nil && request < c.memoryBounds.high, p.obs.Rules.Quota.LimitMemory != nil && request < c.memoryBounds.high:
		return quotaReached
	default:
		return bounded(size.Name, "memory", request < c.memoryBounds.high || request == float64(p.obs.Rules.ContainerMax.Memory))
	}
}

func (p *pass) sizeFixed(container, resource string) Limitation {
	fix := "Its size is not in a pod template that Trimtab may write, so raise it where it is declared."
	byEntry := p.uncontrolled(container, corev1.ResourceName(strings.ToLower(resource)))
	switch mode, placeable := p.policy.spec.Resize, p.obs.Rules.PlaceableReplicas; {
	case byEntry != "":
		fix = byEntry
	case mode == v1alpha1.ResizeNever || mode == v1alpha1.ResizeInPlace:
		fix = fmt.Sprintf("spec.resize %s does not allow that for this pod. Set it to Auto, or raise the request by hand.", mode)
	case placeable > 0 && p.obs.Replicas >= placeable:
		fix = "A rollout would find no node for its first pod. Set maxUnavailable to 1, or add a node."
	}
	return Limitation{v1alpha1.ReasonSizeFixed, fmt.Sprintf("Container %s needs more %s. %s", container, resource, fix)}
}

func bounded(container, resource string, byCluster bool) Limitation {
	if byCluster {
		return Limitation{v1alpha1.ReasonClusterLimit, fmt.Sprintf(
			"Container %s needs more %s than a LimitRange, the pod's own resources or the largest node allow. Raise that limit.", container, resource)}
	}
	return Limitation{v1alpha1.ReasonAtMaximum, fmt.Sprintf("Container %s needs more than the policy allows. Raise its %s.max.", container, resource)}
}

// latchLimitation keeps a limitation for a minute after it was last true, so that load at the edge
// does not flap a condition.
func (p *pass) latchLimitation(why Limitation) *Limitation {
	r := &p.Report
	if why.Reason != "" {
		r.Limited, r.LimitedAt = &why, p.now()
	} else if p.since(r.LimitedAt) > online.Minute {
		r.Limited = nil
	}
	if r.Limited == nil {
		return nil
	}
	return new(*r.Limited)
}
