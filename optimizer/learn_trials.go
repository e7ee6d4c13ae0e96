package optimizer

import (
	"fmt"
	"time"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// trialWindow is for how long the pods must serve well at a smaller size. A memory limit must also
	// last memoryTrialWindow from their next start, because a heap that is set in the image shows only then.
	trialWindow, memoryTrialWindow = 5 * online.Minute, online.Day
	// A size that failed is not tried again for so long, and for twice as long after each further failure.
	cpuTrialMemory, memoryTrialMemory, maxTrialMemory = online.Day, 30 * online.Day, 90 * online.Day
	// maxThrottled is the share of CFS periods above which the slowest requests wait for the quota.
	maxThrottled = 0.05
	// Latency is worse at worseLatency times what it was, and throughput is lost at lostThroughput times.
	worseLatency, lostThroughput = 1.5, 0.7
	// trialLoad is the rise in a pod's load beyond which a slowdown is not the size's doing.
	trialLoad = 1.15
)

// trial follows a cut in one resource of one container. Amounts are requests, in cores or bytes.
type trial struct {
	// Good is the last size that served well, while a smaller one has been on trial since Began.
	Good  float64 `json:"good,omitempty"`
	Began moment  `json:"began,omitempty"`
	// Started is when every pod had started with the smaller size.
	Started moment `json:"started,omitempty"`
	// Floor is the size that a failed trial went back to, at Failed, for Memory seconds.
	Floor  float64 `json:"floor,omitempty"`
	Failed moment  `json:"failed,omitempty"`
	Memory float64 `json:"memory,omitempty"`
	// Seen says what went wrong.
	Seen string `json:"seen,omitempty"`
}

// trials is how the workload fared before the last cut.
type trials struct {
	Latency  online.Mean `json:"latency,omitzero"`
	Rate     online.Mean `json:"rate,omitzero"`
	PodLoad  float64     `json:"podLoad,omitempty"`
	Unready  int32       `json:"unready,omitempty"`
	Proposal int32       `json:"proposal,omitempty"`
	Load     float64     `json:"load,omitempty"`
	// SlowerSince is when the service began to do worse than that.
	SlowerSince moment `json:"slowerSince,omitempty"`
	// LastRestart is the newest restart of any container, which was seen at Restarted.
	LastRestart time.Time `json:"lastRestart,omitzero"`
	Restarted   moment    `json:"restarted,omitempty"`
}

// floor is the least size that may be chosen, or zero.
func (t *trial) floor(st *learned) float64 {
	if st.since(t.Failed) >= t.Memory {
		return 0
	}
	return t.Floor
}

func (t *trial) begin(now moment, before, after float64) {
	switch {
	case after < before:
		t.Good, t.Began, t.Started = max(t.Good, before), now, 0
	case after >= t.Good:
		t.pass()
	}
}

func (t *trial) pass() { t.Good, t.Began, t.Started = 0, 0, 0 }

func (t *trial) fail(m *model, memory float64, seen string) {
	if m.st.since(t.Failed) < 2*t.Memory {
		memory = min(2*t.Memory, maxTrialMemory)
	}
	*t = trial{Floor: max(t.Good, t.floor(m.st)), Failed: m.st.now(), Memory: memory, Seen: seen}
	m.saveNow = true
}

// beginTrials notes a change of size. A change by the owner is no trial, and outdates what earlier ones showed.
func beginTrials(m *model, i int, before Container) {
	c, state := &m.containers[i], &m.st.Containers[i]
	for d, t := range map[*dimension]*trial{cpuDimension: &state.CPUTrial, memoryDimension: &state.MemoryTrial} {
		switch {
		case !d.differs(c.asked, before):
		case d.differs(c.asked, state.Decided) && !m.obs.Resumed:
			*t = trial{}
		case d == cpuDimension || c.asked.Limit.Memory != before.Limit.Memory:
			t.begin(m.st.now(), d.get(before.Request), d.get(c.asked.Request))
		}
	}
}

// judgeTrials takes a size back if the service does worse with it, and otherwise lets it pass in time.
func judgeTrials(m *model) {
	st, before := m.st, &m.st.Trials
	restarted := isNews(&before.LastRestart, m.pods.lastRestart, m.obs.Time) && st.Clock > 1
	// Pods that restart together, as with their node, are one event.
	again := restarted && st.since(before.Restarted) > online.Minute/2 && st.since(before.Restarted) < online.Hour
	if restarted {
		before.Restarted = st.now()
	}
	harm, fresh := harmSeen(m, restarted), false
	for i := range m.containers {
		c, state := &m.containers[i], &st.Containers[i]
		fresh = judgeCPU(m, c, &state.CPUTrial, harm) || fresh
		fresh = judgeMemory(m, c, state, harm, again) || fresh
		judgeThrottling(m, c, state)
	}
	if !fresh {
		const window = 5 * online.Minute
		if m.latency.known {
			before.Latency.Add(m.latency.value, m.elapsed, window)
		}
		if m.rate.known {
			before.Rate.Add(m.rate.value, m.elapsed, window)
		}
		before.Load, before.Proposal, before.Unready = st.Load.Forecast.Level(), m.targets.highest.Replicas, m.pods.failing+m.pods.flapping
		before.PodLoad, before.SlowerSince = before.Load/float64(max(m.pods.ready, 1)), 0
	}
}

