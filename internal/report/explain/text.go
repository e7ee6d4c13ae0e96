package explain

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/quantity"
	"github.com/trimtab-autoscaler/trimtab/internal/report/journal"
	"github.com/trimtab-autoscaler/trimtab/internal/report/ledger"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const indent = "  "

// WriteText writes the Explanation for a person.
func (e *Explanation) WriteText(w io.Writer) error {
	page := terminal.NewPage(w)
	page.Styled(page.Bold, "", fmt.Sprintf("%s/%s: %s, mode %s", e.Namespace, e.Name, e.Target, e.Mode))
	if !e.Live {
		page.Styled(page.Yellow, "", "Not live: "+e.Fallback+".")
		page.Styled(page.Yellow, "", "This comes from the policy's status, checkpoint and events, as far as you may read them.")
	}
	e.writeDecision(page)
	writeCauses(page, "Why nothing changes", e.Holding)
	writeCauses(page, "What determined the recommendation", e.BoundBy)
	e.writeSchedules(page)
	e.writeSignals(page)
	e.writeRequestMetrics(page)
	e.writeShapes(page)
	e.writeRecent(page)
	e.writeConditions(page)
	if !e.RecordedSince.IsZero() && e.Time.Sub(e.RecordedSince) >= time.Minute && len(e.Recording) == 0 {
		page.Blank()
		page.Styled(page.Faint, "", fmt.Sprintf("The last %s can be replayed: add --record FOLDER.", e.age(e.RecordedSince)))
	}
	return page.Flush()
}

func (e *Explanation) age(t time.Time) string { return human.Age(t, e.Time) }

func (e *Explanation) shape(role Role) *Shape {
	if i := slices.IndexFunc(e.Shapes, func(s Shape) bool { return s.Role == role }); i >= 0 {
		return &e.Shapes[i]
	}
	return nil
}

func (e *Explanation) writeDecision(page *terminal.Page) {
	if e.ScalingJob != nil {
		e.writeJobs(page)
		return
	}
	d := e.Decision
	if d == nil {
		page.Heading("No decision has been made yet")
		return
	}
	text := func(role Role) string { return outlineText(outlineOf(&e.shape(role).Shape)) }
	switch {
	case !e.Live:
		page.Heading(fmt.Sprintf("Recommendation, last changed %s ago", e.age(d.Time)))
		page.Paragraph(indent, fmt.Sprintf("%s (%s)", text(RoleGoal), d.Reason))
	case d.Outcome == journal.Held:
		page.Heading(fmt.Sprintf("Decision, %s ago", e.age(d.Time)))
		if e.shape(RoleStep) == nil {
			page.Paragraph(indent, fmt.Sprintf("Stay at %s (%s)", text(RoleCurrent), d.Reason))
			break
		}
		page.Paragraph(indent, fmt.Sprintf("Stay at %s (%s)", text(RoleStep), d.Reason))
		page.Paragraph(indent, fmt.Sprintf("The pods request %s on average. That differs while a pod starts with extra CPU, or waits for a resize.",
			podText(outlineOf(&e.shape(RoleCurrent).Shape).Pod)))
	default:
		page.Heading(fmt.Sprintf("Decision, %s ago", e.age(d.Time)))
		step := fmt.Sprintf("Go from %s to %s", text(RoleCurrent), text(RoleStep))
		if before, after := limitsText(e.shape(RoleCurrent)), limitsText(e.shape(RoleStep)); text(RoleCurrent) == text(RoleStep) && before != after {
			step = fmt.Sprintf("Change the limits of %s from %s to %s", text(RoleCurrent), before, after)
		}
		page.Paragraph(indent, fmt.Sprintf("%s (%s): %s", step, d.Reason, outcomeText(d.Outcome)))
	}
	if d.SLO != "" && d.Compliance != nil {
		style := map[optimizer.SLOState]func(string) string{optimizer.SLOMet: page.Green, optimizer.SLOBudgetSpent: page.Yellow}[d.SLO]
		if style == nil {
			style = page.Red
		}
		page.Styled(style, indent, fmt.Sprintf("SLO status: %s, with %s of recent minutes within the target", d.SLO, human.Compliance(*d.Compliance)))
	}
	if e.LatencyTargetSeconds > 0 {
		page.Paragraph(indent, fmt.Sprintf("The latency target is %s, learned from the workload's past latency.", valueText(e.LatencyTargetSeconds, journal.Seconds)))
	}
	if e.Outdated {
		page.Styled(page.Yellow, indent, "The policy has been edited since.")
	}
}

