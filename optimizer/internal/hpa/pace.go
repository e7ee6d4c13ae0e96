package hpa

import (
	"cmp"
	"math"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
)

// The controller manager's defaults. Times are in seconds.
const (
	defaultTolerance = 0.1
	defaultWindow    = 300
	defaultPeriod    = 15
	// jitter lets a period of 15 s end on the next pass, though that may come a little early.
	jitter = 0.5
)

// Pace is a behavior with its defaults filled in.
type Pace struct {
	Tolerance Tolerance
	up, down  direction
	// plain stands for no behavior at all, for which the HPA has older rules than for an empty one.
	plain bool
}

type direction struct {
	window   float64
	selects  autoscalingv2.ScalingPolicySelect
	policies []autoscalingv2.HPAScalingPolicy
}

var (
	doubling  = autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: defaultPeriod}
	fourPods  = autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: defaultPeriod}
	usualUp   = direction{policies: []autoscalingv2.HPAScalingPolicy{fourPods, doubling}}
	usualDown = direction{window: defaultWindow, policies: []autoscalingv2.HPAScalingPolicy{doubling}}
)

// NewPace takes nil for no behavior.
func NewPace(behavior *autoscalingv2.HorizontalPodAutoscalerBehavior) Pace {
	p := Pace{Tolerance: Tolerance{defaultTolerance, defaultTolerance}, up: usualUp, down: usualDown, plain: behavior == nil}
	if behavior != nil {
		p.up.read(behavior.ScaleUp, &p.Tolerance.Up)
		p.down.read(behavior.ScaleDown, &p.Tolerance.Down)
	}
	return p
}

func (d *direction) read(rules *autoscalingv2.HPAScalingRules, tolerance *float64) {
	if rules == nil {
		return
	}
	if rules.StabilizationWindowSeconds != nil {
		d.window = float64(*rules.StabilizationWindowSeconds)
	}
	if rules.SelectPolicy != nil {
		d.selects = *rules.SelectPolicy
	}
	if len(rules.Policies) > 0 {
		d.policies = rules.Policies
	}
	if rules.Tolerance != nil {
		*tolerance = rules.Tolerance.AsApproximateFloat64()
	}
}

// NeverFalls reports whether scaling down is disabled.
func (p *Pace) NeverFalls() bool { return p.down.selects == autoscalingv2.DisabledPolicySelect }

// Mark is a count, or a change in it, at a time in seconds.
type Mark struct {
	At       float64 `json:"at"`
	Replicas int32   `json:"replicas"`
}

// History is what a Pace looks back on. It is part of the checkpoint format.
type History struct {
	// Highs and Lows hold the wishes of each window that no later one has matched, so the extreme is first.
	Highs []Mark `json:"highs,omitempty"`
	Lows  []Mark `json:"lows,omitempty"`
	Steps []Mark `json:"steps,omitempty"`
}

func within(marks []Mark, now, seconds float64) []Mark {
	for len(marks) > 0 && now-marks[0].At >= seconds-jitter {
		marks = marks[1:]
	}
	return marks
}

// Wish records the count that is wanted now.
func (h *History) Wish(p *Pace, now float64, replicas int32) {
	h.Hold(p, now, replicas)
	h.Lows = withWish(h.Lows, Mark{now, replicas}, p.up.window, -1)
}

// Hold is a Wish that delays a fall below the count, but no rise above it.
func (h *History) Hold(p *Pace, now float64, replicas int32) {
	h.Highs = withWish(h.Highs, Mark{now, replicas}, p.down.window, 1)
}

func withWish(marks []Mark, wish Mark, window float64, sign int) []Mark {
	marks = slices.DeleteFunc(slices.Clone(within(marks, wish.At, window)), func(m Mark) bool { return cmp.Compare(m.Replicas, wish.Replicas) != sign })
	return append(marks, wish)
}

// Step records a change that was made.
func (h *History) Step(p *Pace, at float64, change int32) {
	var longest int32
	for _, policy := range slices.Concat(p.up.policies, p.down.policies) {
		longest = max(longest, policy.PeriodSeconds)
	}
	h.Steps = append(slices.Clone(within(h.Steps, at, float64(longest))), Mark{at, change})
}

// Stabilised is the count nearest to the last Wish that the windows agree on.
func (h *History) Stabilised(p *Pace, current int32) int32 {
	if len(h.Highs) == 0 || len(h.Lows) == 0 {
		return current
	}
	if p.plain {
		return h.Highs[0].Replicas
	}
	return min(max(current, h.Lows[0].Replicas), h.Highs[0].Replicas)
}

// Reach is the range of counts that one step may go to. It holds current.
func (h *History) Reach(p *Pace, now float64, current int32) (fewest, most int32) {
	if p.plain {
		return 0, roundUp(max(2*float64(current), 4))
	}
	return roundUp(max(0, float64(current)-h.allowance(&p.down, now, current, -1))), roundUp(float64(current) + h.allowance(&p.up, now, current, 1))
}

// allowance is how many pods may be added, or with a sign of -1 removed.
func (h *History) allowance(d *direction, now float64, current int32, sign float64) float64 {
	if d.selects == autoscalingv2.DisabledPolicySelect {
		return 0
	}
	allowances := make([]float64, len(d.policies))
	for i, policy := range d.policies {
		start := float64(current)
		for _, step := range within(h.Steps, now, float64(policy.PeriodSeconds)) {
			start -= float64(step.Replicas)
		}
		end := start + sign*float64(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			// Rounding away from the start lets a small percentage move a small count.
			end = sign * math.Ceil(sign*start*(1+sign*float64(policy.Value)/100))
		}
		allowances[i] = max(0, sign*(end-float64(current)))
	}
	if d.selects == autoscalingv2.MinChangePolicySelect {
		return slices.Min(allowances)
	}
	return slices.Max(allowances)
}
