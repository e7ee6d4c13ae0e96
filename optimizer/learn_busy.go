package optimizer

import (
	"cmp"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// assumedIdle is the cores that an idle pod is taken to use until it has been seen idle.
	assumedIdle = 0.005
	// mostIdle is the cores above which a pod's lasting CPU is taken for work.
	mostIdle = 0.05
	// lastingOver is the seconds over which a pod's CPU is averaged, to tell its level from noise.
	lastingOver = 2 * online.Minute
	// A pod's CPU must have been low for minIdle seconds before its task counts as over. Where idle pods keep getting
	// tasks, it is up to maxIdle.
	minIdle, maxIdle = online.Minute, 15 * online.Minute
	// firstDoubt is for how long CPU that was there at first sight, with no message ever seen, is taken for a task.
	firstDoubt = online.Hour
)

// busyAbove is the CPU from which a pod with this idle level is working: 11m for 3m, and 105m for 50m.
func busyAbove(idle float64) float64 { return 2*idle + 0.005 }

// idleLevel learns what a worker's pods use while they have no task. All are in cores.
type idleLevel struct {
	// Least and Most are over all warm pods. Working is the least while messages waited, when none was idle.
	Least   float64 `json:"least,omitempty"`
	Most    float64 `json:"most,omitempty"`
	Working float64 `json:"working,omitempty"`
	// Outlasted says that Least has gone on for longer than any task.
	Outlasted bool `json:"outlasted,omitempty"`
}

// known says that Least is the level of an idle pod, and not that of a light task.
func (l *idleLevel) known() bool {
	standsOut := l.Most > busyAbove(l.Least) && l.Least <= max(mostIdle, l.Most/4) && (l.Working == 0 || l.Working > busyAbove(l.Least))
	return l.Least > 0 && (l.Least <= assumedIdle || l.Outlasted || standsOut)
}

// of is a pod's own idle level if it has been seen both idle and working, and otherwise the workload's.
func (l *idleLevel) of(pod *podActivity) float64 {
	switch {
	case !l.known():
		return assumedIdle
	case pod.Most > busyAbove(pod.Least):
		// The pod's least may be a quiet part of a task, so it counts only while it is near the other pods'.
		return max(l.Least, min(pod.Least, 3*l.Least+assumedIdle))
	}
	return l.Least
}

// podActivity follows one pod of a worker.
type podActivity struct {
	Name string `json:"name"`
	// Least and Most are the cores that it has used while warm.
	Least float64 `json:"least,omitempty"`
	Most  float64 `json:"most,omitempty"`
	// Lasting is its recent mean.
	Lasting float64 `json:"lasting,omitempty"`
	// Worked is when its CPU last showed a task.
	Worked moment `json:"worked,omitempty"`
	// Rested says that its last sample showed none.
	Rested bool `json:"rested,omitempty"`
	// BusySince is when its present task began, as far as that is known.
	BusySince moment `json:"busySince,omitempty"`
}

// activity is what a pod is doing, in the order in which pods are best removed.
type activity int

const (
	podIdle activity = iota
	// podOverdue has been busy for longer than spec.busyTimeout.
	podOverdue
	// podMaybeBusy cannot be shown to be idle.
	podMaybeBusy
	podBusy
)

func (a activity) spared() bool { return a >= podMaybeBusy }

// podCores is what a pod's own containers use, without injected ones.
func (s *snapshot) podCores(pod *Pod) signal {
	var sum signal
	for i := range pod.Containers {
		if c := &pod.Containers[i]; s.containerNamed(c.Name) != nil {
			use := signalOf(c.Usage.CPU)
			if !use.known {
				return signal{}
			}
			sum = signal{sum.value + use.value, true}
		}
	}
	// Zero stands for a level that has not been seen.
	sum.value = max(sum.value, millicore/2)
	return sum
}

func (s *snapshot) isWarm(pod *Pod) bool { return !pod.ReadySince.IsZero() && s.pastWarmUp(pod) }

// alignPods lines the followed pods up with the observed ones, and drops those that are gone.
func alignPods(t *taskState, pods []Pod) {
	if slices.EqualFunc(t.Pods, pods, func(known podActivity, pod Pod) bool { return known.Name == pod.Name }) {
		return
	}
	byName := make(map[string]podActivity, len(t.Pods))
	for _, known := range t.Pods {
		byName[known.Name] = known
	}
	t.Pods = t.Pods[:0]
	for i := range pods {
		t.Pods = append(t.Pods, cmp.Or(byName[pods[i].Name], podActivity{Name: pods[i].Name}))
	}
}

// learnIdleLevel takes in the warm pods' CPU.
func learnIdleLevel(m *model) {
	t, tasks := &m.st.Tasks, &m.tasks
	alignPods(t, m.obs.Pods)
	for i := range m.obs.Pods {
		if use := m.podCores(&m.obs.Pods[i]); use.known && m.isWarm(&m.obs.Pods[i]) {
			pod := &t.Pods[i]
			pod.Least, pod.Most = minSet(pod.Least, use.value), max(pod.Most, use.value)
			tasks.cpu.add(use.value)
			tasks.leastCPU = minSet(tasks.leastCPU, use.value)
		}
	}
	for i := range m.obs.Pods {
		if use := m.podCores(&m.obs.Pods[i]); use.known && m.isWarm(&m.obs.Pods[i]) {
			pod := &t.Pods[i]
			// A first sample is as noisy as any.
			pod.Lasting = cmp.Or(pod.Lasting, tasks.cpu.mean())
			pod.Lasting += (use.value - pod.Lasting) * m.elapsed / (m.elapsed + lastingOver)
			tasks.lasting = span{minSet(tasks.lasting.low, pod.Lasting), max(tasks.lasting.high, min(pod.Lasting, use.value))}
		}
	}
	level := &t.Idle
	level.Least, level.Most = minSet(level.Least, tasks.leastCPU), max(level.Most*online.Fade(m.elapsed, 7*online.Day), tasks.cpu.highest)
	if m.st.age(t.WaitingSince) > 2*sampleDelay {
		level.Working = minSet(level.Working, tasks.leastCPU)
	}
}

