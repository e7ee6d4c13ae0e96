package optimizer

import (
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/budget"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/capacity"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/forecast"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// breach follows latency that stays over its target although the pods are not overloaded. It is
// answered with one experiment: half as much CPU again. If latency does not answer, CPU is not the cause.
type breach struct {
	Since moment `json:"since,omitempty"`
	// ClearSince is when latency came back under the target.
	ClearSince moment `json:"clearSince,omitempty"`
	// Probe is the moment before the experiment; nil if none is under way or has failed.
	Probe *probe `json:"probe,omitempty"`
	// Incurable says that the experiment failed.
	Incurable bool `json:"incurable,omitempty"`
}

type probe struct {
	Pod         capacity.Pod `json:"pod"`
	Replicas    int32        `json:"replicas"`
	Utilisation float64      `json:"utilisation"`
	Latency     float64      `json:"latency"`
}

const (
	probeGrowth = 1.5
	// overloaded is the utilisation from which high latency needs no other explanation.
	overloaded = 0.9
)

// queueingPod describes the main container at a size to the latency model.
func (p *pass) queueingPod(cores float64) capacity.Pod {
	main, target := p.main(), p.policy.latency.Target
	pod := capacity.Pod{Cores: p.Cores.Usable(cores), Limit: cores * main.state.Ratio.CPU, Service: target / 20}
	if main.keepsLimits {
		pod.Limit = main.size.Limit.CPU
	}
	pod.Borrows = (pod.Limit == 0 || pod.Limit > 1.2*cores) && p.Cores.Usable(1.2*cores) > 1.1*cores
	if cost := main.state.CPU.PerLoad; p.Load.Unit == unitRequests && cost > 0 {
		// At very low load, overhead can pass for a cost that no request within the target could have.
		pod.Service = online.Clamp(cost, target/1e4, target)
	}
	return pod
}

// utilisation is the main container's demand over what ready pods really have.
func (p *pass) utilisation(main *containerReading) signal {
	use := main.cpu.mean()
	if p.demand.load.known && main.state.CPU.Known() {
		use = main.state.CPU.At(p.served())
	} else if main.cpu.count == 0 {
		return signal{}
	}
	return signal{value: use / p.Cores.Usable(p.realCores(main)), known: p.ready > 0}
}

// learnService learns from how well the workload serves: its latency, the cores that it can use,
// and the state of the SLO's budget.
func (p *pass) learnService(main *containerReading) {
	utilisation := p.utilisation(main)
	if utilisation.value > 0.98 && (!p.queueingPod(p.realCores(main)).Borrows || utilisation.value > 1.1) || p.anyThrottled() {
		p.Track.Overloaded = p.now()
	}
	strain := capacity.StrainUnknown
	switch {
	case p.policy.hasLatencySLO() && p.latency.known:
		strain = p.learnLatency(main, utilisation)
	case p.queue.backlog.known:
		strain = capacity.StrainNone
		if p.Queue.BusyFor >= online.Minute && p.settled() {
			strain = capacity.StrainHigh
		}
	}
	if p.usageKnown(main.cpu) && !p.troubled() {
		before := p.Cores.Ceiling
		p.Cores.Observe(main.cpu.mean(), main.cpu.highest, p.realCores(main), strain, p.elapsed)
		if before == 0 && p.Cores.Ceiling > 0 {
			p.Load.Latency.ForgetAbove(p.policy.latency, p.Cores.Ceiling)
		}
	}
	if verdict, judged := p.judge(); judged {
		p.demand.judged = true
		p.Budget.Record(verdict, p.elapsed, p.policy.allowedMisses)
	}
}

func (p *pass) anyThrottled() bool {
	for i := range p.containers {
		if p.throttled(&p.containers[i]) {
			return true
		}
	}
	return false
}

// settled reports whether the signals describe the pods as they are now.
func (p *pass) settled() bool { return p.since(p.Track.Settled) >= online.Minute }

func (p *pass) overTarget() bool {
	return p.policy.hasLatencySLO() && p.latency.value > p.policy.latency.Target
}

func (p *pass) learnLatency(main *containerReading, utilisation signal) capacity.Strain {
	objective, pod := p.policy.latency, p.queueingPod(p.realCores(main))
	// After an overload, latency shows the backlog being worked off.
	telling := utilisation.known && p.settled() && p.since(p.Track.Overloaded) > forecast.SignalDelay+resizePatience &&
		!p.troubled() && !p.Skew.exceeds(2)
	predicted := p.Load.Latency.Predict(objective, pod, utilisation.value)
	surprising := p.overTarget() && p.latency.value > 1.5*predicted

	p.followBreach(probe{Pod: pod, Replicas: p.ready, Utilisation: utilisation.value, Latency: p.latency.value}, telling)
	p.rememberMiss(probe{Pod: pod, Utilisation: utilisation.value}, telling)
	if telling && !surprising && p.Breach.Probe == nil && p.demand.forecast {
		p.Load.Latency.Observe(objective, pod, utilisation.value, p.latency.value, p.elapsed)
	}
	switch {
	case telling && surprising:
		return capacity.StrainHigh
	case p.overTarget() && !p.Breach.Incurable:
		return capacity.StrainUsual
	}
	return capacity.StrainNone
}

// rememberMiss keeps the point at which latency last stayed over its target. The model is a fit to
// many points and may go on promising that this one is fine.
func (p *pass) rememberMiss(present probe, telling bool) {
	const memory, lasting = 3 * online.Hour, 30.0
	load := &p.Load
	switch missed := load.Missed; {
	case p.Breach.Incurable, p.since(load.MissedAt) > memory && !p.overTarget():
		load.Missed = nil
	case p.Breach.Since != 0 && p.since(p.Breach.Since) >= lasting && p.Breach.Probe == nil:
		load.Missed, load.MissedAt = &present, p.now()
	case missed != nil && telling && !p.overTarget() && p.modelledLatency(present) >= p.modelledLatency(*missed):
		// The same strain is now served in time, so the cause lay elsewhere.
		load.Missed = nil
	}
}

func (p *pass) modelledLatency(point probe) float64 {
	return p.Load.Latency.Predict(p.policy.latency, point.Pod, point.Utilisation)
}

func (p *pass) followBreach(present probe, telling bool) {
	b := &p.Breach
	clearFor := p.lasting(&b.ClearSince, !p.overTarget())
	if b.Incurable {
		if clearFor > 5*online.Minute {
			*b = breach{}
		}
		return
	}
	if b.Probe == nil {
		if p.lasting(&b.Since, p.overTarget() && telling && present.Utilisation < overloaded) >= 1.5*online.Minute {
			b.Probe, b.Incurable = &present, p.beyondCPU(present)
		}
		return
	}
	eased := present.Utilisation*probeGrowth < 1.1*b.Probe.Utilisation || present.Pod.Cores >= 0.9*probeGrowth*b.Probe.Pod.Cores
	answered := !p.overTarget() || present.Latency < 0.8*b.Probe.Latency
	switch {
	case present.Pod.Cores < b.Probe.Pod.Cores && p.Cores.Ceiling > 0:
		// A ceiling on cores has been found, which explains the breach.
		*b = breach{}
	case eased && answered:
		const weight = 5 * online.Minute
		p.Load.Latency.Observe(p.policy.latency, b.Probe.Pod, b.Probe.Utilisation, b.Probe.Latency, weight)
		*b = breach{}
	case !p.overTarget():
		*b = breach{}
	case eased && telling:
		b.Incurable = true
	}
}

// beyondCPU reports whether the pods are so idle, and so large, that an experiment is not worth making.
func (p *pass) beyondCPU(present probe) bool {
	return present.Utilisation < capacity.LeastUtilisation && !p.limitMatters(present.Pod)
}

// limitMatters reports whether a CPU limit alone could stretch a request by a good part of the target.
func (p *pass) limitMatters(pod capacity.Pod) bool {
	return pod.Limit > 0 && pod.Limit < 1 && pod.Service/pod.Limit > 0.15*p.policy.latency.Target
}

func (p *pass) judge() (verdict budget.Verdict, judged bool) {
	byQueue := p.policy.judgesQueue && p.queue.backlog.known
	// With no requests there is no latency, and nobody was kept waiting.
	byLatency := p.policy.hasLatencySLO() && (p.latency.known || p.rate.known && p.rate.value == 0)
	switch late := byQueue && p.queueLate(); {
	case !late && !p.overTarget() && byQueue && p.queueMayBeLate():
		return budget.Doubtful, true
	case !late && !p.overTarget():
		return budget.Kept, byQueue || byLatency
	case p.Report.Limited != nil || p.Report.Ignored || p.troubled() || p.policy.spec.Pause != nil:
		return budget.Incurable, true
	}
	return budget.Missed, true
}
