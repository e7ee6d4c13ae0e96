package optimizer

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/hpa"
)

// ask is what one reading of a target asks for.
type ask struct {
	target
	hpa.Proposal

	// active says that there is work to do.
	active bool
	// failures counts the readings in a row that have failed; nil if the source does not count them.
	failures *int32
	// fallback says that the proposal is the policy's stand-in for a failed reading.
	fallback bool
}

// asked is what all targets on the count ask for together.
type asked struct {
	// highest is the known ask for the most replicas.
	highest ask
	// unknown labels the first ask that is not known.
	unknown string
	// canWake says that some target can be read with no pods. busy says that one has work, and unsure
	// that one may.
	canWake, busy, unsure bool
	// floor is the fewest replicas that the joint choice may have, and capped what keeps it from being more.
	floor  int32
	capped Limitation
}

func (p *pass) scale() hpa.Scale {
	return hpa.Scale{Replicas: max(p.obs.Replicas, 0), Pods: int32(len(p.obs.Pods)), Ready: p.ready, Tolerance: p.policy.pace.Tolerance}
}

// weighTargets finds the count that the policy's metrics, triggers and fallback ask for.
func (p *pass) weighTargets() {
	if !p.policy.paced() {
		p.Targets = targetState{}
		return
	}
	var asks []ask
	for i := range p.policy.targets {
		if t := &p.policy.targets[i]; !p.metBySize(t) {
			asks = append(asks, p.askBy(t)...)
		}
	}
	a := &p.asked
	for _, one := range p.withFallback(asks) {
		if one.Known && (!a.highest.Known || one.Replicas > a.highest.Replicas) {
			a.highest = one
		}
		if !one.Known && a.unknown == "" {
			a.unknown = one.label
		}
		a.canWake, a.unsure = a.canWake || one.wakes(), a.unsure || one.wakes() && !one.Known
		// As in KEDA, a cpu or memory trigger keeps nothing awake. An HPA's metric does if one pod is too few.
		a.busy = a.busy || one.active || !one.wakes() && one.trigger == nil && one.Replicas > 1
	}
	for _, q := range p.triggerQueues {
		a.busy = a.busy || signalOf(q.InFlight).value > 0
	}
	p.trackPace()
}

func (p *pass) askBy(t *target) []ask {
	switch {
	case t.value == 0 && t.source != fromPoll:
		unusable := ask{target: *t}
		unusable.label = "The target of " + t.name
		return []ask{unusable}
	case t.source == fromUsage:
		return p.askByUsage(t)
	case t.source == fromPodsMetric:
		return []ask{p.askByPodsMetric(t)}
	}
	queue := p.queueOf(t.name)
	if queue != nil && p.policy.judgesQueue {
		return nil
	}
	var asks []ask
	for _, metric := range p.obs.Metrics {
		if metric.Name == t.name {
			one := p.askByValue(t, metric, queue)
			if t.source == fromPoll && metric.Value == nil {
				one.failures = new(metric.Failures)
			}
			asks = append(asks, one)
		}
	}
	switch {
	case asks != nil:
		return asks
	case queue != nil:
		return []ask{p.askByValue(t, queue.metric(t), queue)}
	}
	return []ask{{target: *t}}
}

func (p *pass) askByValue(t *target, metric Metric, queue *triggerQueue) ask {
	one, value := ask{target: *t}, signalOf(metric.Value)
	if own := signalOf(&metric.Target).value; own > 0 && t.source == fromPoll {
		if one.value, one.kind = own, autoscalingv2.ValueMetricType; metric.PerReplica {
			one.kind = autoscalingv2.AverageValueMetricType
		}
	} else if queue == nil {
		metric.Active = metric.Active || value.value > t.activation
	}
	switch one.active = value.known && metric.Active; {
	case !value.known || one.value == 0:
	case one.kind == autoscalingv2.ValueMetricType:
		one.Proposal = p.scale().ForValue(value.value, one.value)
	default:
		one.Proposal = p.scale().ForShare(value.value, one.value)
	}
	if queue != nil && one.Known {
		p.discountHotPartition(&one, queue)
	}
	return one
}

// withFallback puts the policy's fallback in place of the asks that have failed too often. The signals
// that the load is learned from get an ask of their own, which can only add replicas.
func (p *pass) withFallback(asks []ask) []ask {
	fallback, before := p.policy.fallback, p.Targets.Failures
	p.Targets.Failures = nil
	if fallback == nil {
		return asks
	}
	failedTooOften := func(one *ask) bool {
		if one.failures == nil {
			if p.Targets.Failures == nil {
				p.Targets.Failures = map[string]int32{}
			}
			one.failures = new(min(before[one.name], p.policy.failureThreshold) + 1)
			p.Targets.Failures[one.name] = *one.failures
		}
		return *one.failures > p.policy.failureThreshold && fallback.Behavior != v1alpha1.FallbackScalingModifiers
	}
	standIn := func(one *ask) {
		one.Proposal, one.fallback = hpa.Proposal{Known: true, Replicas: fallbackReplicas(fallback, p.obs.Replicas)}, true
		one.active = one.Replicas > p.policy.idleReplicas
	}
	for i := range asks {
		// With no pods, a Pods metric is unknown through nobody's fault.
		expected := asks[i].wakes() || asks[i].source == fromPodsMetric && p.warm > 0
		if one := &asks[i]; !one.Known && expected && failedTooOften(one) {
			standIn(one)
		}
	}
	if label := p.unknownLoad(); label != "" && (p.warm > 0 || p.queue.present && !p.queue.complete) && !p.follows() {
		if one := (ask{target: target{name: "signals.load", label: label, source: fromMetric}}); failedTooOften(&one) {
			standIn(&one)
			asks = append(asks, one)
		}
	}
	return asks
}

func fallbackReplicas(fallback *v1alpha1.Fallback, current int32) int32 {
	switch fallback.Behavior {
	case v1alpha1.FallbackCurrentReplicas:
		return current
	case v1alpha1.FallbackCurrentReplicasIfHigher:
		return max(current, fallback.Replicas)
	case v1alpha1.FallbackCurrentReplicasIfLower:
		return min(current, fallback.Replicas)
	default:
		return fallback.Replicas
	}
}
