package sim

import (
	"math"
	"time"

	"github.com/trimtab-autoscaler/trimtab/internal/sim/cfs"
)

const (
	// requestTimeout is when clients give up, which bounds a pod's backlog.
	requestTimeout = 10 * time.Second
	// mostScatter caps the error of a percentile taken from very few requests.
	mostScatter = 0.5
	// leastCores is what requests get in a container whose overhead takes its whole quota.
	leastCores = 0.001
)

// traffic is the last minute of requests, tick by tick.
type traffic struct {
	// timeout is in seconds.
	timeout float64
	ticks   [ticksPerMinute]tickTraffic
}

type tickTraffic struct {
	cohorts []cohort
	// failed requests found no ready pod. finished counts all that ended, in any way.
	failed, finished float64
}

// cohort is requests that met the same conditions.
type cohort struct {
	requests float64
	// delay, in seconds, is added to every latency.
	delay     float64
	latencies cfs.Distribution
}

// engine is what one pod can do in this tick.
type engine struct {
	// cost is CPU seconds a request; idle is the overhead; cores is what that leaves for requests.
	cost, idle, cores [2]float64
	// capacity is in requests a second.
	capacity float64
}

func (c *Cluster) engineOf(p *Pod) engine {
	s := &c.world.Case.Service
	e := engine{cost: [2]float64{float64(s.CPUPerRequest) / 1e9}, idle: [2]float64{s.IdleCPU}, capacity: math.Inf(1)}
	if p.released {
		e.cost[AppContainer] *= s.Release.CostFactor
	}
	if s.Sidecar != nil {
		e.cost[SidecarContainer], e.idle[SidecarContainer] = max(s.Sidecar.CPUPerRequest.Seconds(), 1e-6), s.Sidecar.IdleCPU
	}
	for i := range c.Containers() {
		cores := c.cores(&p.Size[i])
		e.idle[i] = min(e.idle[i], cores)
		e.cores[i] = min(max(cores-e.idle[i], leastCores), float64(s.Threads))
		e.capacity = min(e.capacity, e.cores[i]/e.cost[i])
	}
	if s.IsWorker() {
		e.capacity = min(e.capacity, float64(s.Consumers)/(e.cost[AppContainer]+s.Wait.Seconds()))
	}
	return e
}

// cpuAt is what each container uses while the pod serves this rate.
func (e *engine) cpuAt(rate float64) [2]float64 {
	return [2]float64{e.idle[0] + rate*e.cost[0], e.idle[1] + rate*e.cost[1]}
}

// sameEngine says whether two pods can do the same, which saves working it out for each.
func sameEngine(p, q *Pod) bool {
	return q != nil && p.released == q.released && p.Size[0].CPU == q.Size[0].CPU && p.Size[0].CPULimit == q.Size[0].CPULimit &&
		p.Size[1].CPU == q.Size[1].CPU && p.Size[1].CPULimit == q.Size[1].CPULimit
}

// serve plays one tick of load.
func (c *Cluster) serve() {
	c.cpuUsed = 0
	if c.world.Case.Service.IsWorker() {
		c.serveQueue()
		return
	}
	tick := &c.traffic.ticks[c.now%ticksPerMinute]
	*tick = tickTraffic{cohorts: tick.cohorts[:0], finished: c.world.arrivals[c.now]}
	if c.ready == 0 {
		tick.failed = c.world.rates[c.now] * tickSeconds
	}
	rate := c.world.rates[c.now] / float64(max(c.ready, 1))
	for i := 0; i < len(c.pods); {
		first := &c.pods[i]
		if !first.Ready {
			c.boot(first)
			i++
			continue
		}
		end := i + 1
		for end < len(c.pods) && c.pods[end].Ready && c.pods[end].backlog == first.backlog && sameEngine(&c.pods[end], first) {
			end++
		}
		c.serveAlike(tick, c.pods[i:end], rate)
		i = end
	}
}

// serveAlike sends this rate to each of some pods that have the same size and backlog. What a pod
// cannot serve waits in it, and delays the requests behind.
func (c *Cluster) serveAlike(tick *tickTraffic, pods []Pod, rate float64) {
	e := c.engineOf(&pods[0])
	count, before := float64(len(pods)), pods[0].backlog
	served := min(rate+before/tickSeconds, e.capacity)
	after := min(max(before+(rate-e.capacity)*tickSeconds, 0), e.capacity*c.traffic.timeout)
	tick.finished += count * (before - after)

	if rate > 0 {
		group := c.cohortOf(&pods[0], &e, rate)
		group.requests = count * rate * tickSeconds
		if before > 0 || after > 0 {
			behind := group
			behind.delay += (before + after) / 2 / e.capacity
			if after == 0 {
				behind.requests *= before / ((e.capacity - rate) * tickSeconds)
			}
			group.requests -= behind.requests
			tick.cohorts = append(tick.cohorts, behind)
		}
		if group.requests > 0 {
			tick.cohorts = append(tick.cohorts, group)
		}
	}
	cpu := e.cpuAt(served)
	for i := range pods {
		pods[i].backlog = after
		c.run(&pods[i], cpu, served)
	}
}

