package optimizer_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

type shape struct {
	replicas int32
	sizes    []optimizer.Container
}

// frame is one Decision, and the worst that happened until the next.
type frame struct {
	optimizer.Decision

	at       time.Duration
	before   shape
	latency  float64
	spareCPU float64
	ready    int
	kills    int
	lost     float64
}

func (f *frame) include(t traffic) {
	f.latency, f.spareCPU = max(f.latency, t.latency), min(f.spareCPU, t.spareCPU)
	f.ready, f.kills, f.lost = t.ready, f.kills+t.kills, max(f.lost, t.lost)
}

func (f frame) cpu() float64      { return f.Containers[0].Request.CPU }
func (f frame) totalCPU() float64 { return float64(f.Replicas) * f.cpu() }
func (f frame) memory() int64     { return f.Containers[0].Request.Memory }
func (f frame) resized() bool     { return !slices.Equal(f.Containers, f.before.sizes) }
func (f frame) changed() bool     { return f.resized() || f.Replicas != f.before.replicas }
func (f frame) slow() bool        { return f.latency > latencyTarget }
func (f frame) late() bool        { return f.latency > queueDelay }
func (f frame) starved() bool     { return f.spareCPU < 0 }
func (f frame) loses() bool       { return f.lost > 0 }
func (f frame) killed() bool      { return f.kills > 0 }

func (f frame) lowered() bool {
	for i, was := range f.before.sizes {
		if is := f.Containers[i]; is.Request.CPU < was.Request.CPU || is.Request.Memory < was.Request.Memory {
			return true
		}
	}
	return f.Replicas < f.before.replicas
}

func (f frame) limitation() v1alpha1.Reason {
	if f.Limited == nil {
		return ""
	}
	return f.Limited.Reason
}

// span is a stretch of frames.
type span []frame

func (s span) String() string {
	var text strings.Builder
	for _, f := range s {
		fmt.Fprintf(&text, "%s  %s, %d ready, %.3fs  %s: %s\n", clock(f.at), describe(f.Replicas, f.Containers), f.ready, f.latency, f.Reason, f.Message)
	}
	return text.String()
}

func (s span) last() frame { return s[len(s)-1] }

// after leaves out the span's beginning.
func (s span) after(skip time.Duration) span {
	return s[slices.IndexFunc(s, func(f frame) bool { return f.at >= s[0].at+skip }):]
}

// reversals counts how often the replica count changes direction, apart from the spare pods of a rollout.
func (s span) reversals() int {
	reversals, heading := 0, int32(0)
	for _, f := range s {
		if step := f.Replicas - f.before.replicas; step != 0 && f.Reason != v1alpha1.ReasonCheaperShape {
			if step*heading < 0 {
				reversals++
			}
			heading = step
		}
	}
	return reversals
}

// never fails the test at the first frame with the fault.
func (w *world) never(s span, fault string, has func(frame) bool) {
	w.t.Helper()
	w.atMost(0, s, fault, has)
}

func (w *world) atMost(allowed int, s span, fault string, has func(frame) bool) {
	w.t.Helper()
	if n := count(s, has); n > allowed {
		f := s[slices.IndexFunc(s, has)]
		w.t.Errorf("%s in %d of %d steps (%d allowed), first on %s at %s: %s: %s",
			fault, n, len(s), allowed, clock(f.at), describe(f.Replicas, f.Containers), f.Reason, f.Message)
	}
}

// expect fails the test unless the claim about the latest Decision holds.
func (w *world) expect(claim string, holds bool) {
	w.t.Helper()
	if f := w.timeline.last(); !holds {
		w.t.Errorf("expected %s, but on %s it is %s: %s: %s", claim, clock(f.at), describe(f.Replicas, f.Containers), f.Reason, f.Message)
	}
}

// keepsService fails the test if pods lack CPU or, where there is an SLO, break it in over 1 % of steps.
func (w *world) keepsService(s span) {
	w.t.Helper()
	switch {
	case w.queue != nil:
		w.atMost(len(s)/100, s, "messages wait too long", frame.late)
	case w.slo:
		w.atMost(len(s)/100, s, "latency is over its target", frame.slow)
	default:
		w.never(s, "ready pods have less CPU than the demand", frame.starved)
	}
}
