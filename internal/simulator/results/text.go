package results

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
)

const (
	textWidth = 100
	// lossesPrinted keeps the table on the screen; the page lists more.
	lossesPrinted = 2
)

// WriteText prints the comparison for a terminal.
func (c *Comparison) WriteText(w io.Writer) error {
	page := terminal.NewNarrowPage(w, textWidth)
	headline, detail := c.headline()
	page.Paragraph("", c.Subject+": "+c.Description)
	page.Paragraph("", c.scope())
	page.Blank()
	width, isTerminal := terminal.Width(w)
	if !isTerminal {
		width = math.MaxInt
	}
	c.writeTable(page, width)
	page.Paragraph("", "The tuned autoscalers use the cheapest settings for this exact load, found in hindsight.")
	page.Blank()
	page.Paragraph("", headline)
	page.Paragraph("", detail)
	for _, warning := range c.Warnings {
		page.Paragraph("", "Warning: "+warning)
	}
	if c.History != nil {
		page.Blank()
		page.Paragraph("", "How good the model is")
		page.Paragraph("  ", strings.Join(c.checkSentences(), " "))
	}
	page.Blank()
	page.Paragraph("", "Where Trimtab loses (times in UTC)")
	for _, list := range c.lossLists() {
		page.Paragraph("  ", list.Summary)
		for _, item := range list.Items[:min(len(list.Items), lossesPrinted)] {
			page.Paragraph("    ", item.When+": "+item.What)
		}
	}
	if len(c.Notes) > 0 {
		page.Blank()
		page.Paragraph("", "Notes")
	}
	for _, note := range c.Notes {
		page.Paragraph("  ", note)
	}
	return page.Flush()
}

func (c *Comparison) writeTable(page *terminal.Page, width int) {
	table := [][]string{{"AUTOSCALER", "FIGURES", "SLO", "IN TARGET", "COST/MO", "VS TRIMTAB", "PODS", "CORES", "GIB", "SIZES/DAY", "OOM"}}
	for _, e := range c.entries() {
		r := c.row(e)
		table = append(table, []string{r.Name, string(r.Basis), strings.Replace(r.SLO, "missed", "MISSED", 1), r.Compliance, r.Cost, r.Relative, r.Pods, r.CPU, r.Memory, r.NewSizes, r.OOMKills})
	}
	textColumns := 3
	if c.History == nil {
		textColumns--
		for i := range table {
			table[i] = slices.Delete(table[i], 1, 2)
		}
	}
	widths := make([]int, len(table[0]))
	for _, cells := range table {
		for column, cell := range cells {
			widths[column] = max(widths[column], utf8.RuneCountInString(cell))
		}
	}
	// On a narrow terminal the last columns are dropped, but never the cost.
	shown, used := 0, 0
	for ; shown < len(widths) && (shown < textColumns+2 || used+widths[shown] <= width); shown++ {
		used += widths[shown] + 2
	}
	for _, cells := range table {
		for column, cell := range cells {
			if column < textColumns {
				cells[column] = fmt.Sprintf("%-*s", widths[column], cell)
			} else {
				cells[column] = fmt.Sprintf("%*s", widths[column], cell)
			}
		}
		page.Line(strings.Join(cells[:shown], "  "))
	}
}
