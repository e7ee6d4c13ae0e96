// Command fleet measures the controller on thousands of workloads, on a real API server, beside
// Kubernetes' own HPA. See docs/benchmarks.md#fleet-speed.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/internal/command"
	"github.com/trimtab-autoscaler/trimtab/test/internal/must"
)

var allCases = []string{"steady", "failover", "growth", "surge", "hang", "churn"}

// bench is one run, with its settings.
type bench struct {
	cases                      []string
	program, out               string
	scale                      float64
	window                     time.Duration
	phases                     int
	peers, defaults, profiling bool

	began    time.Time
	profiles profiles
	results  report
	// err joins the failures of the cases that could not run, and of their clean-up.
	err error
}

func main() {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	command.Command[*bench]{Name: "fleet", Parse: parse, Do: run}.Main()
}

func parse(flags *flag.FlagSet, args []string) (*bench, error) {
	b := &bench{began: time.Now(), profiles: profiles{}}
	cases := flags.String("run", strings.Join(allCases, ","), "the `cases` to run, with commas between them")
	flags.StringVar(&b.program, "trimtab", cluster.Path("bin", "trimtab"), "the `program` to measure")
	flags.StringVar(&b.out, "out", cluster.Path(".cache", "bench-fleet"), "the `folder` for the results, logs and profiles")
	flags.Float64Var(&b.scale, "scale", 1, "multiply every size, and the bound on writes, by this `factor`")
	flags.DurationVar(&b.window, "window", 3*interval, "how long a steady state is measured; a multiple of 15s")
	flags.BoolVar(&b.peers, "peers", true, "also run the HPA")
	flags.BoolVar(&b.defaults, "defaults", true, "run the HPA at its defaults too, and not only with its limits raised")
	flags.IntVar(&b.phases, "phases", 3, "repeat the surge at this odd `number` of moments in the interval")
	flags.BoolVar(&b.profiling, "profile", false, "save Trimtab's CPU and heap profiles, and the API server's CPU profiles")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	b.cases = strings.Split(*cases, ",")
	return b, b.validate()
}

func (b *bench) validate() error {
	for _, name := range b.cases {
		if !slices.Contains(allCases, name) {
			return fmt.Errorf("-run has %q; choose from %s", name, strings.Join(allCases, ", "))
		}
	}
	switch {
	case !(b.scale >= 0.01 && b.scale <= 10):
		return fmt.Errorf("-scale is %v; give one from 0.01 to 10", b.scale)
	case b.window <= 0 || b.window%interval != 0:
		return fmt.Errorf("-window is %v; give a multiple of %v", b.window, interval)
	case b.phases < 1 || b.phases%2 == 0:
		return fmt.Errorf("-phases is %d; give an odd number, so that one run is the median", b.phases)
	case runtime.GOOS != "linux":
		return errors.New("this needs Linux, since it reads CPU and memory from /proc")
	}
	if _, err := exec.LookPath(b.program); err != nil {
		return fmt.Errorf("run `make build`, or set -trimtab: %w", err)
	}
	return nil
}

func (b *bench) scaled(size int) int { return int(math.Round(float64(size) * b.scale)) }

// hpas lists the HPAs that are to run.
func (b *bench) hpas() []subject {
	switch {
	case !b.peers:
		return nil
	case !b.defaults:
		return []subject{hpaRaised}
	}
	return []subject{hpaRaised, hpaDefault}
}

func (b *bench) wants(cases ...string) bool {
	return slices.ContainsFunc(cases, func(name string) bool { return slices.Contains(b.cases, name) })
}

func (b *bench) say(format string, args ...any) {
	elapsed := int(time.Since(b.began).Seconds())
	fmt.Fprintf(os.Stderr, "%2d:%02d %s\n", elapsed/60, elapsed%60, fmt.Sprintf(format, args...))
}

func run(ctx context.Context, b *bench, out, _ io.Writer) {
	// A closed pipe on standard output must not cut the clean-up short. Sockets raise this too, so it stops nothing.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	must.Do(os.MkdirAll(b.out, 0o750))
	b.runCase(ctx, b.runLevelLoad, "steady", "failover", "growth")
	b.runCase(ctx, b.runSurge, "surge")
	b.runCase(ctx, b.runHang, "hang")
	b.runCase(ctx, b.runChurn, "churn")
	if len(b.results) == 0 {
		must.Do(b.err)
		return
	}
	var page bytes.Buffer
	b.results.print(&page)
	fmt.Fprintf(&page, "\nMeasured on %d cores, at %g of the full size, in %.0f minutes.\n", runtime.NumCPU(), b.scale, time.Since(b.began).Minutes())
	path := filepath.Join(b.out, "results.md")
	fmt.Fprintf(out, "\n%s\nSaved in %s.\n", &page, path)
	err := errors.Join(b.err, os.WriteFile(path, page.Bytes(), 0o600))
	if missed := b.results.missed(); missed > 0 {
		err = errors.Join(err, fmt.Errorf("targets missed: %d", missed))
	}
	must.Do(err)
}

// runCase plays a case if one of its names was asked for. A failure is only noted, so that the other cases still run.
func (b *bench) runCase(ctx context.Context, play func(context.Context), names ...string) {
	if !b.wants(names...) || ctx.Err() != nil {
		return
	}
	if err := must.Catch(func() { play(ctx) }); err != nil {
		b.say("%s cannot run: %v", names[0], err)
		b.err = errors.Join(b.err, fmt.Errorf("%s: %w", names[0], err))
	}
}
