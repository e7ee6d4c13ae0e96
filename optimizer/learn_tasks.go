package optimizer

import (
	"math"
	"slices"

	"github.com/trimtab-autoscaler/trimtab/api/triggers"
	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

const (
	// shortTask is the seconds within which a task ends in a pod's default grace period, with room to spare.
	shortTask = 15.0
	// lengthShows is for how many seconds a sign of the tasks' length must last: longer than a sample or a poll lags.
	lengthShows = 90.0
	// longRemembered is for how long after a long task short ones do not count, since the two may be mixed.
	longRemembered = 6 * online.Hour
	// evenRatio is the most that the busiest of pods which share their work uses, as a multiple of the least busy.
	evenRatio = 1.3
)

// taskLength says whether a task holds its pod. Empty is unknown, which counts as long for what is removed.
type taskLength string

const (
	// tasksShort are shared by whichever pods there are, so that all are always busy and any may go.
	tasksShort taskLength = "short"
	// tasksLong are lost with their pod.
	tasksLong taskLength = "long"
)

// taskState is kept only for a worker.
type taskState struct {
	Length taskLength `json:"length,omitempty"`
	// Long is when a long task last showed. LongSince and ShortSince are since when a sign of each has held.
	Long       moment `json:"long,omitempty"`
	LongSince  moment `json:"longSince,omitempty"`
	ShortSince moment `json:"shortSince,omitempty"`
	// SpreadSince is since when far more pods have been working than hold a message.
	SpreadSince moment `json:"spreadSince,omitempty"`
	// Drains counts the samples in a row in which each pod finished a task in shortTask.
	Drains int     `json:"drains,omitempty"`
	Level  plateau `json:"level,omitzero"`
	Drift  drift   `json:"drift,omitzero"`

	Idle idleLevel     `json:"idle,omitzero"`
	Pods []podActivity `json:"pods,omitempty"`
	// PerPod is the most messages that a pod has been seen to hold.
	PerPod float64 `json:"perPod,omitempty"`

	// Backlog, InFlight and Arrivals are the last readings. Finished is the tasks that have lately ended, a second.
	Backlog  float64 `json:"backlog,omitempty"`
	InFlight float64 `json:"inFlight,omitempty"`
	Arrivals float64 `json:"arrivals,omitempty"`
	Finished float64 `json:"finished,omitempty"`
	// Restless is the share of recent samples in which InFlight changed.
	Restless float64 `json:"restless,omitempty"`
	// When there was last any message, when the backlog last changed and last fell, and when some pod last took a task.
	Seen    moment `json:"seen,omitempty"`
	Changed moment `json:"changed,omitempty"`
	Fell    moment `json:"fell,omitempty"`
	Taken   moment `json:"taken,omitempty"`
	// WaitingSince is since when there has been a backlog, and TakingSince since when some task has always been new.
	WaitingSince moment `json:"waitingSince,omitempty"`
	TakingSince  moment `json:"takingSince,omitempty"`
	// EmptySince is since when no message has been seen.
	EmptySince moment `json:"emptySince,omitempty"`
	// Wakes is about how often in the last half hour idle pods were seen to take tasks, last at Woken.
	Wakes float64 `json:"wakes,omitempty"`
	Woken moment  `json:"woken,omitempty"`
	// Busy is when a pod was last plainly busy, and RestartSince since when a size that must be had has waited for such pods.
	Busy         moment `json:"busy,omitempty"`
	RestartSince moment `json:"restartSince,omitempty"`
}

func (t *taskState) perPod() float64 { return max(t.PerPod, 1) }

// restless says that the messages in flight change in most samples.
func (t *taskState) restless() bool { return t.Restless >= 0.5 }

// neverSeenToStart says that there has been neither a message nor an idle pod, so the CPU was there at first sight.
func (t *taskState) neverSeenToStart() bool { return t.Seen == 0 && !t.Idle.known() }

// plateau follows the CPU of pods that are all equally busy. Long tasks keep it level, and short ones move it.
type plateau struct {
	Cores float64 `json:"cores,omitempty"`
	Since moment  `json:"since,omitempty"`
	// Last is the last level that lasted, on LastPods pods.
	Last     float64 `json:"last,omitempty"`
	LastPods int32   `json:"lastPods,omitempty"`
}

// drift counts how often in about the last hour such pods' CPU has moved. It last moved to Cores, give or take Spread.
type drift struct {
	Moves  float64 `json:"moves,omitempty"`
	Cores  float64 `json:"cores,omitempty"`
	Spread float64 `json:"spread,omitempty"`
}

// tasks is what a worker's pods are doing now. It is the zero value for any other workload.
type tasks struct {
	// work sums every queue, whether or not the replicas follow from its throughput.
	work queueReading
	// fell is by how much the backlog has shrunk since the last reading.
	fell float64
	// cpu is over the warm pods.
	cpu      samples
	leastCPU float64
	// lasting is the range of their recent means. A pod counts for the upper end only as far as its latest sample agrees.
	lasting span
	// pods is in the Observation's order, and nil while any pod may go.
	pods []activity
	// long says that tasks are known to hold their pods, and full that the ready pods can take no more.
	long, full bool
	// spared counts the pods that are or may be busy.
	spared int32
}

func (t *tasks) even() bool { return t.cpu.highest <= evenRatio*t.leastCPU }

// isWorker says that the pods take tasks from somewhere, as opposed to being sent requests.
func isWorker(m *model) bool {
	if m.policy.busyTimeout <= 0 || m.obs.Rules.Batch {
		return false
	}
	signals := m.policy.spec.Signals
	return m.policy.queries.BusyPods.IsSet() || m.st.Load.Unit != unitRequests && !m.batched &&
		(m.hasQueue || len(m.obs.Queues) > 0 || signals != nil && slices.ContainsFunc(signals.Triggers, triggers.HandsOutTasks))
}

// learnTasks finds which of a worker's pods hold a task that would be lost with them.
func learnTasks(m *model) {
	st, t, tasks := m.st, &m.st.Tasks, &m.tasks
	// History's samples are too far apart to show a task.
	if !isWorker(m) || m.obs.FromHistory {
		*t = taskState{}
		return
	}
	tasks.work = sumQueues(m.obs.Queues, m.policy.queries.Queues)
	if work := &tasks.work; !work.complete && !work.inFlight.known && t.InFlight > 0 {
		// A queue that cannot be read has finished nothing.
		work.inFlight = signal{t.InFlight, true}
	}
	finished := followQueues(m)
	learnPerPod(m)
	learnIdleLevel(m)
	busy, idle := judgePods(m)
	// With partitions, idle pods beside busy ones are only those that were given none with traffic.
	someIdle := idle > 0 || tasks.leastCPU <= busyAbove(t.Idle.of(&podActivity{}))
	uneven := busy > 0 && someIdle && tasks.cpu.highest > busyAbove(tasks.leastCPU) && tasks.work.partitions == 0
	noisy := looksBusyByNoise(m, busy)
	uneven = uneven && !noisy
	tasks.full = 2*idle <= m.pods.warm
	if inFlight := tasks.work.inFlight; inFlight.known {
		tasks.full = inFlight.value >= 0.75*float64(m.pods.warm)
	}
	// Where many messages pass, one sample differs between pods by chance.
	learnLength(m, busy, uneven && (!t.restless() || tasks.lasting.high > busyAbove(tasks.lasting.low)), finished)
	asked := m.policy.queries.BusyPods.IsSet()
	tasks.long = t.Length == tasksLong || asked && t.Length == ""
	holds := asked || uneven || tasks.long || t.Length == "" && (tasks.work.partitions == 0 || tasks.work.inFlight.value > 0)
	if holds {
		doubtIdlePods(m, busy)
	}
	expireBusyPods(m)
	if slices.Contains(tasks.pods, podBusy) && (holds || t.Idle.known() && !noisy) && (asked || !longEmpty(m)) {
		t.Busy = st.now()
	}
	if !holds {
		tasks.pods = nil
	}
	for _, a := range tasks.pods {
		if a.spared() {
			tasks.spared++
		}
	}
}

// looksBusyByNoise says that far more pods look busy than can hold a message, and that none of them stands out for long.
// It takes a queue that has been seen to count the messages in flight.
func looksBusyByNoise(m *model, busy int32) bool {
	inFlight, lasting := m.tasks.work.inFlight, m.tasks.lasting
	return inFlight.known && m.st.Tasks.PerPod > 0 && float64(busy) > 2*inFlight.value && lasting.high <= max(mostIdle, 3*lasting.low)
}

// followQueues notes how the queues have changed, and returns the tasks that have plainly ended since the last reading.
func followQueues(m *model) (finished float64) {
	st, t, work := m.st, &m.st.Tasks, &m.tasks.work
	if !work.empty() || slices.ContainsFunc(m.obs.Metrics, func(metric Metric) bool { return signalOf(metric.Value).value > 0 }) {
		t.Seen = st.now()
	}
	st.heldFor(&t.EmptySince, t.Seen != st.now())
	st.heldFor(&t.WaitingSince, work.backlog.value > 0)
	if !work.complete {
		return 0
	}
	backlog, inFlight := work.backlog.value, work.inFlight.value
	if backlog != t.Backlog || m.interrupted || t.Changed == 0 {
		t.Changed = st.now()
	}
	if backlog < t.Backlog {
		t.Fell, m.tasks.fell = st.now(), t.Backlog-backlog
	}
	if inFlight > t.InFlight || backlog < t.Backlog || backlog > 0 && t.Backlog == 0 || work.arrivals.value > t.Arrivals {
		t.Taken = st.now()
	}
	// What new pods take from a backlog has not ended.
	if !m.interrupted && (work.inFlight.known || st.since(st.Track.Settled) >= sampleDelay) {
		finished = max(0, t.Backlog+t.InFlight-backlog-inFlight)
	}
	window, changed := max(m.policy.queueDelay, online.Minute), 0.0
	if inFlight != t.InFlight {
		changed = 1
	}
	t.Finished += (finished - t.Finished*m.elapsed) / (m.elapsed + window)
	t.Restless += (changed - t.Restless) * m.elapsed / (m.elapsed + 3*online.Minute)
	t.Backlog, t.InFlight, t.Arrivals = backlog, inFlight, work.arrivals.value
	return finished
}

// learnPerPod finds how many messages a pod holds at once, with those that it has fetched ahead.
func learnPerPod(m *model) {
	st, t, inFlight := m.st, &m.st.Tasks, m.tasks.work.inFlight.value
	switch pods := float64(len(m.obs.Pods)); {
	case inFlight == 0 || m.pods.ready == 0 || st.since(st.Track.Removed) < longInterval:
		// A broker goes on counting the messages of a pod that has gone.
	case st.age(t.WaitingSince) >= sampleDelay && st.since(st.Track.Settled) >= sampleDelay:
		t.PerPod = math.Round(inFlight / float64(m.pods.ready))
	case t.WaitingSince != 0 && m.pods.warm == m.pods.ready:
		t.PerPod = max(t.PerPod, math.Floor(inFlight/float64(m.pods.ready)))
	default:
		t.PerPod = max(t.PerPod, math.Ceil(inFlight/pods))
	}
}

// learnLength tells long tasks from short ones. A long one outweighs any number of short ones.
func learnLength(m *model, busy int32, uneven bool, finished float64) {
	st, t, work := m.st, &m.st.Tasks, &m.tasks.work
	// By Little's law, messages over arrivals is how long one stays.
	held := work.arrivals.known && work.inFlight.value > online.Minute*work.arrivals.value && finished == 0
	stands := work.backlog.value > 0 && st.since(t.Changed) >= sampleDelay && work.arrivals.value == 0 && work.partitions == 0 &&
		busy > 0 && busy == m.pods.warm && t.Idle.known()
	if st.heldFor(&t.LongSince, uneven || held || stands) >= lengthShows {
		m.saveNow = m.saveNow || t.Length == tasksShort
		t.Length, t.Long = tasksLong, st.now()
	}
	passing := work.arrivals.known && work.backlog.value+max(work.inFlight.value, float64(busy)) < shortTask*work.arrivals.value
	flows := st.heldFor(&t.ShortSince, passing) >= lengthShows
	drains, moves, spread := drainsFast(m, finished), sharesLoad(m, busy), spreadsOverPods(m)
	if (flows || drains || moves || spread) && st.since(t.Long) >= longRemembered {
		t.Length = tasksShort
	}
}

// spreadsOverPods reports that over twice as many pods work about alike as can hold a message, while messages come and go.
// Each is then taken and finished between two samples of CPU.
func spreadsOverPods(m *model) bool {
	const shows = 5 * online.Minute
	t, inFlight := &m.st.Tasks, m.tasks.work.inFlight.value
	var alike float64
	for i := range t.Pods {
		if t.Pods[i].Lasting > max(mostIdle, m.tasks.lasting.high/2) {
			alike++
		}
	}
	return m.st.heldFor(&t.SpreadSince, inFlight > 0 && alike > 2*inFlight && t.restless()) >= shows
}

// drainsFast reports a backlog that each pod works off at a task in shortTask. A batch of long tasks that end together
// looks so once, but not again and again, nor by hundreds.
func drainsFast(m *model, finished float64) bool {
	const inARow, plenty = 3, 100
	t, slots := &m.st.Tasks, float64(max(m.pods.ready, 1))*m.st.Tasks.perPod()
	switch {
	case m.tasks.fell > plenty*slots && !m.interrupted:
		// New pods may fetch that many ahead, but not twice in a row.
		t.Drains = min(t.Drains+2, inARow)
	case finished > 0 && finished*shortTask >= slots*m.elapsed:
		t.Drains = min(t.Drains+1, inARow)
	case finished > 0 || m.st.since(t.Fell) > sampleDelay:
		t.Drains = 0
	}
	return t.Drains >= inARow || finished*shortTask > plenty*slots*max(m.elapsed, shortTask)
}

// sharesLoad reports pods that are all equally busy, at a level that falls as pods are added or keeps moving.
func sharesLoad(m *model, busy int32) bool {
	t := &m.st.Tasks
	// Pods with several long tasks each move together too, as their number does.
	if busy < m.tasks.cpu.count || m.tasks.work.inFlight.value > float64(busy) && !t.restless() {
		t.Level, t.Drift = plateau{}, drift{}
		return false
	}
	follows, drifts := followsReplicas(m, busy), driftsTogether(m)
	return follows || drifts
}

// followsReplicas reports that the same CPU in all has settled on more pods, or on fewer.
func followsReplicas(m *model, busy int32) bool {
	const apart = 1.2
	st, p, cores := m.st, &m.st.Tasks.Level, m.tasks.cpu.mean()
	if st.since(st.Track.Resized) < 2*sampleDelay {
		*p = plateau{}
		return false
	}
	if busy < 2 || busy < m.pods.ready || !m.tasks.even() || !near(cores, p.Cores) {
		p.Cores, p.Since = cores, st.now()
	}
	if st.since(p.Since) < online.Minute || cores <= apart*p.Last && p.Last <= apart*cores {
		return false
	}
	total, lastTotal := cores*float64(busy), p.Last*float64(p.LastPods)
	follows := total <= apart*lastTotal && lastTotal <= apart*total && (cores-p.Last)*float64(busy-p.LastPods) < 0
	p.Last, p.LastPods = cores, busy
	return follows
}

// driftsTogether reports that the pods' CPU has often moved by far more than the pods differ, which tasks of their own
// would not make it do. Equal tasks that began together do go through their phases together, so once work has been seen
// to start, a move counts only while messages pass.
func driftsTogether(m *model) bool {
	const often, window = 5, online.Hour
	tasks, d := &m.tasks, &m.st.Tasks.Drift
	d.Moves *= online.Fade(m.elapsed, window)
	if tasks.cpu.count < 2 || !tasks.even() {
		// Pods that often differ were only alike by chance.
		d.Moves /= 2
		return false
	}
	// The fewer the pods, the more often they are close by chance.
	cores, spread := tasks.cpu.mean(), (tasks.cpu.highest-tasks.leastCPU)*(1+8/float64(tasks.cpu.count*tasks.cpu.count))
	if d.Cores == 0 || !near(cores, d.Cores) && math.Abs(cores-d.Cores) > max(spread, d.Spread) {
		d.Cores, d.Spread = cores, spread
		if t := &m.st.Tasks; t.neverSeenToStart() || m.st.since(t.Fell) < sampleDelay {
			d.Moves++
		}
	}
	return d.Moves > often
}
