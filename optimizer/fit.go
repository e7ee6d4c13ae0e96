package optimizer

import (
	"math"
	"slices"
)

// reserved is what the scheduler and quotas count as a pod's request.
func (p *pass) reserved(sizes []Container) Resources {
	return p.podTotal(sizes, requestOf, p.injected.Request, p.obs.Rules.InitRequest)
}

func (p *pass) totalLimit(sizes []Container) Resources {
	return p.podTotal(sizes, limitOf, p.injected.Limit, p.obs.Rules.InitLimit)
}

// podTotal is a pod's containers together, or its largest init container beside the native sidecars,
// whichever is more.
func (p *pass) podTotal(sizes []Container, part func(*Container) *Resources, injected, largestInit Resources) Resources {
	running, initialising := injected, largestInit.plausible()
	for i := range sizes {
		running = running.plus(*part(&sizes[i]))
		if p.containers[i].rules.Sidecar {
			initialising = initialising.plus(*part(&sizes[i]))
		}
	}
	return running.most(initialising)
}

// podCaps returns the most that one pod may request and be limited to. A quota is shared among the
// present replicas and a rollout's surge, so that no pod goes before its replacement is admissible.
func (p *pass) podCaps() (request, limit Resources) {
	rules := &p.obs.Rules
	request, limit = rules.PodMaxRequest.plausible(), rules.PodMaxLimit.plausible()
	quota := &rules.Quota
	pods := int64(max(p.obs.Replicas, p.policy.minReplicas, 1)) + int64(max(quota.SurgePods, 0))
	// An empty quota still needs a cap that is not zero, which would mean none.
	if quota.RequestMemory != nil {
		request.Memory = leastSet(request.Memory, max(*quota.RequestMemory/pods, 1))
	}
	if quota.LimitMemory != nil {
		limit.Memory = leastSet(limit.Memory, max(*quota.LimitMemory/pods, 1))
	}
	if cores := signalOf(quota.RequestCPU); cores.known {
		request.CPU = leastSet(request.CPU, max(cores.value/float64(pods), millicore))
	}
	if cores := signalOf(quota.LimitCPU); cores.known {
		limit.CPU = leastSet(limit.CPU, max(cores.value/float64(pods), millicore))
	}
	return request, limit
}

// dimension lets one piece of code fit both CPU and memory.
type dimension struct {
	get func(Resources) float64
	set func(*Resources, float64)
	// grain is the amount to which values are rounded.
	grain float64
	ratio func(Ratios) float64
}

var dimensions = [...]dimension{
	{
		get:   func(r Resources) float64 { return r.CPU },
		set:   func(r *Resources, cores float64) { r.CPU = math.Round(cores*1000) / 1000 },
		grain: millicore,
		ratio: func(r Ratios) float64 { return r.CPU },
	},
	{
		get:   func(r Resources) float64 { return float64(r.Memory) },
		set:   func(r *Resources, bytes float64) { r.Memory = int64(bytes) },
		grain: mebibyte,
		ratio: func(r Ratios) float64 { return r.Memory },
	},
}

func (d *dimension) down(value float64) float64 { return math.Floor(value/d.grain+1e-6) * d.grain }

// fitPod sets the limits for the requests in sizes, and trims growth to what the cluster admits. It
// reports false if the pod still would not be admitted.
func (p *pass) fitPod(sizes []Container) bool {
	requestCap, limitCap := p.podCaps()
	fits := true
	for i := range dimensions {
		d := &dimensions[i]
		if !p.changes(d, sizes) {
			continue
		}
		p.trimPod(d, sizes, d.get(requestCap), requestOf, p.injected.Request, p.obs.Rules.InitRequest)
		for j := range sizes {
			p.setLimit(d, j, &sizes[j])
		}
		p.trimPod(d, sizes, d.get(limitCap), limitOf, p.injected.Limit, p.obs.Rules.InitLimit)
		for j := range sizes {
			if c := &sizes[j]; d.get(c.Limit) > 0 && d.get(c.Request) > d.get(c.Limit) {
				d.set(&c.Request, d.get(c.Limit))
			}
		}
		fits = fits && d.get(p.reserved(sizes)) >= d.get(p.obs.Rules.PodMinRequest)
	}
	p.keepQoS(sizes)
	return fits
}

