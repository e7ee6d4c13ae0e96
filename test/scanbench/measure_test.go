package scanbench

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/procfs"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trimtab-autoscaler/trimtab/internal/cli"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

var (
	workloads = flag.Int("workloads", 400, "how many workloads there are")
	length    = flag.Duration("history", 8*24*time.Hour, "how much history Prometheus has")
	seed      = flag.Uint64("seed", 1, "gives other workloads and histories")
	inProcess = flag.Bool("in-process", false, "run the commands inside the benchmark, for -cpuprofile and -memprofile")
)

func startCluster(b *testing.B) *cluster.Cluster {
	b.Helper()
	logf.SetLogger(logr.Discard())
	env, err := cluster.Start(cluster.Options{CRDs: []string{cluster.Path("internal", "doctor", "testdata", "crds.yaml"), cluster.Path("actuator", "conflict", "testdata")}})
	must(b, err)
	b.Cleanup(func() { must(b, env.Stop()) })
	return env
}

// measure runs a command, reports its CPU time and peak memory, and returns its standard output. That is what shows a
// failure, since doctor's exit status is also 1 for a finding.
func measure(b *testing.B, args ...string) string {
	b.Helper()
	var stdout strings.Builder
	for b.Loop() {
		stdout.Reset()
		if *inProcess {
			cli.Run(b.Context(), "trimtab", args, nil, &stdout, os.Stderr)
			continue
		}
		cmd := exec.CommandContext(b.Context(), cluster.Path("bin", "trimtab"), args...)
		cmd.Stdout, cmd.Stderr = &stdout, os.Stderr
		// The figures are for a user, who has set neither. No command may reach the developer's own cluster.
		cmd.Env = append(os.Environ(), "GOGC=", "GOMEMLIMIT=", "KUBECONFIG="+os.DevNull)
		must(b, cmd.Start())
		peak := watchMemory(cmd.Process.Pid)
		if err := cmd.Wait(); !errors.As(err, new(*exec.ExitError)) {
			must(b, err)
		}
		b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "CPU-s")
		b.ReportMetric(float64(<-peak)/(1<<20), "MiB")
	}
	return stdout.String()
}

// watchMemory gives a process's peak once it has ended. Its resource usage would also count the memory of the benchmark that forked it.
func watchMemory(pid int) <-chan uint64 {
	peak := make(chan uint64, 1)
	go func() {
		var highest uint64
		process, err := procfs.NewProc(pid)
		for tick := time.Tick(20 * time.Millisecond); err == nil; <-tick {
			var status procfs.ProcStatus
			status, err = process.NewStatus()
			highest = max(highest, status.VmHWM)
		}
		peak <- highest
	}()
	return peak
}
