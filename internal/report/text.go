package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	textWidth = 100
	// lossesPrinted keeps the table on the screen; the page lists more.
	lossesPrinted = 2
)

// WriteText prints the comparison for a terminal.
func (c *Comparison) WriteText(w io.Writer) error {
	var out strings.Builder
	headline, detail := c.headline()
	paragraphs(&out, "", c.Subject+": "+c.Description, c.scope())
	out.WriteString("\n")
	c.writeTable(&out)
	out.WriteString("\n")
	paragraphs(&out, "", headline, detail)
	for _, warning := range c.Warnings {
		paragraphs(&out, "", "Warning: "+warning)
	}
	if c.History != nil {
		out.WriteString("\nHow good the model is\n")
		paragraphs(&out, "  ", strings.Join(c.checkSentences(), " "))
	}
	out.WriteString("\nWhere Trimtab loses (times in UTC)\n")
	for _, list := range c.lossLists() {
		paragraphs(&out, "  ", list.Summary)
		for _, item := range list.Items[:min(len(list.Items), lossesPrinted)] {
			paragraphs(&out, "    ", item.When+": "+item.What)
		}
	}
	if len(c.Notes) > 0 {
		out.WriteString("\nNotes\n")
		paragraphs(&out, "  ", c.Notes...)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (c *Comparison) writeTable(out *strings.Builder) {
	table := [][]string{{"AUTOSCALER", "FIGURES", "SLO", "MINUTES", "A MONTH", "VS TRIMTAB", "PODS", "CORES", "GIB", "SIZES/DAY", "OOM"}}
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
	for _, cells := range table {
		for column, cell := range cells {
			if column < textColumns {
				cells[column] = fmt.Sprintf("%-*s", widths[column], cell)
			} else {
				cells[column] = fmt.Sprintf("%*s", widths[column], cell)
			}
		}
		out.WriteString(strings.Join(cells, "  ") + "\n")
	}
}

// paragraphs wraps each text to the width of the table.
func paragraphs(out *strings.Builder, indent string, texts ...string) {
	for _, text := range texts {
		line := indent
		for word := range strings.FieldsSeq(printable(text)) {
			if line != indent && utf8.RuneCountInString(line+word) > textWidth {
				out.WriteString(strings.TrimRight(line, " ") + "\n")
				line = indent
			}
			line += word + " "
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}