func outcomeText(outcome journal.Outcome) string {
	switch outcome {
	case journal.NotApplied:
		return "not applied"
	case journal.Held:
		return "no change"
	case journal.HeldBack:
		return "resize pending"
	default:
		return strings.ToLower(string(outcome))
	}
}

// outlineText gives "4 × 500m/256Mi", with a dash for a request that is not set.
func outlineText(o journal.Outline) string {
	return fmt.Sprintf("%d × %s", o.Replicas, podText(o.Pod))
}

func limitsText(shape *Shape) string {
	var sum optimizer.Resources
	for _, c := range shape.Containers {
		sum.CPU, sum.Memory = sum.CPU+c.Limit.CPU, sum.Memory+c.Limit.Memory
	}
	return podText(sum)
}

func podText(pod optimizer.Resources) string {
	cpu, memory := "-", "-"
	if pod.CPU > 0 {
		cpu = fmt.Sprintf("%.0fm", pod.CPU*1000)
	}
	if pod.Memory > 0 {
		memory = fmt.Sprintf("%.0fMi", math.Ceil(float64(pod.Memory)/quantity.MiB))
	}
	return cpu + "/" + memory
}

func writeCauses(page *terminal.Page, heading string, causes []Cause) {
	if len(causes) > 0 {
		page.Heading(heading)
	}
	for _, c := range causes {
		lead := indent + "- "
		for line := range strings.Lines(cmp.Or(string(c.Reason), c.Field) + ": " + c.Message) {
			page.Paragraph(lead, line)
			lead = indent + indent
		}
	}
}

func (e *Explanation) writeSignals(page *terminal.Page) {
	if len(e.Signals) == 0 {
		return
	}
	var rows []terminal.Row
	for _, s := range e.Signals {
		name, value, age, style := s.Name, "unknown", "-", page.Yellow
		if s.Metric != "" {
			name += " " + s.Metric
		}
		if s.Value != nil {
			age = e.age(s.Time)
		}
		if s.Known && s.Value != nil {
			value, style = valueText(*s.Value, s.Unit), nil
		}
		rows = append(rows, terminal.Row{Cells: []string{name, value, age, signalNote(&s.Signal)}, Style: style})
	}
	page.Heading("Signals")
	page.Table(indent, []string{"NAME", "VALUE", "AGE", "NOTE"}, rows)
}

// writeRequestMetrics keeps each query on one line, to be copied.
func (e *Explanation) writeRequestMetrics(page *terminal.Page) {
	m := e.RequestMetrics
	if m == nil {
		return
	}
	page.Heading("Request metrics, from " + string(m.Source))
	for _, q := range [][2]string{
		{"requestRate", m.RequestRate}, {"latency", m.Latency}, {"errorRatio", m.ErrorRatio},
		{"requestsRunning", m.RequestsRunning}, {"requestsWaiting", m.RequestsWaiting},
	} {
		if q[1] != "" {
			page.Line(indent + q[0] + ": " + q[1])
		}
	}
}

func signalNote(s *journal.Signal) string {
	var notes []string
	switch {
	case s.Value == nil:
		notes = append(notes, "not read since the controller started")
	case !s.Known:
		notes = append(notes, "last known as "+valueText(*s.Value, s.Unit))
	case s.Sampled < s.Pods:
		notes = append(notes, fmt.Sprintf("sum of %d of %s", s.Sampled, human.Count(s.Pods, "pod")))
	case s.Pods > 0:
		notes = append(notes, "sum of "+human.Count(s.Pods, "pod"))
	}
	if s.Target > 0 && s.PerReplica {
		notes = append(notes, "target "+valueText(s.Target, s.Unit)+" per replica")
	} else if s.Target > 0 {
		notes = append(notes, "target "+valueText(s.Target, s.Unit))
	}
	if s.Failures > 0 {
		notes = append(notes, human.Count(int(s.Failures), "failed poll")+" in a row")
	}
	return strings.Join(notes, "; ")
}

func valueText(value float64, unit journal.Unit) string {
	switch unit {
	case journal.Cores:
		return human.CPU(value)
	case journal.Bytes:
		return human.Bytes(value)
	case journal.Seconds:
		return human.Duration(time.Duration(value * float64(time.Second)))
	case journal.Ratio:
		return human.Number(100*value) + "%"
	case journal.PerSecond:
		return human.Number(value) + "/s"
	default:
		return strings.TrimSpace(human.Number(value) + " " + string(unit))
	}
}

var roleNames = map[Role]string{RoleCurrent: "current", RoleStep: "next step", RoleGoal: "recommended", RoleNextBest: "alternative"}