// judgePod says what one pod is doing, by its own signals.
func judgePod(m *model, pod *Pod, known *podActivity) activity {
	level, use, inFlight := &m.st.Tasks.Idle, m.podCores(pod), m.tasks.work.inFlight
	nothingTaken := inFlight.known && inFlight.value == 0
	switch tasks := signalOf(pod.Tasks); {
	case tasks.value > 0:
		return podBusy
	case tasks.known, pod.ReadySince.IsZero() && (!pod.WasReady || pod.Waiting != ""):
		return podIdle
	case m.policy.queries.BusyPods.IsSet():
		return podMaybeBusy
	case level.Least == 0 && !use.known, nothingTaken && (!level.known() || !use.known || !m.isWarm(pod)):
		// Without a metrics API only the queue can speak. One that reports nothing in flight is doubted only for CPU that
		// is plainly work, as with a worker that acknowledges a message before it starts on it.
		return podIdle
	case !use.known:
		return podMaybeBusy
	case use.value > busyAbove(level.of(known)):
		noteWork(m, known)
		if !m.isWarm(pod) {
			return podMaybeBusy
		}
		return podBusy
	}
	known.Rested = m.isWarm(pod)
	if !nothingTaken && !longEmpty(m) && min(m.st.since(known.Worked), m.obs.Time.Sub(pod.ReadySince).Abs().Seconds()) < idleAfter(&m.st.Tasks) {
		known.BusySince = 0
		return podMaybeBusy
	}
	return podIdle
}

// longEmpty says that no message has been seen for spec.busyTimeout. CPU that comes and goes is then no reason to keep a pod
// between its bursts, or a noisy idle pod would stay for ever.
func longEmpty(m *model) bool { return m.st.age(m.st.Tasks.EmptySince) >= m.policy.busyTimeout }

// noteWork records that a pod's CPU shows a task, and counts the times that some idle pod has taken one.
func noteWork(m *model, pod *podActivity) {
	st, t := m.st, &m.st.Tasks
	if pod.Rested && st.since(t.Woken) > sampleDelay {
		t.Wakes, t.Woken = t.Wakes+1, st.now()
	}
	pod.Worked, pod.Rested = st.now(), false
}

// idleAfter is for how many seconds a pod must have been idle to be removed. CPU shows a task half a minute late, so where
// tasks trickle in, each removal may end one. Pods that would soon be needed again are not worth that.
func idleAfter(t *taskState) float64 {
	const perWake = 5 * online.Minute
	return min(minIdle+perWake*max(0, t.Wakes-1), maxIdle)
}

// judgePods finds what each pod is doing, and returns how many are plainly busy and how many plainly idle.
func judgePods(m *model) (busy, idle int32) {
	t, tasks := &m.st.Tasks, &m.tasks
	tasks.pods, t.Wakes = make([]activity, len(m.obs.Pods)), t.Wakes*online.Fade(m.elapsed, 30*online.Minute)
	for i := range m.obs.Pods {
		pod := &m.obs.Pods[i]
		tasks.pods[i] = judgePod(m, pod, &t.Pods[i])
		if tasks.pods[i] == podBusy {
			busy++
		} else if tasks.pods[i] == podIdle && m.isWarm(pod) {
			idle++
		}
	}
	return busy, idle
}

// doubtIdlePods spares the pods that look idle while some task is in a pod whose CPU does not show it, or not yet.
func doubtIdlePods(m *model, busy int32) {
	t, tasks := &m.st.Tasks, &m.tasks
	// A large workload may never have a moment in which no task is new.
	justTaken := m.st.since(t.Taken) < sampleDelay && t.Idle.Least > 0
	justTaken = m.st.heldFor(&t.TakingSince, justTaken) < maxIdle && justTaken
	if tasks.work.inFlight.value <= float64(busy)*t.perPod() && !justTaken {
		return
	}
	for i := range m.obs.Pods {
		if pod := &m.obs.Pods[i]; !signalOf(pod.Tasks).known && (pod.WasReady || !pod.ReadySince.IsZero()) {
			tasks.pods[i] = max(tasks.pods[i], podMaybeBusy)
		}
	}
}

// expireBusyPods gives up on the pods that have been busy for spec.busyTimeout. If all have, that is how they idle, or
// they share tasks that are too short to see.
func expireBusyPods(m *model) {
	st, t, tasks, timeout := m.st, &m.st.Tasks, &m.tasks, m.policy.busyTimeout
	if t.neverSeenToStart() && !m.policy.queries.BusyPods.IsSet() {
		timeout = min(timeout, firstDoubt)
	}
	var overdue int32
	for i, a := range tasks.pods {
		pod := &t.Pods[i]
		if t.Fell == st.now() && tasks.work.backlog.value > 0 {
			// Any pod may have gone from one task to the next.
			pod.BusySince = 0
		}
		if st.heldFor(&pod.BusySince, a.spared()) >= timeout && a.spared() {
			tasks.pods[i] = podOverdue
			overdue++
		}
	}
	if overdue == 0 || overdue < m.pods.ready || tasks.cpu.count == 0 || m.policy.queries.BusyPods.IsSet() {
		return
	}
	if overdue > 1 && tasks.even() {
		t.Length = tasksShort
	} else if tasks.work.empty() {
		t.Idle.Least, t.Idle.Outlasted = tasks.leastCPU, true
	}
}
