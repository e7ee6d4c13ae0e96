package results

import (
	"fmt"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
)

// Verdict sums a comparison up in one word.
type Verdict string

const (
	// Cheaper means that Trimtab kept the SLO for less than the reference.
	Cheaper Verdict = "Cheaper"
	// SameCost means that it kept the SLO for the same.
	SameCost Verdict = "Level"
	// MoreExpensive means that it kept the SLO for more.
	MoreExpensive Verdict = "Dearer"
	// OnlyOneToKeepSLO means that Trimtab kept the SLO and no peer did.
	OnlyOneToKeepSLO Verdict = "OnlyOneToKeepSLO"
	// MissedSLO means that Trimtab missed the SLO, whatever it cost.
	MissedSLO Verdict = "MissedSLO"
	// Inconclusive means that the model does not reproduce the workload's history.
	Inconclusive Verdict = "Inconclusive"
)

func (c *Comparison) verdict() Verdict {
	cost, reference := c.Trimtab.Cost, c.reference().Cost
	switch {
	case c.History != nil && !c.History.Check.Trusted:
		return Inconclusive
	case !c.Trimtab.KeptSLO:
		return MissedSLO
	case c.History == nil && c.bestPeer() == nil:
		return OnlyOneToKeepSLO
	case cost < reference*(1-sameCostTolerance):
		return Cheaper
	case cost > reference*(1+sameCostTolerance):
		return MoreExpensive
	}
	return SameCost
}

// headline returns the finding in a sentence, and the sentences that support it.
func (c *Comparison) headline() (headline, detail string) {
	if c.History != nil {
		return c.backtestHeadline()
	}
	own, reference := &c.Trimtab, c.reference()
	cost := relativeCost(own.Cost, reference.Cost)
	detail = fmt.Sprintf("The cheapest alternative that kept the SLO is %s.", strings.Replace(nameInSentence(reference), "(tuned)", "(tuned in hindsight)", 1))
	if !reference.KeptSLO {
		detail = fmt.Sprintf("No alternative kept the SLO; %s came nearest, with %s of minutes, and Trimtab cost %s that.", nameInSentence(reference), human.Compliance(reference.Compliance), cost)
	}
	switch c.verdict() {
	case MissedSLO:
		headline = "Trimtab missed the SLO: " + c.shortfall() + "."
		if reference.KeptSLO {
			detail += fmt.Sprintf(" Trimtab cost %s that, and a run that misses the SLO saves nothing.", cost)
		}
		return headline, detail
	case OnlyOneToKeepSLO:
		return "Only Trimtab kept the SLO.", detail
	case MoreExpensive:
		headline = fmt.Sprintf("Trimtab kept the SLO, but cost %s the best alternative.", cost)
	default:
		headline = fmt.Sprintf("Trimtab kept the SLO and cost %s the best alternative.", cost)
	}
	for i := range c.Peers {
		if usual := &c.Peers[i]; usual.Name == c.Usual && usual != reference {
			detail += fmt.Sprintf(" Trimtab cost %s %s, which %s.", relativeCost(own.Cost, usual.Cost), nameInSentence(usual), outcome(usual))
		}
	}
	return headline, detail
}

func (c *Comparison) shortfall() string {
	return fmt.Sprintf("%s of minutes within the target, not %.6g%%", human.Compliance(c.Trimtab.Compliance), c.Case.SLO.Compliance*100)
}

func outcome(r *simulator.Result) string {
	if r.KeptSLO {
		return "kept the SLO"
	}
	return fmt.Sprintf("missed the SLO (%s of minutes)", human.Compliance(r.Compliance))
}

func (c *Comparison) backtestHeadline() (headline, detail string) {
	own, actual := &c.Trimtab, &c.History.Actual
	cost := relativeCost(own.Cost, actual.Cost) + " this workload really did"
	switch verdict := c.verdict(); {
	case verdict == Inconclusive:
		headline = "No verdict: the model does not reproduce this workload's history."
	case verdict == MissedSLO && c.History.HasSLO:
		headline = "In the model, Trimtab misses the SLO: " + c.shortfall() + "."
	case verdict == MissedSLO:
		headline = "In the model, Trimtab misses the assumed SLO: " + c.shortfall() + "."
	case !c.History.HasSLO:
		headline = fmt.Sprintf("In the model, Trimtab costs %s. The effect on %s is unchecked.", cost, c.delayName())
	case verdict == MoreExpensive:
		headline = fmt.Sprintf("In the model, Trimtab keeps the SLO, but costs %s.", cost)
	default:
		headline = fmt.Sprintf("In the model, Trimtab keeps the SLO and costs %s.", cost)
	}
	measured := fmt.Sprintf("Measured: the workload's pods cost %s over %s", c.money(actual.Cost), human.Duration(hours(actual.Hours)))
	if c.History.HasSLO {
		measured += ", and it " + outcome(actual)
	}
	sentences := []string{measured + ".", fmt.Sprintf("Modelled: under Trimtab they cost %s.", c.money(own.Cost))}
	if best := c.bestPeer(); best != nil {
		sentences = append(sentences, fmt.Sprintf("That is %s the best modelled alternative, %s.", relativeCost(own.Cost, best.Cost), nameInSentence(best)))
	}
	if unsized := c.History.WithoutSizing; unsized != nil {
		sentences = append(sentences, fmt.Sprintf("With resize: Never, which trimtab migrate prints unless there is a VPA, they cost %s: %s they really did.",
			c.money(unsized.Cost), relativeCost(unsized.Cost, actual.Cost)))
	}
	return headline, strings.Join(sentences, " ")
}

// checkSentences say how well the model reproduces the measurements.
func (c *Comparison) checkSentences() []string {
	check := c.History.Check
	var sentences, errs []string
	if check.LatencyError != nil {
		errs = append(errs, human.WholePercent(*check.LatencyError)+" on "+c.delayName())
	}
	if check.CPUError != nil {
		errs = append(errs, human.WholePercent(*check.CPUError)+" on CPU usage")
	}
	if errs != nil {
		sentences = append(sentences, "Run at the workload's real replicas and sizes, the model is typically off by "+strings.Join(errs, " and ")+".")
	}
	switch {
	case !c.History.HasSLO:
		return append(sentences, fmt.Sprintf("No %s was measured, so nothing checks the model's.", c.delayName()))
	case check.MissesMeasured+check.MissesModelled == 0:
		return append(sentences, "Neither the workload nor the model missed the target in any minute, which leaves the model's breaking point unchecked.")
	}
	return append(sentences, human.Sprintf("Minutes over the target: %d measured, %d modelled, %d in both.", check.MissesMeasured, check.MissesModelled, check.MissesShared))
}
