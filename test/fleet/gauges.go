package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/trimtab-autoscaler/trimtab/test/internal/must"
)

// spent returns the CPU time that the process has used so far, and its highest resident memory.
func (c *process) spent() (cpuSeconds, peakBytes float64) {
	proc := must.Get(procfs.NewProc(c.pid))
	return must.Get(proc.Stat()).CPUTime(), float64(must.Get(proc.NewStatus()).VmHWM)
}

// controlPlaneSeconds is the CPU time of the API server and etcd that this process has started.
func controlPlaneSeconds() (seconds float64) {
	for _, process := range must.Get(procfs.AllProcs()) {
		// A process that cannot be read has just ended.
		if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() && (stat.Comm == "kube-apiserver" || stat.Comm == "etcd") {
			seconds += stat.CPUTime()
		}
	}
	return seconds
}

func get(ctx context.Context, address, path string) string {
	answer := must.Get(http.DefaultClient.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)))) //nolint:bodyclose // Closed below.
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		must.Do(fmt.Errorf("get %s from the controller: %s", path, answer.Status))
	}
	return string(must.Get(io.ReadAll(answer.Body)))
}

// evaluations is Trimtab's own account of its work.
type evaluations struct {
	decisions float64
	// gaps has the time from each decision to the same policy's next.
	gaps *dto.Histogram
}

// policies is how many have been decided at all: each one's first decision ends no gap.
func (e evaluations) policies() int { return int(e.decisions) - int(e.gaps.GetSampleCount()) }

// gapsSince returns how many gaps have ended since an earlier reading, and a bound on the longest of them.
func (e evaluations) gapsSince(earlier evaluations) (count, bound float64) {
	bound = never
	for i, b := range e.gaps.GetBucket() {
		if added := float64(b.GetCumulativeCount() - earlier.gaps.GetBucket()[i].GetCumulativeCount()); added > count {
			count, bound = added, b.GetUpperBound()
		}
	}
	return count, bound
}

func (c *process) evaluations(ctx context.Context) (seen evaluations) {
	const name = "trimtab_evaluation_gap_seconds"
	// Parsing every policy's series would take CPU from what is measured.
	var totals strings.Builder
	for line := range strings.Lines(get(ctx, c.metrics, "/metrics")) {
		if series := strings.TrimPrefix(line, "# TYPE "); strings.HasPrefix(series, name) || strings.HasPrefix(series, "trimtab_decisions_total") {
			totals.WriteString(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families := must.Get(parser.TextToMetricFamilies(strings.NewReader(totals.String())))
	if len(families[name].GetMetric()) != 1 {
		must.Do(fmt.Errorf("the controller does not serve one series of %s", name))
	}
	seen.gaps = families[name].GetMetric()[0].GetHistogram()
	for _, series := range families["trimtab_decisions_total"].GetMetric() {
		seen.decisions += series.GetCounter().GetValue()
	}
	return seen
}

// liveHeap returns the bytes in use after a forced collection. It is the lowest of several readings,
// since the first collection only ages pooled buffers, and each counts the work in progress.
func (c *process) liveHeap(ctx context.Context) float64 {
	lowest := math.Inf(1)
	for range 4 {
		bytes := numberAfter(get(ctx, c.profiles, "/debug/pprof/heap?gc=1&debug=1"), "\n# HeapAlloc = ")
		if bytes == 0 {
			must.Do(errors.New("the heap profile does not give HeapAlloc"))
		}
		lowest = min(lowest, float64(bytes))
		must.Do(pause(ctx, 700*time.Millisecond))
	}
	return lowest
}

// saveProfile keeps one of Trimtab's profiles, if they were asked for.
func (s *testbed) saveProfile(ctx context.Context, c *process, name, path string) {
	if s.profiling && c.profiles != "" {
		must.Do(os.WriteFile(filepath.Join(s.out, s.name+"-"+name+".pprof"), []byte(get(ctx, c.profiles, "/debug/pprof/"+path)), 0o600))
	}
}

// profileCPU starts profiles of CPU and of allocations. The function that it returns waits until they are saved.
func (s *testbed) profileCPU(ctx context.Context, c *process, name string, length time.Duration) func() {
	saved := make(chan error, 3)
	query := fmt.Sprintf("?seconds=%.0f", length.Seconds())
	for kind, path := range map[string]string{"cpu": "profile", "allocs": "allocs"} {
		go func() { saved <- must.Catch(func() { s.saveProfile(ctx, c, name+"-"+kind, path+query) }) }()
	}
	go func() { saved <- must.Catch(func() { s.profileAPIServer(ctx, name, length) }) }()
	return func() { must.Do(errors.Join(<-saved, <-saved, <-saved)) }
}

// profileAPIServer shows what the autoscaler's requests cost at the other end.
func (s *testbed) profileAPIServer(ctx context.Context, name string, length time.Duration) {
	if s.profiling {
		api := rest.CopyConfig(s.cluster.Config)
		api.Timeout = 2 * length
		server := must.Get(discovery.NewDiscoveryClientForConfig(api)).RESTClient()
		profile := must.Get(server.Get().AbsPath("/debug/pprof/profile").Param("seconds", fmt.Sprintf("%.0f", length.Seconds())).DoRaw(ctx))
		must.Do(os.WriteFile(filepath.Join(s.out, fmt.Sprintf("%s-%s-api-server-%d.pprof", s.name, name, len(s.started))), profile, 0o600))
	}
}

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
  users: ["` + trimtabUser + `", "` + managerUser + `"]
`

// auditFlags have the API server log each write that an autoscaler asks for.
func auditFlags(dir string) map[string]string {
	policy := filepath.Join(dir, "audit.yaml")
	must.Do(os.WriteFile(policy, []byte(auditPolicy), 0o600))
	return map[string]string{"audit-policy-file": policy, "audit-log-path": filepath.Join(dir, "audit.log"), "audit-log-maxsize": "10000"}
}

// dryRuns stands for the resource of a request that stores nothing, as the controller's test of its webhook does.
const dryRuns = "dry runs"

// A write is one request to change something, whether or not it succeeded.
type write struct {
	at time.Time
	// resource has its subresource after a slash.
	resource string
	failed   bool
}

// writesBetween returns the autoscalers' writes in the order of their arrival.
func (s *testbed) writesBetween(from, to time.Time) (writes []write) {
	file := must.Get(os.Open(filepath.Join(s.dir, "audit.log")))
	defer file.Close()
	// A last line without its end is still being written.
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			slices.SortFunc(writes, func(a, b write) int { return a.at.Compare(b.at) })
			return writes
		}
		var event struct {
			RequestReceivedTimestamp time.Time
			RequestURI               string
			ObjectRef                struct{ Resource, Subresource string }
			ResponseStatus           struct{ Code int }
		}
		must.Do(errors.Join(err, json.Unmarshal(line, &event)))
		if at := event.RequestReceivedTimestamp; !at.Before(from) && !at.After(to) {
			resource := path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource)
			if strings.Contains(event.RequestURI, "dryRun=") {
				resource = dryRuns
			}
			writes = append(writes, write{at, resource, event.ResponseStatus.Code >= http.StatusBadRequest})
		}
	}
}

// routine says that the write is one of those that a quiet controller makes.
func (w write) routine() bool {
	return w.resource == "leases" || w.resource == "scalingcheckpoints" || w.resource == dryRuns
}

// scales says that the write changes capacity, or is the policy's mark that must come before that.
func (w write) scales() bool {
	return slices.Contains([]string{"deployments", "deployments/scale", "pods/resize", "scalingpolicies"}, w.resource)
}
