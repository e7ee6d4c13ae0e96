package cli

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trimtab-autoscaler/trimtab/test/fixture/monorepo"
)

// BenchmarkSimulate runs a week by the minute, and then ten times the length or the load.
func BenchmarkSimulate(b *testing.B) {
	for _, c := range []struct{ days, rate int }{{7, 300}, {70, 300}, {7, 3000}} {
		b.Run(fmt.Sprintf("%d days of %d a second", c.days, c.rate), func(b *testing.B) {
			const minutesPerDay = 24 * 60
			var trace strings.Builder
			random, drift := rand.New(rand.NewPCG(1, 1)), 0.0
			for minute := range c.days * minutesPerDay {
				drift = 0.995*drift + 0.012*random.NormFloat64()
				fmt.Fprintf(&trace, "%d,%.2f\n", 1772409600+60*minute, float64(c.rate)*(1+0.6*math.Sin(2*math.Pi*float64(minute)/minutesPerDay))*math.Exp(drift))
			}
			for b.Loop() {
				if status, _, stderr := runCommand(b.Context(), trace.String(), "simulate", "--trace=-", "--report="+b.TempDir()+"/report.html"); status != 0 {
					b.Fatal(stderr)
				}
			}
		})
	}
}

// BenchmarkEdit finds and edits one service of a monorepo, with no path to help. Run it with -benchtime 1x, since a chart is surveyed only once.
func BenchmarkEdit(b *testing.B) {
	for _, layout := range monorepo.Layouts {
		for _, services := range []int{30, 300} {
			b.Run(fmt.Sprintf("%s/%d", layout, services), func(b *testing.B) {
				folder, files := b.TempDir(), fstest.MapFS{}
				for name, text := range layout.Files(services) {
					files[name] = &fstest.MapFile{Data: []byte(text)}
				}
				if err := os.CopyFS(folder, files); err != nil {
					b.Fatal(err)
				}
				policy := strings.ReplaceAll(savedPolicy("", ""), "web", monorepo.Service(services/2))
				for b.Loop() {
					if status, diff, stderr := runCommand(b.Context(), policy, "edit", "-f-", "-n", monorepo.Namespace, "-C", folder, "--dry-run"); status != 0 || !strings.Contains(diff, "250m") {
						b.Fatal(diff, stderr)
					}
				}
			})
		}
	}
}
