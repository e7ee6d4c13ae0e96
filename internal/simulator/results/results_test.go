package results

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/internal/format/human"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
)

var monday = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)

// result is ten hours at one price, in which the given minutes miss the target.
func result(name string, perHour float64, missed ...int) simulator.Result {
	r := simulator.Result{Name: name, Minutes: make([]simulator.Minute, 600)}
	for i := range r.Minutes {
		r.Minutes[i] = simulator.Minute{Time: monday.Add(time.Duration(i) * time.Minute), Load: 100, Replicas: 2, CPU: 1, Latency: 0.1, CostPerHour: perHour}
	}
	for _, i := range missed {
		r.Minutes[i].Broken, r.Minutes[i].Latency = true, 0.5
	}
	r.Summary = simulator.Summary{Hours: 10, Cost: 10 * perHour, BrokenMinutes: len(missed), Compliance: 1 - float64(len(missed))/600, KeptSLO: len(missed) <= 6}
	return r
}

func tooMany() []int { return []int{100, 101, 102, 103, 110, 300, 301} }

func comparison(trimtab simulator.Result, peers ...simulator.Result) *Comparison {
	return &Comparison{
		Trimtab: trimtab, Peers: peers,
		Case: simulator.Case{Nodes: simulator.DefaultNodes(), SLO: simulator.SLO{Target: 200 * time.Millisecond, Percentile: 95, Compliance: 0.99}},
	}
}

func backtested(trimtab simulator.Result, hasSLO, trusted bool) *Comparison {
	c := comparison(trimtab, result("A", 1))
	c.History = &History{Actual: result("As it ran", 2), Replay: result("Replay", 2), HasSLO: hasSLO, Check: ModelCheck{Trusted: trusted}}
	return c
}

func render(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestHeadlineIsHonest(t *testing.T) {
	for name, c := range map[string]struct {
		*Comparison
		verdict Verdict
		says    string
	}{
		"held against the best peer":      {comparison(result("T", 0.9), result("A", 2), result("B", 1)), Cheaper, "10% less than the best alternative"},
		"a cheap peer that misses":        {comparison(result("T", 1), result("A", 2), result("B", 0.1, tooMany()...)), Cheaper, "50% less"},
		"dearer":                          {comparison(result("T", 1.2), result("A", 2), result("B", 1)), MoreExpensive, "but cost 20% more"},
		"level":                           {comparison(result("T", 0.998), result("A", 1)), SameCost, "the same as"},
		"cheap but missing the SLO":       {comparison(result("T", 0.1, tooMany()...), result("A", 1)), MissedSLO, "missed the SLO: 98.83%"},
		"everyone misses":                 {comparison(result("T", 1, tooMany()...), result("A", 1, tooMany()...)), MissedSLO, "missed the SLO"},
		"alone in keeping it":             {comparison(result("T", 3), result("A", 1, tooMany()...)), OnlyOneToKeepSLO, "Only Trimtab"},
		"backtest":                        {backtested(result("T", 1.5), true, true), Cheaper, "In the model, Trimtab keeps the SLO and costs 25% less"},
		"backtest without latency":        {backtested(result("T", 1.5), false, true), Cheaper, "latency is unchecked"},
		"backtest with a model that errs": {backtested(result("T", 1), true, false), Inconclusive, "No verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			var doc document
			if err := json.Unmarshal([]byte(render(t, c.WriteJSON)), &doc); err != nil || doc.Verdict != c.verdict || !strings.Contains(doc.Headline, c.says) {
				t.Errorf("got %s, %q, %v", doc.Verdict, doc.Headline, err)
			}
			for _, write := range []func(io.Writer) error{c.WriteText, c.WriteHTML} {
				if words := strings.Fields(html.UnescapeString(render(t, write))); !strings.Contains(strings.Join(words, " "), c.says) {
					t.Errorf("an output does not say %q", c.says)
				}
			}
		})
	}
}

func TestAMissNeverPrintsAsTheTarget(t *testing.T) {
	if miss, hit := human.Compliance(0.98999), human.Compliance(0.99); miss != "98.99%" || hit != "99.00%" {
		t.Errorf("got %s and %s", miss, hit)
	}
}

func TestLossesAreListedWorstFirst(t *testing.T) {
	c := comparison(result("T", 1, tooMany()...), result("A", 2, 105))
	for i := 120; i < 240; i++ {
		c.Trimtab.Minutes[i].CostPerHour = 5
	}
	l := c.losses()
	if first := l.Misses[0]; l.MissedPeriods != 2 || first.Minutes != 5 || first.ReferenceMinutes != 1 || first.To.Sub(first.From) != 11*time.Minute {
		t.Errorf("got %+v", l.Misses)
	}
	if l.CostlierHours != 2 || len(l.Overspends) != 1 || c.money(l.ExtraCost) != "$6.00" || !l.Overspends[0].From.Equal(monday.Add(2*time.Hour)) {
		t.Errorf("got %+v", l)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "</title></script><img src=x>\"'\x1b[2J"
	c := comparison(result("T", 1), result("A", 2))
	c.Subject, c.Description, c.Trimtab.Settings = text, text, text
	c.Notes, c.Warnings, c.Facts = []string{text}, []string{text}, []Fact{{text, text, Given}}
	if page := render(t, c.WriteHTML); strings.Contains(page, "<img") || !strings.Contains(page, "&lt;img") {
		t.Error("the page takes the text for markup")
	}
	if strings.Contains(render(t, c.WriteText), "\x1b") {
		t.Error("an escape sequence reaches the terminal")
	}
}

func TestPageIsSelfContainedAndAllowsItsOwnScript(t *testing.T) {
	page := render(t, backtested(result("T", 1, 300), true, true).WriteHTML)
	if found := regexp.MustCompile(`https?:|src=|href=|url\(|@import|ZgotmplZ|NaN`).FindString(page); found != "" {
		t.Errorf("the page holds %q", found)
	}
	hash := sha256.Sum256([]byte(regexp.MustCompile(`(?s)<script>(.*)</script>`).FindStringSubmatch(page)[1]))
	if !strings.Contains(html.UnescapeString(page), "'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"'") {
		t.Error("the content security policy would block the script")
	}
}

func TestAFailedReportLeavesTheOldOne(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "report.html"), filepath.Join(dir, "latest.html")
	if err := errors.Join(os.WriteFile(path, []byte("<html>old"), 0o600), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	file, err := PrepareFile(link)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		err  error
		want string
	}{{io.ErrUnexpectedEOF, "<html>old"}, {nil, "<html>new"}} {
		err := file.Write(func(w io.Writer) error {
			_, _ = io.WriteString(w, "<html>new")
			return c.err
		})
		got, _ := os.ReadFile(path)
		if left, _ := os.ReadDir(dir); !errors.Is(err, c.err) || string(got) != c.want || len(left) != 2 {
			t.Errorf("got %v, %q, and the files %v", err, got, left)
		}
	}
}

func TestUnfitReportPathsAreRefused(t *testing.T) {
	dir := t.TempDir()
	trace := filepath.Join(dir, "trace.csv")
	if err := os.WriteFile(trace, []byte("time,rps\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		dir: "is a folder", filepath.Join(dir, "no", "r.html"): "does not exist", trace: "would be lost", os.DevNull: "not a regular file", "": "empty",
	} {
		if _, err := PrepareFile(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", path, err, want)
		}
	}
}
