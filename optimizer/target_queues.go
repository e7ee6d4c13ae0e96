package optimizer

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/triggers/catalog"
)

// triggerQueue is a queue that a trigger watches.
type triggerQueue struct {
	Queue

	trigger    string
	activation float64
}

// sortQueues returns the queues that are sized for by what a pod drains. Those of triggers are among
// them only with slo.queueDelay; without it they are read as KEDA reads them.
func (p *pass) sortQueues() (drained []Queue) {
	signals := p.policy.spec.Signals
	if signals == nil || len(signals.Triggers) == 0 {
		return p.obs.Queues
	}
	for _, queue := range p.obs.Queues {
		i := p.triggerOf(queue.Name)
		if i >= 0 {
			activation, _ := catalog.Activation(signals.Triggers[i])
			p.triggerQueues = append(p.triggerQueues, triggerQueue{queue, catalog.Name(i, signals.Triggers[i]), activation})
		}
		if i < 0 || p.policy.judgesQueue {
			drained = append(drained, queue)
		}
	}
	if len(drained) == 0 && !p.policy.judgesQueue {
		// A queue that was sized for until slo.queueDelay was removed is not waited for.
		p.Track.QueueSeen, p.Track.ArrivalsSeen = 0, 0
	}
	return drained
}

// triggerOf returns the index of a queue's trigger, or -1. In a recording, a queue that nothing names
// belongs to the first trigger without a name or a reading.
func (p *pass) triggerOf(queue string) int {
	spare := -1
	for i, trigger := range p.policy.spec.Signals.Triggers {
		name := catalog.Name(i, trigger)
		if name == queue {
			return i
		}
		unread := p.queueOf(name) == nil && !slices.ContainsFunc(p.obs.Metrics, func(m Metric) bool { return m.Name == name }) &&
			!slices.ContainsFunc(p.obs.Queues, func(q Queue) bool { return q.Name == name })
		if spare < 0 && trigger.Name == "" && catalog.IsQueue(trigger) && unread {
			spare = i
		}
	}
	if slices.ContainsFunc(p.policy.queries.Queues, func(q v1alpha1.PrometheusQueue) bool { return q.Name == queue }) {
		return -1
	}
	return spare
}

func (p *pass) queueOf(trigger string) *triggerQueue {
	if i := slices.IndexFunc(p.triggerQueues, func(q triggerQueue) bool { return q.trigger == trigger }); i >= 0 {
		return &p.triggerQueues[i]
	}
	return nil
}

// metric is what KEDA's scaler would make of the queue.
func (q *triggerQueue) metric(t *target) Metric {
	backlog := signalOf(q.Backlog)
	if !backlog.known {
		return Metric{}
	}
	value := backlog.value + signalOf(q.InFlight).value
	if q.Partitions > 0 && t.kind == autoscalingv2.AverageValueMetricType && t.trigger != nil && !catalog.IsTrue(t.trigger.Metadata["allowIdleConsumers"]) {
		value = min(value, float64(q.Partitions)*t.value)
	}
	return Metric{Value: &value, Active: backlog.value > t.activation}
}

// discountHotPartition counts a partition that holds most of the backlog as one consumer's work,
// since no other can help with it.
func (p *pass) discountHotPartition(a *ask, q *triggerQueue) {
	read := readQueues([]Queue{q.Queue}, nil)
	if a.kind != autoscalingv2.AverageValueMetricType || read.hotBacklog <= max(leastHotBacklog, a.value, read.backlog.value/2) || p.queue.present {
		return
	}
	p.queue.hotBacklog = max(p.queue.hotBacklog, read.hotBacklog)
	rest := p.scale().ForShare(read.backlog.value-read.hotBacklog+a.value, a.value)
	a.Replicas = min(a.Replicas, max(rest.Replicas, p.obs.Replicas))
}

// queuesDormant reports whether the queues that are sized for hold too little to wake a workload.
func (p *pass) queuesDormant() bool {
	if p.queue.empty() {
		return true
	}
	tolerated := 0.0
	for _, q := range p.triggerQueues {
		if p.policy.judgesQueue && q.activation > 0 {
			tolerated += min(signalOf(q.Backlog).value, q.activation)
		}
	}
	return tolerated > 0 && p.queue.backlog.value <= tolerated && p.queue.inFlight == 0
}
