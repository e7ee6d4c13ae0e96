package optimizer

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/capacity"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// An experiment adds so many replicas for pods under strain, or for pods whose use is only flat.
	strainGrowth, plateauGrowth = 1.5, 1.15
	// strainPatience is for how long pods must be under strain before one begins.
	strainPatience = 45.0
	// improvement is the share of its latency or errors under which a service has been helped.
	improvement = 0.8
	// blindRounds is how often replicas are added in vain where nothing shows how far past its ceiling a pod is.
	blindRounds, keptMemory = 3, 6 * online.Hour
	// cliff is the multiple of its target from which latency shows a queue that grows, and not one that is long.
	cliff = 2
	// cpuBound is the utilisation from which a miss that replicas cure is put down to CPU.
	cpuBound = 0.6
)

// experiment finds out whether something other than CPU limits each pod, such as a pool of workers or
// a GPU. It adds replicas. If they help, the pods had a ceiling; if not, they go back.
type experiment struct {
	StrainedSince moment `json:"strainedSince,omitempty"`
	ClearSince    moment `json:"clearSince,omitempty"`
	// Before is how the pods fared when the present round began; nil if there is no experiment.
	Before *strain `json:"before,omitempty"`
	Began  moment  `json:"began,omitempty"`
	Round  int     `json:"round,omitempty"`
	// Replicas and Cores are what is being tried, and From the replicas before the first round.
	Replicas int32   `json:"replicas,omitempty"`
	Cores    float64 `json:"cores,omitempty"`
	From     int32   `json:"from,omitempty"`
	// Kept is the replicas that helped, for keptMemory, where no signal says how many another load needs.
	Kept int32 `json:"kept,omitempty"`
	// Failed says that it did not help, so the strain is ignored for as long as it gets no worse.
	Failed bool `json:"failed,omitempty"`
}

// strain is how the pods fare. Use and Load are those of one pod.
type strain struct {
	Pods        int32        `json:"pods"`
	Pod         capacity.Pod `json:"pod"`
	Use         float64      `json:"use"`
	Load        float64      `json:"load"`
	Utilisation float64      `json:"utilisation"`
	Latency     float64      `json:"latency,omitempty"`
	Errors      float64      `json:"errors,omitempty"`
	// Plateau says that nothing is wrong but that use is flat.
	Plateau bool `json:"plateau,omitempty"`
}

// minReplicas is what the experiment asks for, or has shown to be needed.
func (e *experiment) minReplicas(m *model) int32 {
	switch {
	case e.running():
		return e.Replicas
	case e.Failed && m.errorsUp:
		// Failing requests may be cheap, so CPU does not say what the pods will need.
		return min(e.From, m.obs.Replicas)
	case m.st.since(e.Began) < keptMemory:
		return e.Kept
	}
	return 0
}

func (e *experiment) running() bool { return e.Before != nil && !e.Failed }

func strainOf(m *model) strain {
	main, pods := m.mainContainer(), m.pods.ready+m.pods.flapping
	use := (main.cpu.sum + main.flappingCPU.sum) / float64(max(main.cpu.count+main.flappingCPU.count, 1))
	return strain{
		Pods: pods, Pod: m.queueingPod(m.realCores()), Use: use, Load: m.load.value / float64(max(pods, 1)),
		Utilisation: utilisation(m).value, Latency: m.latency.value, Errors: m.errors.value,
	}
}

// learnCeiling learns what one pod can do.
func learnCeiling(m *model) {
	st, e, main := m.st, &m.st.Experiment, m.mainContainer()
	strained := m.overTarget() || m.errorsUp || m.pods.flapping*4 > m.pods.ready
	if m.pods.sampled(main.cpu) && !m.pods.troubled() {
		served := 0.0
		if m.withinTarget() && m.forecast && m.settled() {
			served = m.served()
			st.Load.Served.Add(served, m.elapsed)
		}
		watch := m.settled() && !m.overloaded && !m.consumes() && !m.withinTarget() && m.policy.managesReplicas && e.Before == nil
		st.Cores.Observe(capacity.CoresSample{Use: main.cpu.mean(), Served: served, Watch: watch}, &m.mainState().CPU, m.elapsed)
	}
	if m.consumes() || m.policy.hpaMode {
		*e = experiment{}
		return
	}
	// After an overload, latency shows the backlog being worked off. Replicas do not relieve one hot pod.
	telling := m.pods.ready+m.pods.flapping > 0 && st.since(st.Track.Overloaded) > sampleDelay && !st.Skew.exceeds(tellingSkew)
	strainedFor, clearFor := st.heldFor(&e.StrainedSince, strained && telling), st.heldFor(&e.ClearSince, !strained)
	switch now, load := strainOf(m), &st.Load.Forecast; {
	case e.Failed && e.Before != nil:
		worse := now.Latency > cliff*e.Before.Latency && e.Before.Latency > 0 || now.Load > strainGrowth*max(e.Before.Load, st.Load.Served.Value())
		if clearFor > 5*online.Minute || worse && m.settled() && strainedFor >= strainPatience {
			*e = experiment{}
		}
	case e.Before != nil:
		judgeExperiment(m, now, strained)
	case strainedFor >= strainPatience && (m.settled() || m.pods.flapping > 0) && m.pods.starting == 0 && !st.Report.NotApplied:
		e.From, e.Round = m.obs.Replicas, 0
		beginRound(m, now, strainGrowth)
	case st.Cores.Flat() && m.obs.Replicas < m.policy.maxReplicas && !st.Report.NotApplied && now.Use >= minTrust && !near(load.Level(), load.Typical()):
		// A load that has always been flat, on however many pods, has not run into anything.
		now.Plateau, now.Use = true, st.Cores.Plateau.Level
		beginRound(m, now, plateauGrowth)
	}
}

