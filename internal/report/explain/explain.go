// Package explain sets out one policy's latest decision for `trimtab explain`.
package explain

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
	"github.com/trimtab-autoscaler/trimtab/internal/report/inquiry"
	"github.com/trimtab-autoscaler/trimtab/internal/report/journal"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/internal/report/recording"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const maxNextBest, maxEvents = 3, 12

// Explanation is the output of `trimtab explain -o json`. Fields may be added, and none may change.
type Explanation struct {
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Target    string        `json:"target"`
	Mode      v1alpha1.Mode `json:"mode"`
	// Time is when this was made, by the controller's clock if Live.
	Time time.Time `json:"time"`
	// Live says that the controller answered. If not, Fallback says why.
	Live     bool   `json:"live"`
	Fallback string `json:"fallback,omitempty"`
	// Outdated says that the policy has been edited since the Decision.
	Outdated bool `json:"outdated,omitempty"`

	// Decision is nil if none has been made.
	Decision *Decision `json:"decision,omitempty"`
	// ScalingJob is the status of one, which has no Decision.
	ScalingJob *v1alpha1.ScalingJobStatus `json:"scalingJob,omitempty"`
	// BoundBy is what decided the goal, and Holding why the workload is not changing.
	BoundBy []Cause `json:"boundBy"`
	Holding []Cause `json:"holding"`

	Schedules []Schedule `json:"schedules,omitempty"`

	Signals []Signal `json:"signals"`
	// RequestMetrics are the queries that were found for the policy, and LatencyTargetSeconds the target that was learned.
	RequestMetrics       *v1alpha1.RequestMetrics `json:"requestMetrics,omitempty"`
	LatencyTargetSeconds float64                  `json:"latencyTargetSeconds,omitempty"`

	Price  *optimizer.Price `json:"price,omitempty"`
	Shapes []Shape          `json:"shapes"`
	// Recent is newest first. Without the controller it comes from events.
	Recent     []journal.Entry    `json:"recent"`
	Conditions []metav1.Condition `json:"conditions"`

	RecordedSince time.Time `json:"recordedSince,omitzero"`
	// Recording lists what --record wrote.
	Recording []recording.Part `json:"recording,omitempty"`

	// currency is the status's, for where there is no Price.
	currency string
}

// Decision is the latest one, or from the status the one that last changed the recommendation.
type Decision struct {
	Time       time.Time          `json:"time"`
	Reason     v1alpha1.Reason    `json:"reason"`
	Message    string             `json:"message,omitempty"`
	Outcome    journal.Outcome    `json:"outcome,omitempty"`
	SLO        optimizer.SLOState `json:"slo,omitempty"`
	Compliance *float64           `json:"compliance,omitempty"`
	// Reverted says which size was taken back and what was seen, while that size is not tried again.
	Reverted string `json:"reverted,omitempty"`
	// SavingWithoutCPULimit is what an hour would cost less if no CPU limit had to follow its request.
	SavingWithoutCPULimit float64 `json:"savingWithoutCPULimit,omitempty"`
}

// Cause is a reason with its sentence. A bound of the policy has a Field in place of a Reason.
type Cause struct {
	Reason  v1alpha1.Reason `json:"reason,omitempty"`
	Field   string          `json:"field,omitempty"`
	Message string          `json:"message"`
}

// Signal has no age if it has never been known.
type Signal struct {
	journal.Signal
	AgeSeconds *float64 `json:"ageSeconds,omitempty"`
}

// Role says what a shape is to the Decision.
type Role string

const (
	RoleCurrent  Role = "Current"
	RoleStep     Role = "Step"
	RoleGoal     Role = "Goal"
	RoleNextBest Role = "NextBest"
)

// Shape has a RiskPerHour where it was weighed for this Explanation.
type Shape struct {
	Role Role `json:"role"`
	optimizer.Shape
	RiskPerHour *float64 `json:"riskPerHour,omitempty"`
}

func outlineOf(shape *optimizer.Shape) journal.Outline {
	return journal.OutlineOf(shape.Replicas, shape.Containers)
}

func newExplanation(policy *v1alpha1.ScalingPolicy, now time.Time) *Explanation {
	return &Explanation{
		RequestMetrics: policy.Status.RequestMetrics, LatencyTargetSeconds: ptr.Deref(policy.Status.LatencyTarget, metav1.Duration{}).Seconds(),
		Namespace: policy.Namespace, Name: policy.Name, Mode: cmp.Or(policy.Spec.Mode, v1alpha1.ModeRecommend), Time: now,
		Target:  workload.KindOf(policy.Spec.TargetRef).Kind + "/" + policy.Spec.TargetRef.Name,
		BoundBy: []Cause{}, Holding: []Cause{}, Signals: []Signal{}, Shapes: []Shape{}, Recent: []journal.Entry{},
		Conditions: append([]metav1.Condition{}, policy.Status.Conditions...), Schedules: schedulesOf(policy),
		currency: ptr.Deref(policy.Status.Cost, v1alpha1.Cost{}).Currency,
	}
}

