package scanbench

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/tsdb/chunks"
	"github.com/prometheus/prometheus/tsdb/index"

	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/series"
)

const (
	samplesPerChunk = 120
	// kinds is how many different histories there are. Workloads share their chunks, which makes writing them cheap.
	kinds            = 40
	minPods, maxPods = 2, 8
)

// history is what one kind of workload has recorded: a daily cycle with noise, and a release every two days.
type history struct {
	autoscaled bool
	containers []string
	series     []podSeries
	// livePods are the numbers of those that run at the end.
	livePods []int
}

type podSeries struct {
	pod                         int
	metric, container, resource string
	chunks                      []chunks.Meta
	appender                    chunkenc.Appender
	total                       float64
}

func (s *podSeries) add(at time.Time, value float64) {
	if len(s.chunks) == 0 || s.chunks[len(s.chunks)-1].Chunk.NumSamples() == samplesPerChunk {
		chunk := chunkenc.NewXORChunk()
		s.appender, _ = chunk.Appender() // An empty chunk has nothing to fail on.
		s.chunks = append(s.chunks, chunks.Meta{Chunk: chunk, MinTime: at.UnixMilli()})
	}
	s.appender.Append(0, at.UnixMilli(), value)
	s.chunks[len(s.chunks)-1].MaxTime = at.UnixMilli()
}

// newHistory gives every second kind an HPA, and every fourth a sidecar. Its scrapes are a minute apart, as by Prometheus's
// default. size multiplies the load and the replicas.
func newHistory(kind, size int, end time.Time) *history {
	const seriesPerContainer = 4
	h, rng := &history{autoscaled: kind%2 == 0, containers: []string{"app", "proxy"}[:1+min(kind%4/3, 1)]}, rand.New(rand.NewPCG(*seed, uint64(kind)))
	peak, pods := float64(size)*(0.2+1.6*rng.Float64()), 0
	minutes := int(length.Minutes())
	for minute := range minutes {
		load := peak * (0.6 + 0.4*math.Sin(2*math.Pi*float64(minute)/(24*60)+float64(kind))) * math.Exp(0.1*rng.NormFloat64())
		replicas := 3 * size
		if h.autoscaled {
			replicas = min(max(int(math.Ceil(load/0.35)), size*minPods), size*maxPods)
			if minute%15 != 0 {
				replicas = max(replicas, len(h.livePods))
			}
		}
		if minute%(2*24*60) == 60*kind {
			h.livePods = nil
		}
		for h.livePods = h.livePods[:min(len(h.livePods), replicas)]; len(h.livePods) < replicas; pods++ {
			h.livePods = append(h.livePods, pods)
			for _, container := range h.containers {
				h.series = append(h.series,
					podSeries{pod: pods, container: container, metric: "container_cpu_usage_seconds_total"},
					podSeries{pod: pods, container: container, metric: "container_memory_working_set_bytes"},
					podSeries{pod: pods, container: container, metric: "kube_pod_container_resource_requests", resource: "cpu"},
					podSeries{pod: pods, container: container, metric: "kube_pod_container_resource_requests", resource: "memory"})
			}
		}
		at := end.Add(time.Duration(minute+1-minutes) * time.Minute)
		for _, pod := range h.livePods {
			for c := range h.containers {
				s := h.series[(pod*len(h.containers)+c)*seriesPerContainer:]
				s[0].total += 60 * load / float64(replicas) / float64(1+9*c) * (1 + 0.03*rng.NormFloat64())
				s[0].add(at, s[0].total)
				s[1].add(at, 4096*math.Round(float64(50_000+1_000*kind)*(1+0.02*rng.Float64())))
				s[2].add(at, 0.5)
				s[3].add(at, 1<<30)
			}
		}
	}
	return h
}

func newHistories(end time.Time) []*history {
	histories := make([]*history, kinds)
	for kind := range histories {
		histories[kind] = newHistory(kind, 1, end)
	}
	return histories
}

// recorded is a workload with its history.
type recorded struct {
	series.Workload
	*history
}

// startPrometheus serves the workloads' history.
func startPrometheus(b *testing.B, all []recorded, end time.Time) *cluster.Prometheus {
	b.Helper()
	data := b.TempDir()
	b.Logf("%d series", writeBlock(b, data, all, end))
	return cluster.StartPrometheus(b, cluster.PrometheusOptions{Data: data})
}

// writeBlock writes the workloads' series as one block of Prometheus's storage. promtool would take minutes to read them as text.
func writeBlock(b *testing.B, data string, all []recorded, end time.Time) (seriesCount int) {
	b.Helper()
	const id = "01J00000000000000000000000"
	type entry struct {
		labels labels.Labels
		chunks []chunks.Meta
	}
	var entries []entry
	symbols, dir := map[string]bool{}, filepath.Join(data, id)
	for _, w := range all {
		for _, s := range w.series {
			set := labels.FromStrings("__name__", s.metric, "namespace", w.Namespace, "pod", w.PodName(s.pod), "container", s.container, "resource", s.resource).WithoutEmpty()
			set.Range(func(l labels.Label) { symbols[l.Name], symbols[l.Value] = true, true })
			entries = append(entries, entry{set, s.chunks})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return labels.Compare(a.labels, b.labels) })
	chunkWriter, err := chunks.NewWriter(filepath.Join(dir, "chunks"))
	must(b, err)
	indexWriter, err := index.NewWriter(b.Context(), filepath.Join(dir, "index"))
	must(b, err)
	for _, symbol := range slices.Sorted(maps.Keys(symbols)) {
		must(b, indexWriter.AddSymbol(symbol))
	}
	for i, e := range entries {
		must(b, chunkWriter.WriteChunks(e.chunks...))
		must(b, indexWriter.AddSeries(storage.SeriesRef(i), e.labels, e.chunks...))
	}
	meta := fmt.Appendf(nil, `{"ulid": %q, "minTime": %d, "maxTime": %d, "version": 1, "compaction": {"level": 1}}`, id, end.Add(-*length).UnixMilli(), end.UnixMilli()+1)
	must(b, errors.Join(chunkWriter.Close(), indexWriter.Close(), os.WriteFile(filepath.Join(dir, "meta.json"), meta, 0o600)))
	return len(entries)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