// cohortOf gives the latencies of a pod with no backlog. Of two containers, the slower gives the
// distribution and the other adds its mean.
func (c *Cluster) cohortOf(p *Pod, e *engine, rate float64) cohort {
	group := cohort{delay: float64(c.world.Case.Service.Wait) / 1e9, latencies: c.latenciesOf(p, e, AppContainer, rate)}
	if c.Containers() > 1 {
		other := c.latenciesOf(p, e, SidecarContainer, rate)
		if other.Mean() > group.latencies.Mean() {
			other, group.latencies = group.latencies, other
		}
		group.delay += other.Mean()
	}
	return group
}

func (c *Cluster) latenciesOf(p *Pod, e *engine, container int, rate float64) cfs.Distribution {
	table := &c.tables[0][container]
	if p.released {
		table = &c.tables[1][container]
	}
	if *table == nil {
		s := &c.world.Case.Service
		*table = cfs.TableFor(cfs.Work{
			Cost: e.cost[container], Spread: s.CostSpread, Threads: s.Threads,
			Weighted: p.Size[container].CPULimit == 0, Tail: c.world.Case.SLO.tail(),
		})
	}
	return (*table).At(e.cores[container], rate*e.cost[container]/e.cores[container])
}

// tail is the share of requests that may exceed the target.
func (s SLO) tail() float64 { return 1 - s.Percentile/100 }

// slower counts the last minute's requests that took longer than latency.
func (t *traffic) slower(latency float64) float64 {
	if latency >= t.timeout {
		return 0
	}
	var count float64
	for i := range t.ticks {
		count += t.ticks[i].failed
		for j := range t.ticks[i].cohorts {
			group := &t.ticks[i].cohorts[j]
			count += group.requests * group.latencies.Above(latency-group.delay)
		}
	}
	return count
}

// sample returns the last minute's number of requests, and the factor by which chance moves their percentile.
func (t *traffic) sample(luck float64) (requests, factor float64) {
	var scatter, finished float64
	for i := range t.ticks {
		requests += t.ticks[i].failed
		finished += t.ticks[i].finished
		for j := range t.ticks[i].cohorts {
			group := &t.ticks[i].cohorts[j]
			requests += group.requests
			scatter += group.requests * group.latencies.Scatter()
		}
	}
	if requests == 0 || finished == 0 {
		return 0, 1
	}
	return requests, math.Exp(luck * min(scatter/requests/math.Sqrt(requests), mostScatter))
}

// exceededBy returns the latency that this many of the last minute's requests exceeded. The first
// guess is kept as a bound, so the answer lies on the side of it that slower says.
func (t *traffic) exceededBy(count, guess float64) float64 {
	low, high := 1e-5, t.timeout
	for high > low*1.002 {
		if t.slower(guess) > count {
			low = guess
		} else {
			high = guess
		}
		guess = math.Sqrt(low * high)
	}
	return guess
}

// missesTarget judges the minute that has just ended.
func (c *Cluster) missesTarget() bool {
	slo := c.world.Case.SLO
	if c.world.Case.Service.IsWorker() {
		return c.queue.longestWait() > slo.Target.Seconds()
	}
	requests, factor := c.traffic.sample(c.world.luck[c.now-1])
	target := c.withoutChance(slo.Target.Seconds(), factor)
	return requests > 0 && c.traffic.slower(target) > requests*slo.tail()
}

// withoutChance takes a factor out of a latency. Chance does not move the time spent off the CPU.
func (c *Cluster) withoutChance(latency, factor float64) float64 {
	wait := c.world.Case.Service.Wait.Seconds()
	return min(wait+(latency-wait)/factor, c.traffic.timeout*0.999)
}

// Latency is a percentile (such as 95) of the latency of a pod of this size at a steady rate.
func (s Service) Latency(size Size, ratePerPod, percentile float64) time.Duration {
	s.Sidecar = nil
	c := &Cluster{world: &World{Case: Case{Service: s, SLO: SLO{Percentile: percentile}, Nodes: DefaultNodes()}, borrow: []float64{1 / neighbourUse}}}
	pod := &Pod{Size: PodSize{size}}
	e := c.engineOf(pod)
	group := c.cohortOf(pod, &e, ratePerPod)
	group.requests = 1
	c.traffic.timeout, c.traffic.ticks[0].cohorts = time.Hour.Seconds(), []cohort{group}
	return time.Duration(c.traffic.exceededBy(c.world.Case.SLO.tail(), 1) * float64(time.Second))
}
