package capacity

import (
	"math"

	"github.com/trimtab-autoscaler/trimtab/optimizer/internal/online"
)

// QueueSample is one look at a queue and its consumers. Rates are in messages a second.
type QueueSample struct {
	Backlog float64
	// Arrivals counts only if ArrivalsKnown.
	Arrivals      float64
	ArrivalsKnown bool
	// Consumers is the number of ready pods that can get work. Each uses Use of its Cores.
	Consumers, Use, Cores float64
	// Uneven says that the backlog sits on few partitions, so most consumers may be idle despite it.
	Uneven bool
}

// Queue learns what consumers drain.
type Queue struct {
	// Recent holds about a minute of samples, oldest first.
	Recent []queuePoint `json:"recent,omitempty"`
	// PodRate is what one pod drains when something other than CPU holds it back; zero if nothing does.
	PodRate float64 `json:"podRate,omitempty"`
	// PerCore is messages per second of CPU, inferred where arrivals are not reported; zero if unknown.
	PerCore online.Mean `json:"perCore"`
	// Anchor is the last busy stretch, to compare with the next one at another capacity.
	Anchor queueStretch `json:"anchor"`
	// BusyArrivals is the arrival rate last inferred from a backlog.
	BusyArrivals float64 `json:"busyArrivals,omitempty"`

	// The latest estimates.
	Arrivals   float64 `json:"arrivals"`
	Throughput float64 `json:"throughput"`
	// Busy says that there was work for every consumer throughout the last interval.
	Busy bool `json:"busy,omitempty"`
}

type queuePoint struct {
	Age       float64 `json:"age"`
	Backlog   float64 `json:"backlog"`
	Consumers float64 `json:"consumers"`
	Cores     float64 `json:"cores"`
}

type queueStretch struct {
	Age    float64 `json:"age"`
	Work   float64 `json:"work"`
	Growth float64 `json:"growth"`
}

// cpuBound is the share of its cores above which a busy consumer is held back by CPU.
const cpuBound = 0.85

// Observe takes a sample, elapsed seconds after the previous one.
func (q *Queue) Observe(s QueueSample, elapsed float64) {
	q.remember(s, elapsed)
	oldest, previous := q.Recent[0], q.Recent[max(0, len(q.Recent)-2)]
	// A few messages a consumer, or a second's worth, is the ordinary churn of a queue that keeps up.
	churn := max(2*s.Consumers, q.Throughput)
	q.Busy = !s.Uneven && min(s.Backlog, previous.Backlog) > churn

	if !s.ArrivalsKnown {
		q.infer(s, previous, elapsed)
		return
	}
	// Over a minute, to match the window of the arrival rate.
	consumers, busy := 0.0, q.Busy
	for _, p := range q.Recent {
		consumers += p.Consumers / float64(len(q.Recent))
		busy = busy && p.Backlog > churn
	}
	q.Arrivals = s.Arrivals
	q.Throughput = max(0, s.Arrivals-growth(oldest, s))
	if consumers > 0 && q.Throughput > 0 && oldest.Consumers == s.Consumers && oldest.Cores == s.Cores {
		q.learnPodRate(s, q.Throughput/consumers, busy, elapsed)
	}
}

func growth(from queuePoint, to QueueSample) float64 {
	if from.Age <= 0 {
		return 0
	}
	return (to.Backlog - from.Backlog) / from.Age
}

func (q *Queue) remember(s QueueSample, elapsed float64) {
	const mostPoints = 64
	for i := range q.Recent {
		q.Recent[i].Age += elapsed
	}
	q.Anchor.Age += elapsed
	for len(q.Recent) >= mostPoints || len(q.Recent) > 1 && q.Recent[1].Age >= online.Minute-1 {
		q.Recent = append(q.Recent[:0], q.Recent[1:]...)
	}
	q.Recent = append(q.Recent, queuePoint{Backlog: s.Backlog, Consumers: s.Consumers, Cores: s.Cores})
}

// Interrupt drops the samples from before a gap in the signal.
func (q *Queue) Interrupt() {
	q.Recent, q.Anchor, q.Busy = nil, queueStretch{}, false
}

func (q *Queue) learnPodRate(s QueueSample, rate float64, busy bool, elapsed float64) {
	switch {
	case busy && s.Use >= cpuBound*s.Cores:
		if rate > cpuBound*q.PodRate {
			q.PodRate = 0
		}
	case busy && q.PodRate == 0:
		q.PodRate = rate
	case busy || rate > q.PodRate && q.PodRate > 0:
		q.PodRate += (rate - q.PodRate) * elapsed / (elapsed + online.Minute)
	}
}

// infer estimates arrivals from the backlog alone. Throughput is PerCore × the CPU in use, and
// PerCore shows in how the backlog's growth answers a change in capacity.
func (q *Queue) infer(s QueueSample, previous queuePoint, elapsed float64) {
	work, rise := s.Consumers*s.Use, growth(previous, s)
	settled := previous.Age > 0 && previous.Consumers == s.Consumers && previous.Cores == s.Cores
	if q.Busy && settled && work > 0 {
		q.learnPerCore(work, rise)
		q.learnPodRate(s, q.PerCore.Value*s.Use, true, online.Hour)
	}
	q.Throughput = q.PerCore.Value * work
	switch {
	case q.Busy && (settled || s.Consumers == 0):
		q.Arrivals = max(0, q.Throughput+rise)
		q.BusyArrivals = q.Arrivals
	case q.Busy:
		// Capacity changed within the interval, so its growth says nothing exact.
	case q.PodRate > 0:
		// Such a pod's CPU may be mostly overhead, which must not pass for arrivals and buy more pods.
		if q.Throughput > 0.95*q.PodRate*s.Consumers {
			q.BusyArrivals *= online.Fade(elapsed, online.Hour)
		}
		q.Arrivals = min(q.Throughput, q.BusyArrivals)
	default:
		q.Arrivals = max(0, q.Throughput+rise)
	}
}

func (q *Queue) learnPerCore(work, rise float64) {
	const tellingChange = 0.2
	before := q.Anchor
	if before.Work > 0 && before.Age < 5*online.Minute && math.Abs(work-before.Work) > tellingChange*before.Work {
		if perCore := (before.Growth - rise) / (work - before.Work); perCore > 0 {
			if q.PerCore.Known() {
				// Arrivals may have changed too, so no one comparison is believed outright.
				perCore = online.Clamp(perCore, q.PerCore.Value/2, q.PerCore.Value*2)
			}
			q.PerCore.Add(perCore, 1, 8)
		}
	}
	// Consumers drain at least what the backlog loses.
	q.PerCore.Value = max(q.PerCore.Value, -rise/work)
	q.Anchor = queueStretch{Work: work, Growth: rise}
}