// harmSeen says how the service does worse than before the last cut, if it does.
func harmSeen(m *model, restarted bool) string {
	before := &m.st.Trials
	slower := slowdown(m)
	switch lasted := m.st.heldFor(&before.SlowerSince, slower != "") >= online.Minute; {
	case restarted:
		return "a container restarted"
	case m.pods.failing+m.pods.flapping > before.Unready:
		return "pods failed their probes or crashed"
	case m.errorsUp:
		return fmt.Sprintf("%.0f%% of requests failed", 100*m.errors.value)
	case lasted:
		return slower
	}
	return ""
}

// slowdown says how the service is slower than a rise in its load explains, if it is.
func slowdown(m *model) string {
	before, level := &m.st.Trials, m.st.Load.Forecast.Level()
	worse := before.Latency.Known() && m.latency.value > worseLatency*before.Latency.Value
	proposal := m.targets.highest.Replicas
	switch {
	case proposal > max(before.Proposal, m.policy.minReplicas, 1) && float64(proposal)*before.Load > tolerance*float64(before.Proposal)*level:
		// A metric such as work in progress rises when pods shrink, and asks for more pods, which could shrink again.
		return "a target asked for more replicas at the same load"
	case max(level, m.load.value)/float64(max(m.pods.ready, 1)) > trialLoad*before.PodLoad:
	case worse && m.rate.known && m.rate.value < lostThroughput*before.Rate.Value:
		return fmt.Sprintf("throughput fell from %s to %s requests/s", round(before.Rate.Value), round(m.rate.value))
	case worse && !m.withinTarget():
		return fmt.Sprintf("latency rose from %s to %s", formatSeconds(before.Latency.Value), formatSeconds(m.latency.value))
	case m.overloaded && !m.withinTarget() && !m.consumes():
		return "pods ran at their CPU limit"
	}
	return ""
}

// judgeCPU reports whether a trial is still under way. One that a check could not be made of has not passed.
func judgeCPU(m *model, c *containerReading, t *trial, harm string) bool {
	switch {
	case t.Began == 0:
	case harm != "":
		t.fail(m, cpuTrialMemory, fmt.Sprintf("With %s of CPU in container %s, %s.", formatCores(c.asked.Request.CPU), c.asked.Name, harm))
	case m.obs.RollingOut && m.pods.warm < int32(len(m.obs.Pods)), m.st.lagging(), unknownSignal(m) != "":
		t.Began = m.st.now()
	case m.st.since(t.Began) >= trialWindow && m.st.Trials.SlowerSince == 0:
		t.pass()
	}
	return t.Began != 0
}

// judgeMemory reports whether the pods have only just got, or started with, a smaller memory limit.
func judgeMemory(m *model, c *containerReading, state *containerState, harm string, restartedAgain bool) bool {
	t, st := &state.MemoryTrial, m.st
	if t.Began == 0 {
		return false
	}
	if t.Started == 0 && m.pods.warm > 0 && m.pods.oldest < st.since(t.Began) {
		t.Started = st.now()
	}
	fresh := st.since(max(t.Began, t.Started)) < trialWindow
	switch {
	case m.obs.Time.Sub(state.Memory.LastKill).Seconds() < st.since(t.Began):
		harm = "it was OOM-killed"
	case restartedAgain, m.pods.failing > st.Trials.Unready:
		harm = "containers crashed"
	case !fresh:
		harm = ""
	}
	if harm != "" {
		t.fail(m, memoryTrialMemory, fmt.Sprintf("With %s of memory in container %s, %s.", formatBytes(float64(c.asked.Limit.Memory)), c.asked.Name, harm))
	} else if st.age(t.Started) >= memoryTrialWindow {
		t.pass()
	}
	return fresh
}

// judgeThrottling never ends, where throttling is all that would show the harm of a limit below the safe one.
func judgeThrottling(m *model, c *containerReading, state *containerState) {
	if c.throttled.count == 0 {
		return
	}
	m.st.Track.ThrottledSeen = m.st.now()
	t, limit := &state.CPUTrial, c.asked.Limit.CPU
	current := m.st.since(m.st.Track.Raised) > online.Minute && !c.lagging && t.floor(m.st) <= c.asked.Request.CPU
	if current && c.throttled.mean() > maxThrottled && limit > 0 && limit < state.Declared.Limit.CPU && !m.withinTarget() && !m.consumes() {
		if t.Began == 0 {
			t.Good = min(2*c.asked.Request.CPU, state.Declared.Request.CPU)
		}
		t.fail(m, cpuTrialMemory, fmt.Sprintf("With a CPU limit of %s, container %s was throttled in %.0f%% of periods.", formatCores(limit), c.asked.Name, 100*c.throttled.mean()))
	}
}