func (e *Explanation) writeShapes(page *terminal.Page) {
	goal := e.shape(RoleGoal)
	if goal == nil {
		return
	}
	symbol := human.Symbol(cmp.Or(e.Price, &optimizer.Price{Currency: e.currency}).Currency)
	var rows []terminal.Row
	for _, s := range e.Shapes {
		risk := "-"
		if s.RiskPerHour != nil {
			risk = human.Money(symbol, math.Round(*s.RiskPerHour*ledger.HoursAMonth*100)/100)
		}
		rows = append(rows, terminal.Row{Cells: []string{
			roleNames[s.Role], outlineText(outlineOf(&s.Shape)), human.Money(symbol, s.CostPerHour*ledger.HoursAMonth), risk, againstGoal(&s, goal),
		}})
	}
	page.Heading("Replicas and size")
	page.Table(indent, []string{"OPTION", "PODS", "COST/MONTH", "RISK/MONTH", "COMPARED WITH RECOMMENDED"}, rows)
	if e.Price != nil {
		page.Styled(page.Faint, indent, fmt.Sprintf("Prices are %s%s per core-hour and %s%s per GiB-hour.%s Risk is the estimated cost of missing the SLO.",
			symbol, human.Number(e.Price.CPUHour), symbol, human.Number(e.Price.GiBHour), ledger.DescribeAccelerators(*e.Price, symbol)))
	}
	if d := e.Decision; d != nil && d.SavingWithoutCPULimit > 0 {
		page.Paragraph(indent, fmt.Sprintf("The CPU limit must stay in proportion to the request. Removing the limit from the manifest would save %s a month.",
			human.Money(symbol, d.SavingWithoutCPULimit*ledger.HoursAMonth)))
	}
}

func againstGoal(s, goal *Shape) string {
	if s.Role == RoleGoal || goal.CostPerHour == 0 {
		return ""
	}
	text := "the same cost"
	if change := s.CostPerHour/goal.CostPerHour - 1; change >= 0.005 {
		text = human.WholePercent(change) + " more expensive"
	} else if change <= -0.005 {
		text = human.WholePercent(-change) + " cheaper"
	}
	switch {
	case s.Role != RoleNextBest || s.RiskPerHour == nil || goal.RiskPerHour == nil:
	case s.total() < goal.total():
		text += "; better, but not worth a change yet"
	case s.CostPerHour < goal.CostPerHour:
		text += "; too risky"
	}
	return text
}

func (e *Explanation) writeRecent(page *terminal.Page) {
	if len(e.Recent) == 0 {
		return
	}
	if !e.Live || e.ScalingJob != nil {
		page.Heading("Recent events")
		for _, entry := range e.Recent {
			page.Paragraph(fmt.Sprintf("%s%-7s", indent, e.age(entry.From)), string(entry.Reason)+": "+entry.Message)
		}
		return
	}
	var rows []terminal.Row
	for _, entry := range e.Recent {
		if entry.Before == nil || entry.After == nil {
			continue
		}
		shape := outlineText(*entry.Before)
		if entry.Outcome != journal.Held {
			shape += " → " + outlineText(*entry.After)
		}
		rows = append(rows, terminal.Row{Cells: []string{
			entry.From.UTC().Format("Jan 2 15:04:05"), e.age(entry.From), fmt.Sprint(entry.Count), string(entry.Reason), outcomeText(entry.Outcome), shape,
		}})
	}
	page.Heading("Recent decisions")
	page.Table(indent, []string{"FROM (UTC)", "AGE", "TIMES", "REASON", "OUTCOME", "PODS"}, rows)
}

// routineConditions are the conditions that call for nothing while they are true.
var routineConditions = []v1alpha1.ConditionType{
	v1alpha1.ConditionReady, v1alpha1.ConditionSignalsHealthy, v1alpha1.ConditionSLOMet,
	v1alpha1.ConditionPriced, v1alpha1.ConditionGitHealthy, v1alpha1.ConditionGitCurrent,
}

func (e *Explanation) writeConditions(page *terminal.Page) {
	var rest []Cause
	for _, c := range e.Conditions {
		cause := causeOf(&c)
		shown := slices.ContainsFunc(slices.Concat(e.Holding, e.BoundBy), func(other Cause) bool { return other.Reason == cause.Reason })
		if !shown && (c.Status != metav1.ConditionTrue || !slices.Contains(routineConditions, v1alpha1.ConditionType(c.Type))) {
			rest = append(rest, Cause{Field: fmt.Sprintf("%s=%s (%s)", c.Type, c.Status, c.Reason), Message: c.Message})
		}
	}
	writeCauses(page, "Other conditions", rest)
}