func beginRound(m *model, now strain, growth float64) {
	e, replicas := &m.st.Experiment, growth*float64(now.Pods)
	if served := m.st.Load.Served.Value(); served > 0 && now.Latency > cliff*m.policy.latency.Target {
		// The load may be far past the ceiling, and latency at its timeout.
		replicas = max(replicas, m.load.value/(ceilingUtilisation*served))
	}
	e.Before, e.Began, e.Round = &now, m.st.now(), e.Round+1
	e.Replicas, e.Cores = int32(min(math.Ceil(replicas), float64(m.policy.maxReplicas))), 0
	// A limit under one core stretches even a single request.
	const tellingStretch = 0.15
	stretches := now.Pod.Limit > 0 && now.Pod.Limit < 1 && now.Pod.Service/now.Pod.Limit > tellingStretch*m.policy.latency.Target
	if main := m.mainContainer(); m.overTarget() && main.rules.CPU != ChangeNever && (stretches || e.Replicas <= now.Pods && now.Utilisation > capacity.MinUtilisation) {
		e.Cores = main.cpuBounds.clamp(roundCores(strainGrowth * now.Pod.Cores))
	}
}

func judgeExperiment(m *model, now strain, strained bool) {
	st, e, before := m.st, &m.st.Experiment, m.st.Experiment.Before
	added := now.Pods > before.Pods
	arrived := now.Pods >= e.Replicas && now.Pod.Cores >= e.Cores-millicore
	waited := st.since(e.Began) > 10*online.Minute+3*st.startup()
	switch {
	case !strained && !before.Plateau && !added && now.Pod.Cores <= before.Pod.Cores:
		// It went away by itself.
		*e = experiment{}
		return
	case st.Report.NotApplied, waited && !added && e.Replicas > before.Pods:
		*e = experiment{}
		return
	case !arrived && !waited, st.since(max(st.Track.Settled, e.Began)) < online.Minute && m.pods.flapping == 0, st.since(e.Began) < st.startup()+online.Minute:
		return
	}
	// Pods that are still full took on new work: use that had merely spread would have fallen four times as far.
	spread := float64(before.Pods) / float64(max(now.Pods, 1))
	full := func(now, before float64) bool { return added && before > 0 && now > before*(3+spread)/4 }
	stillFull := full(now.Use, before.Use) && st.Cores.Works(&m.mainState().CPU, before.Use)
	better := now.Latency < improvement*before.Latency || now.Errors < improvement*before.Errors
	switch blind := m.overTarget() && e.Round < blindRounds && added && (st.Load.Served.Value() == 0 || full(now.Use, before.Use)); {
	case before.Plateau:
		st.Cores.Judge(before.Use, stillFull)
		*e = experiment{}
	case !strained:
		*e = experiment{}
		learnCure(m, before, now, stillFull)
	case m.overloaded:
		*e = experiment{}
	case better || stillFull || blind || st.Load.Unit == unitRequests && full(now.Load, before.Load):
		beginRound(m, now, 2)
	case added || !m.policy.managesReplicas || m.obs.Replicas >= m.policy.maxReplicas && now.Load <= st.Load.Served.Value():
		e.Failed = true
	}
}

// learnCure puts a strain that has been cured down to CPU, or else to a ceiling.
func learnCure(m *model, before *strain, now strain, stillFull bool) {
	const weight = 5 * online.Minute
	st, objective := m.st, m.policy.latency
	gradual := before.Latency > objective.Target && before.Latency < cliff*objective.Target && before.Utilisation >= cpuBound && !stillFull
	if m.policy.hasLatencySLO() && (gradual || now.Pod.Cores >= strainGrowth*before.Pod.Cores) {
		st.Load.Latency.Observe(objective, before.Pod, before.Utilisation, before.Latency, weight)
		return
	}
	if st.Load.Unit == unitCores && !st.Cores.Works(&m.mainState().CPU, before.Use) {
		// CPU that may be all overhead is no measure of the load, and would ask for more with each pod.
		st.Experiment = experiment{Kept: now.Pods, Began: st.now()}
		return
	}
	load := 0.0
	if m.policy.hasLatencySLO() {
		// The rate may have counted requests that were never served.
		load = online.Clamp(m.mainState().CPU.LoadAt(before.Use), now.Load, before.Load)
	}
	// If pods have done more before, the cause may be a passing one.
	st.Cores.Limit(before.Use, load, stillFull || before.Use >= atLimit*st.Cores.Seen.Value())
}
