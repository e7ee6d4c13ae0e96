package optimizer

import (
	"math"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/capacity"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// queueReading is the sum of a workload's queues, which share its consumers.
type queueReading struct {
	present bool
	// complete says that nothing which the policy asks for is missing. Otherwise the sums are lower bounds.
	complete bool
	backlog  signal
	arrivals signal
	inFlight float64
	// partitions is zero if any queue has no such limit.
	partitions int32
	// hotBacklog is that of a partition which holds far more than its share, or zero.
	hotBacklog float64
}

func readQueues(queues []Queue, asked []v1alpha1.PrometheusQueue) queueReading {
	r := queueReading{present: len(queues)+len(asked) > 0, complete: len(queues) > 0, arrivals: signal{known: len(queues) > 0}}
	partitioned := true
	for _, q := range queues {
		backlog, arrivals := signalOf(q.Backlog), signalOf(q.ArrivalRate)
		r.complete = r.complete && backlog.known
		r.backlog = signal{value: r.backlog.value + backlog.value, known: r.backlog.known || backlog.known}
		r.arrivals = signal{value: r.arrivals.value + arrivals.value, known: r.arrivals.known && arrivals.known}
		r.inFlight += signalOf(q.InFlight).value
		r.partitions += min(max(q.Partitions, 0), 1<<20)
		partitioned = partitioned && q.Partitions > 0
		const hotShare = 3
		if hottest := signalOf(q.MaxPartitionBacklog).value; q.Partitions > 0 && hottest*float64(q.Partitions) > hotShare*backlog.value {
			r.hotBacklog = max(r.hotBacklog, min(hottest, backlog.value))
		}
	}
	if !partitioned {
		r.partitions = 0
	}
	for _, want := range asked {
		i := slices.IndexFunc(queues, func(q Queue) bool { return q.Name == want.Name })
		r.complete = r.complete && i >= 0 &&
			(want.ArrivalRate == "" || signalOf(queues[i].ArrivalRate).known) &&
			(want.InFlight == "" || signalOf(queues[i].InFlight).known)
	}
	return r
}

func (q *queueReading) empty() bool {
	return q.backlog.value == 0 && q.inFlight == 0 && q.arrivals.value == 0
}

// consumers is how many of replicas pods can get work.
func (q *queueReading) consumers(replicas int32) int32 {
	if q.partitions > 0 {
		return min(replicas, q.partitions)
	}
	return replicas
}

func (p *pass) learnQueue(main *containerReading) {
	// Consumers that keep up leave no backlog either, so CPU in use counts as work unless arrivals say otherwise.
	working := !p.queue.arrivals.known && main.cpu.mean() > max(0.02, 0.25*p.realCores(main)) && p.Queue.PodCores == 0
	p.lasting(&p.Track.QueuesEmptySince, p.queue.complete && p.queue.empty() && !working)
	if !p.queue.backlog.known || p.troubled() {
		p.Queue.Interrupt()
		return
	}
	cores := p.Cores.Usable(p.realCores(main))
	use := main.state.LastUse
	total := online.Clamp(p.Queue.Work(), use*float64(p.ready), use*float64(p.sampledPods()))
	consumers := p.queue.consumers(p.ready)
	if consumers > 0 {
		use *= float64(p.ready) / float64(consumers)
	}
	p.Queue.Observe(capacity.QueueSample{
		Backlog: p.queue.backlog.value, Arrivals: p.queue.arrivals.value, ArrivalsKnown: p.Load.Unit != unitCores && p.queue.arrivals.known,
		Consumers: float64(consumers), Use: use, TotalUse: total, UseKnown: main.cpu.count > 0, Cores: cores, Uneven: p.queue.hotBacklog > p.queue.backlog.value/2,
	}, p.elapsed)
	p.trackDraining()
}

// loadPerMessage converts messages to the unit of load. It is zero until that has been learned.
func (p *pass) loadPerMessage() float64 {
	switch perCore := p.Queue.PerCore(); {
	case p.Load.Unit == unitMessages:
		return 1
	case p.Load.Unit == unitCores && perCore > 0:
		return 1 / perCore
	}
	return 0
}

// podDrain is the most load that one consumer carries however large it is.
func (p *pass) podDrain() float64 {
	switch q := &p.Queue; {
	case p.Load.Unit == unitMessages && q.PodRate > 0:
		return q.PodRate
	case q.PodCores > 0:
		return p.main().state.CPU.LoadAt(q.PodCores)
	}
	return math.Inf(1)
}

// fewestConsumers is the count below which each would have to do far more than any has been seen to.
// A consumer may be held back by I/O just above that, and a short step finds out with a small backlog.
func (p *pass) fewestConsumers() int32 {
	const beyondSeen = 1.3
	seen := p.Cores.Seen.Value()
	if seen == 0 || p.Queue.PodCores > 0 || p.Report.Ignored {
		return 0
	}
	count := float64(p.queue.consumers(p.latitude.replicas))
	return int32(min(count-1, math.Ceil(count*p.main().cpu.mean()/(beyondSeen*seen))))
}

// trackDraining notes whether a backlog is being worked off. One that has taken half the delay counts
// until it is gone, unless the budget allows a standing one.
func (p *pass) trackDraining() {
	large := p.queue.backlog.value >= p.Queue.Throughput*p.policy.queueDelay*0.5
	p.Track.Draining = p.Queue.Busy && (large || p.Track.Draining) && p.boldness() < 0.5
}

// queueLate reports whether the newest message will wait past the delay at the present throughput.
func (p *pass) queueLate() bool {
	waiting := p.queue.backlog.value > 0 && p.ready == 0
	if p.lasting(&p.Track.UnservedSince, waiting) > p.policy.queueDelay {
		return true
	}
	return p.ready > 0 && p.Queue.Busy && p.Queue.Throughput > 0 && p.queue.backlog.value > p.Queue.Throughput*p.policy.queueDelay
}

// queueMayBeLate allows for a throughput that is inferred, and may be a third over the true one.
func (p *pass) queueMayBeLate() bool {
	const overestimate = 1.35
	return p.Load.Unit == unitCores && p.Report.Limited == nil && !p.Report.Ignored && p.Queue.Busy && p.Queue.Throughput > 0 &&
		overestimate*p.queue.backlog.value > p.Queue.Throughput*p.policy.queueDelay
}