// FromController explains the figures that the controller gave at its time now.
func FromController(policy *v1alpha1.ScalingPolicy, figures *inquiry.Figures, now time.Time) *Explanation {
	e, d := newExplanation(policy, now), &figures.Decision
	e.Live, e.Outdated, e.Price, e.RecordedSince = true, figures.Generation < policy.Generation, &figures.Price, figures.RecordedSince
	e.Decision = &Decision{
		Time: d.Time, Reason: d.Reason, Message: d.Message, SLO: d.SLO, Compliance: d.Compliance,
		Reverted: d.Reverted, SavingWithoutCPULimit: d.SavingWithoutCPULimit,
	}
	e.Recent = append(e.Recent, figures.Journal.Recent...)
	slices.Reverse(e.Recent)
	if len(e.Recent) > 0 {
		e.Decision.Outcome = e.Recent[0].Outcome
	}
	for _, s := range figures.Journal.Signals {
		e.addSignal(s)
	}

	e.Shapes = append(e.Shapes, Shape{Role: RoleCurrent, Shape: figures.Current})
	step := optimizer.Shape{Replicas: d.Replicas, Containers: d.Containers, CostPerHour: d.CostPerHour}
	if e.Decision.Outcome != journal.Held || !outlineOf(&step).Near(outlineOf(&figures.Current)) {
		e.Shapes = append(e.Shapes, Shape{Role: RoleStep, Shape: step})
	}
	e.Shapes = append(e.Shapes, goalAndNextBest(figures)...)
	e.findCauses(policy, &d.Goal, d.Limited)
	return e
}

func (e *Explanation) addSignal(s journal.Signal) {
	signal := Signal{Signal: s}
	if !s.Time.IsZero() {
		signal.AgeSeconds = new(max(0, e.Time.Sub(s.Time).Round(time.Millisecond).Seconds()))
	}
	e.Signals = append(e.Signals, signal)
}

// goalAndNextBest prefers alternatives with other replicas, since neighbouring pod sizes say little.
func goalAndNextBest(figures *inquiry.Figures) []Shape {
	d := &figures.Decision
	shapes := []Shape{{Role: RoleGoal, Shape: d.Goal}}
	var sameReplicas []Shape
	for _, a := range figures.Alternatives {
		shape := Shape{RoleNextBest, a.Shape, &a.RiskPerHour}
		switch {
		case outlineOf(&a.Shape).Near(outlineOf(&d.Goal)):
			shapes[0].RiskPerHour = shape.RiskPerHour
		case slices.ContainsFunc(shapes[1:], func(s Shape) bool { return s.Replicas == a.Replicas }):
			sameReplicas = append(sameReplicas, shape)
		default:
			shapes = append(shapes, shape)
		}
	}
	shapes = append(shapes, sameReplicas...)
	shapes = shapes[:min(len(shapes), 1+maxNextBest)]
	slices.SortStableFunc(shapes[1:], func(a, b Shape) int { return cmp.Compare(a.total(), b.total()) })
	if len(shapes) == 1 && d.NextBest != nil && !outlineOf(d.NextBest).Near(outlineOf(&d.Goal)) {
		shapes = append(shapes, Shape{Role: RoleNextBest, Shape: *d.NextBest})
	}
	return shapes
}

func (s *Shape) total() float64 {
	if s.RiskPerHour == nil {
		return s.CostPerHour
	}
	return s.CostPerHour + *s.RiskPerHour
}

// Stored is what the cluster holds of a policy. Ledger and Events are empty where they cannot be read.
type Stored struct {
	Ledger *ledger.Ledger
	Events []eventsv1.Event
}

// FromCluster explains a policy from what the cluster stores. why is the reason that the controller did not answer.
func FromCluster(policy *v1alpha1.ScalingPolicy, stored Stored, why error, now time.Time) *Explanation {
	e := newExplanation(policy, now)
	e.Fallback = why.Error()
	if l := stored.Ledger; l != nil && !l.Through.IsZero() {
		e.Price = &l.Now.Price
		if used := l.Now.Used; used != nil {
			e.addSignal(journal.Signal{Name: "cpu", Unit: journal.Cores, Known: true, Value: &used.CPU, Time: l.Through})
			e.addSignal(journal.Signal{Name: "memory", Unit: journal.Bytes, Known: true, Value: new(float64(used.Memory)), Time: l.Through})
		}
	}
	e.addEvents(stored)

	var goal *optimizer.Shape
	if r := policy.Status.Recommendation; r != nil {
		e.Outdated = policy.Status.ObservedGeneration < policy.Generation
		e.Decision, goal = &Decision{Time: r.Time.Time, Reason: r.Reason, Message: r.Message}, new(storedShape(&r.Shape))
		if c := meta.FindStatusCondition(e.Conditions, string(v1alpha1.ConditionTrialReverted)); c != nil {
			e.Decision.Reverted = c.Message
		}
		e.Shapes = append(e.Shapes, Shape{Role: RoleGoal, Shape: *goal})
		if r.NextBest != nil {
			e.Shapes = append(e.Shapes, Shape{Role: RoleNextBest, Shape: storedShape(r.NextBest)})
		}
	}
	e.findCauses(policy, goal, nil)
	return e
}

func (e *Explanation) addEvents(stored Stored) {
	for i := range stored.Events {
		e.Recent = append(e.Recent, entryOf(&stored.Events[i]))
	}
	slices.SortStableFunc(e.Recent, func(a, b journal.Entry) int { return b.From.Compare(a.From) })
	e.Recent = e.Recent[:min(len(e.Recent), maxEvents)]
}

func entryOf(event *eventsv1.Event) journal.Entry {
	entry := journal.Entry{From: event.EventTime.Time, To: event.EventTime.Time, Count: 1, Reason: v1alpha1.Reason(event.Reason), Message: event.Note}
	if event.Series != nil {
		entry.To, entry.Count = event.Series.LastObservedTime.Time, int(event.Series.Count)
	}
	return entry
}

func storedShape(shape *v1alpha1.Shape) optimizer.Shape {
	cost, _ := strconv.ParseFloat(shape.CostPerHour, 64) // An absent cost is zero.
	return optimizer.Shape{Replicas: shape.Replicas, Containers: journal.Containers(shape.Containers), CostPerHour: cost}
}
