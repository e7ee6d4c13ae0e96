package optimizer

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/hpa"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// cpuInitialisation is for how many seconds after its creation an unready pod's CPU is start-up.
	cpuInitialisation = 5 * online.Minute
	// sampleWindow is how long after Ready a sample of CPU may still cover the time before.
	sampleWindow = 30.0
)

// askByUsage gives what a target on CPU or memory asks for.
func (p *pass) askByUsage(t *target) []ask {
	pods := p.usageOfPods(t.resource, t.container)
	if t.kind != autoscalingv2.UtilizationMetricType {
		return []ask{{target: *t, Proposal: p.scale().ForAverage(pods, t.value)}}
	}
	asks := []ask{{target: *t, Proposal: p.scale().ForUtilisation(pods, t.value)}}
	if slices.ContainsFunc(pods, func(pod hpa.Pod) bool { return pod.Request == 0 && pod.Standing == hpa.Counted }) {
		asks[0].label += ", as a share of a request that is not set,"
	}
	if t.resource == corev1.ResourceCPU && t.container == "" {
		// They go first, so that a tie names the container.
		asks = append(p.askByContainers(t), asks...)
	}
	return asks
}

// askByContainers keeps an idle container from hiding a busy one in the mean of their pod.
func (p *pass) askByContainers(t *target) []ask {
	if len(p.obs.Pods) == 0 || len(p.obs.Pods[0].Containers) < 2 {
		return nil
	}
	containers := p.obs.Pods[0].Containers
	usage, totals := make([][]hpa.Pod, len(containers)), make([]float64, len(containers))
	for i, c := range containers {
		usage[i] = p.usageOfPods(t.resource, c.Name)
		for _, pod := range usage[i] {
			totals[i] += pod.Value
		}
	}
	var asks []ask
	for i, c := range containers {
		// A sidecar often runs above a token request. That is no reason to buy pods until a limit holds it back.
		if totals[i] < slices.Max(totals) {
			for j := range usage[i] {
				usage[i][j].Request = max(usage[i][j].Request, leastSet(c.Limit.plausible().CPU, assumedCores))
			}
		}
		if proposal := p.scale().ForUtilisation(usage[i], t.value); proposal.Known {
			asks = append(asks, ask{target: *t, Proposal: proposal})
			asks[len(asks)-1].label = usageLabel(t.resource, c.Name)
		}
	}
	return asks
}

// usageOfPods reads one container of each pod, or with no name all of them together.
func (p *pass) usageOfPods(name corev1.ResourceName, container string) []hpa.Pod {
	pods := make([]hpa.Pod, len(p.obs.Pods))
	for i := range p.obs.Pods {
		pod := &p.obs.Pods[i]
		use, request := usageOf(pod, name, container)
		pods[i] = hpa.Pod{Standing: standingOf(pod, use.known), Request: request}
		if pods[i].Standing == hpa.Counted && name == corev1.ResourceCPU && p.cpuIsStartUp(pod) {
			pods[i].Standing = hpa.Unready
		}
		if pods[i].Standing == hpa.Counted {
			pods[i].Value = use.value
		}
	}
	if name == corev1.ResourceCPU {
		p.discountWarmUp(pods)
	}
	return pods
}

// usageOf has a request of zero if any of the containers has none.
func usageOf(pod *Pod, name corev1.ResourceName, container string) (use signal, request float64) {
	found, sampled, requested := false, true, true
	for i := range pod.Containers {
		c := &pod.Containers[i]
		if container != "" && c.Name != container {
			continue
		}
		size, own, asked := withDefaults(c.Name, c.Request, c.Limit), signal{}, 0.0
		switch name {
		case corev1.ResourceCPU:
			own, asked = signalOf(c.Usage.CPU), size.Request.CPU
		case corev1.ResourceMemory:
			if asked = float64(size.Request.Memory); c.Usage.Memory != nil {
				own = signalOf(new(float64(*c.Usage.Memory)))
			}
		default:
			// The metrics API has no other resource.
		}
		found, sampled, requested = true, sampled && own.known, requested && asked > 0
		use.value, request = use.value+own.value, request+asked
	}
	if use.known = found && sampled; !requested {
		request = 0
	}
	return use, request
}

func standingOf(pod *Pod, sampled bool) hpa.Standing {
	switch {
	case pod.Pending, pod.Waiting == WaitUnschedulable, pod.Waiting == WaitNodeStarting:
		return hpa.Unready
	case !sampled:
		return hpa.Missing
	}
	return hpa.Counted
}

func (p *pass) cpuIsStartUp(pod *Pod) bool {
	young := p.obs.Time.Sub(pod.Created).Seconds() < cpuInitialisation
	if pod.ReadySince.IsZero() {
		return young || !pod.WasReady
	}
	return young && p.obs.Time.Sub(pod.ReadySince).Seconds() < sampleWindow
}

// discountWarmUp counts a pod that is still warming up as no busier than the busiest warm one. Where
// none is warm, nothing tells start-up from load.
func (p *pass) discountWarmUp(pods []hpa.Pod) {
	var warm samples
	young := func(i int) bool { return !p.obs.Pods[i].ReadySince.IsZero() && !p.isWarm(&p.obs.Pods[i]) }
	for i, pod := range pods {
		if pod.Standing == hpa.Counted && !young(i) {
			warm.add(pod.Value)
		}
	}
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Standing != hpa.Counted || !young(i):
		case warm.count > 0:
			pod.Value = min(pod.Value, warm.highest)
		default:
			pod.Standing = hpa.Unready
		}
	}
}

// askByPodsMetric gives what a metric with a value for each pod asks for.
func (p *pass) askByPodsMetric(t *target) ask {
	var values map[string]float64
	if i := slices.IndexFunc(p.obs.Metrics, func(m Metric) bool { return m.Name == t.name }); i >= 0 {
		values = p.obs.Metrics[i].Pods
	}
	pods := make([]hpa.Pod, len(p.obs.Pods))
	for i := range p.obs.Pods {
		value, found := values[p.obs.Pods[i].Name]
		pods[i] = hpa.Pod{Standing: standingOf(&p.obs.Pods[i], found && plausible(value)), Value: value}
	}
	return ask{target: *t, Proposal: p.scale().ForAverage(pods, t.value)}
}
