package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/format/terminal"
)

// WriteText prints the report for a person. No fix is wrapped, so that each can be pasted.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	paint := terminal.PaletteFor(w)
	colours := map[Severity]func(string) string{Error: paint.Red, Warning: paint.Yellow, Info: paint.Faint}
	for _, f := range r.Findings {
		fmt.Fprintf(&out, "%s %s  %s", colours[f.Severity](strings.ToUpper(string(f.Severity))), paint.Bold(string(f.Code)), terminal.Printable(f.Object))
		if f.Location != "" {
			fmt.Fprintf(&out, "  %s", paint.Faint(terminal.Printable(f.Location)))
		}
		fmt.Fprintf(&out, "\n  Seen:  %s\n  Cause: %s\n  Fix:\n", terminal.Printable(f.Evidence), terminal.Printable(f.Cause))
		for line := range strings.SplitSeq(f.Fix, "\n") {
			fmt.Fprintf(&out, "    %s\n", terminal.Printable(line))
		}
		out.WriteString("\n")
	}
	if len(r.Unchecked) > 0 {
		fmt.Fprintf(&out, "%s\n%s\n", paint.Bold(UncheckedHeading), r.UncheckedText())
	}
	summary := fmt.Sprintf("%s, %s and %s in %s.", human.Count(r.Count(Error), "error"), human.Count(r.Count(Warning), "warning"), human.Count(r.Count(Info), "note"), human.Count(r.Workloads, "workload"))
	switch {
	case len(r.Findings) > 0:
	case len(r.Unchecked) > 0:
		summary = fmt.Sprintf("No findings in %s, from the checks that could run.", human.Count(r.Workloads, "workload"))
	default:
		summary = paint.Green(fmt.Sprintf("No findings in %s.", human.Count(r.Workloads, "workload")))
	}
	_, err := fmt.Fprintln(w, out.String()+summary)
	return err
}

// UncheckedHeading stands above UncheckedText.
const UncheckedHeading = "Not checked in full"

// UncheckedText gives the reasons, and after those with the same effect the codes that they concern.
func (r *Report) UncheckedText() string {
	var out strings.Builder
	for i, u := range r.Unchecked {
		fmt.Fprintf(&out, "  %s\n", terminal.Printable(u.Reason))
		if len(u.Codes) == 0 || i+1 < len(r.Unchecked) && slices.Equal(u.Codes, r.Unchecked[i+1].Codes) {
			continue
		}
		codes := make([]string, len(u.Codes))
		for j, code := range u.Codes {
			codes[j] = string(code)
		}
		fmt.Fprintf(&out, "    %s\n", strings.Join(codes, ", "))
	}
	return out.String()
}

// sentence ends another program's message as one.
func sentence(text string) string {
	const maxRunes = 400
	return fmt.Sprintf("%.*s.", maxRunes, strings.TrimRight(text, ". \n"))
}

func inWords(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// firstFew names three workloads, and counts the rest.
func firstFew(names []string) string {
	const maxNamed = 3
	if more := len(names) - maxNamed; more > 0 {
		names = append(names[:maxNamed], human.Count(more, "other workload"))
	}
	return inWords(names)
}