func (p *pass) changes(d *dimension, sizes []Container) bool {
	for i := range sizes {
		if d.get(sizes[i].Request) != d.get(p.containers[i].size.Request) {
			return true
		}
	}
	return false
}

func requestOf(c *Container) *Resources { return &c.Request }
func limitOf(c *Container) *Resources   { return &c.Limit }

// trimPod keeps both of a pod's phases under most: its sidecars beside the init containers, and all
// its containers running.
func (p *pass) trimPod(d *dimension, sizes []Container, most float64, part func(*Container) *Resources, injected, largestInit Resources) {
	if most > 0 {
		p.trimGrowth(d, sizes, most-d.get(largestInit.plausible()), part, true)
		p.trimGrowth(d, sizes, most-d.get(injected), part, false)
	}
}

// trimGrowth takes what the containers have over most back from those that grow, in proportion to their growth.
func (p *pass) trimGrowth(d *dimension, sizes []Container, most float64, part func(*Container) *Resources, onlySidecars bool) {
	counts := func(i int) bool { return !onlySidecars || p.containers[i].rules.Sidecar }
	growth := func(i int) float64 { return max(0, d.get(*part(&sizes[i]))-d.get(*part(&p.containers[i].size))) }
	excess, all := -most, 0.0
	for i := range sizes {
		if counts(i) {
			excess, all = excess+d.get(*part(&sizes[i])), all+growth(i)
		}
	}
	for i := range sizes {
		if own, value := growth(i), part(&sizes[i]); excess > 0 && own > 0 && counts(i) {
			before := d.get(*value) - own
			d.set(value, max(before, d.down(before+own*(1-excess/all))))
		}
	}
}

// setLimit keeps the owner's ratio of limit to request as far as the namespace allows. An absent
// limit stays absent.
func (p *pass) setLimit(d *dimension, i int, size *Container) {
	c, request := &p.containers[i], d.get(size.Request)
	if c.keepsLimits || d.get(c.size.Limit) == 0 || request == d.get(c.size.Request) {
		return
	}
	ratio := max(1, d.ratio(c.state.Ratio))
	if most := d.ratio(p.obs.Rules.MaxLimitRatio); most >= 1 {
		ratio = min(ratio, most)
	}
	limit := max(request, d.down(request*ratio))
	if most := d.get(p.obs.Rules.ContainerMax.plausible()); most > 0 {
		limit = max(request, min(limit, most))
	}
	d.set(&size.Limit, limit)
}

func guaranteed(c Container) bool {
	return c.Limit.CPU > 0 && c.Limit.Memory > 0 && c.Request.near(c.Limit)
}

// keepQoS stops a cap on limits from making a Burstable pod Guaranteed, which a running pod cannot become.
func (p *pass) keepQoS(sizes []Container) {
	if slices.ContainsFunc(sizes, func(c Container) bool { return !guaranteed(c) }) {
		return
	}
	for i := range sizes {
		switch was := p.containers[i].size; {
		case was.Request.CPU < was.Limit.CPU && sizes[i].Request.CPU > millicore:
			sizes[i].Request.CPU = roundCores(sizes[i].Request.CPU - millicore)
			return
		case was.Request.Memory < was.Limit.Memory && sizes[i].Request.Memory > mebibyte:
			sizes[i].Request.Memory -= mebibyte
			return
		}
	}
}

// quotaReplicas is how many such pods the quota admits.
func (p *pass) quotaReplicas(sizes []Container) int32 {
	quota := &p.obs.Rules.Quota
	if *quota == (Quota{}) {
		return math.MaxInt32
	}
	most := float64(math.MaxInt32)
	share := func(room, each float64) {
		if each > 0 {
			most = min(most, math.Floor(max(0, room)/each+1e-9))
		}
	}
	request, limit := p.reserved(sizes), p.totalLimit(sizes)
	if quota.Pods != nil {
		share(float64(*quota.Pods), 1)
	}
	if cores := signalOf(quota.RequestCPU); cores.known {
		share(cores.value, request.CPU)
	}
	if cores := signalOf(quota.LimitCPU); cores.known {
		share(cores.value, limit.CPU)
	}
	if quota.RequestMemory != nil {
		share(float64(*quota.RequestMemory), float64(request.Memory))
	}
	if quota.LimitMemory != nil {
		share(float64(*quota.LimitMemory), float64(limit.Memory))
	}
	return int32(most)
}
