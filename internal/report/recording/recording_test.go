package recording

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/policyfile"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRing(t testing.TB, size int64) *Ring {
	t.Helper()
	ring := must(NewRing(size))
	t.Cleanup(func() { _ = ring.Close() })
	return ring
}

// save writes all that the tape holds, and returns the parts.
func save(t *testing.T, tape *Tape) []Part {
	folder := must(NewFolder(filepath.Join(t.TempDir(), "incident"), types.NamespacedName{Namespace: "shop", Name: "web"}))
	for _, span := range must(tape.Spans()) {
		if err := folder.Add(must(tape.Segment(span.Number))); err != nil {
			t.Fatal(err)
		}
	}
	return folder.Parts
}

// replayed runs a part's files as `trimtab replay` does, and returns the output and the state after it.
func replayed(t *testing.T, part Part) (string, *optimizer.State) {
	t.Helper()
	policy, _, err := policyfile.Read(filepath.Join(part.Path, PolicyFile), "")
	if err != nil {
		t.Fatal(err)
	}
	state := must(optimizer.Restore(must(policyfile.ReadCheckpoint(filepath.Join(part.Path, StateFile), policy.Name))))
	var out strings.Builder
	in := bytes.NewReader(must(os.ReadFile(filepath.Join(part.Path, ObservationsFile))))
	if err := Replay(&policy.Spec, state, in, &out, func(warning string) { t.Error(warning) }); err != nil {
		t.Fatal(err)
	}
	if recorded := string(must(os.ReadFile(filepath.Join(part.Path, DecisionsFile)))); out.String() != recorded {
		t.Errorf("the replay of %s differs from the Decisions that were made", part.Path)
	}
	return out.String(), state
}

func TestReplayReproducesTheHoursBeforeAnyoneAsked(t *testing.T) {
	for _, profile := range []simulator.Profile{simulator.Threaded(), simulator.Worker()} {
		load := simulator.Load{Start: monday, Step: time.Minute}
		for minute := range 8 * 60 {
			load.Rates = append(load.Rates, (3+math.Sin(float64(minute)/20)+2*float64(minute/420))/profile.Service.CPUPerRequest.Seconds())
		}
		c := profile.Case("incident", load)
		// The ring has wrapped by the end, so what is replayed starts from a state that has learned for hours.
		spec, state, tape := c.Policy(), &optimizer.State{}, NewTape(newRing(t, 300<<10))
		spec.TargetRef.Name = "web"
		loop := &simulator.Trimtab{Policy: spec, Watch: func(obs *optimizer.Observation, applied *optimizer.Decision) {
			if got := tape.Decide(optimizer.Decide, spec, state, obs); got.Message != applied.Message || !slices.Equal(got.Containers, applied.Containers) {
				t.Fatalf("recording changed the Decision %+v to %+v", applied, got)
			}
		}}
		must(must(simulator.NewWorld(c)).Run(t.Context(), simulator.Contender{Autoscaler: loop}, simulator.RunOptions{}))

		parts := save(t, tape)
		if len(parts) != 1 || parts[0].From.Sub(monday) < time.Hour || parts[0].To.Sub(parts[0].From) < 90*time.Minute {
			t.Fatalf("%s: got %+v, want one part that has lost its start and holds the surge", profile.Service.Name, parts)
		}
		decisions, after := replayed(t, parts[0])
		if after.Save() != state.Save() {
			t.Errorf("%s: the replay ends in another state", profile.Service.Name)
		}
		if !strings.Contains(decisions, "LatencyAtRisk") && !strings.Contains(decisions, "QueueBacklog") {
			t.Errorf("%s: no Decision met the surge", profile.Service.Name)
		}
	}
}

var monday = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

// service is a workload whose usage has as many digits as metrics-server gives.
type service struct {
	*Tape
	spec   *v1alpha1.ScalingPolicySpec
	state  *optimizer.State
	now    time.Time
	pods   int
	random *rand.Rand
}

func newService(ring *Ring, pods int) *service {
	spec := &v1alpha1.ScalingPolicySpec{TargetRef: v1alpha1.TargetRef{Name: "web"}, Replicas: &v1alpha1.ReplicaBounds{Max: 5000}}
	return &service{NewTape(ring), spec, &optimizer.State{}, monday, pods, rand.New(rand.NewPCG(1, 1))}
}

func (s *service) observe() *optimizer.Observation {
	s.now = s.now.Add(15*time.Second + time.Duration(s.random.IntN(1e7)))
	size := optimizer.Resources{CPU: 0.5, Memory: 512 << 20}
	obs := &optimizer.Observation{Time: s.now, Replicas: int32(s.pods), Containers: []optimizer.Container{{Name: "app", Request: size}}, InPlace: true}
	for i := range s.pods {
		usage := optimizer.Usage{CPU: new(float64(2e8+s.random.IntN(1e8)) / 1e9), Memory: new(int64(50000+s.random.IntN(5000)) << 12)}
		obs.Pods = append(obs.Pods, optimizer.Pod{
			Name: fmt.Sprintf("web-7d9f8b6c54-%05x", i*7919), Created: monday, ReadySince: monday, Sampled: s.now.Truncate(time.Second),
			Containers: []optimizer.PodContainer{{Name: "app", Request: size, Usage: usage}},
		})
	}
	return obs
}

func (s *service) run(decisions int) {
	for range decisions {
		s.Decide(optimizer.Decide, s.spec, s.state, s.observe())
	}
}

func TestEachBreakInTheRecordStartsAPart(t *testing.T) {
	s := newService(newRing(t, 1<<20), 3)
	s.run(150)
	s.spec = s.spec.DeepCopy()
	s.spec.Replicas.Max = 2
	s.run(10)
	s.state = &optimizer.State{}
	s.run(20)
	unwritable := s.observe()
	unwritable.RequestRate = new(math.NaN())
	if decision := s.Decide(optimizer.Decide, s.spec, s.state, unwritable); decision.Replicas == 0 {
		t.Error("a failure to record spoiled the Decision")
	}
	s.run(5)

	var lengths []int
	for _, part := range save(t, s.Tape) {
		decisions, _ := replayed(t, part)
		lengths = append(lengths, strings.Count(decisions, "\n"))
	}
	if want := []int{150, 10, 20, 5}; !slices.Equal(lengths, want) {
		t.Errorf("the parts have %v Decisions, want %v", lengths, want)
	}
}

func TestARestoredCheckpointStartsOnlyTheSegmentOfTheNextDecision(t *testing.T) {
	before := newService(nil, 3)
	before.run(100)
	checkpoint := before.state.Save()

	s := newService(newRing(t, 4<<20), 3)
	s.now, s.state = before.now, must(optimizer.Restore(checkpoint))
	s.Restored(checkpoint)
	s.run(100)
	s.spec = s.spec.DeepCopy()
	atEdit := s.state.Save()
	s.run(10)

	var starts []string
	for _, part := range save(t, s.Tape) {
		replayed(t, part)
		starts = append(starts, must(policyfile.ReadCheckpoint(filepath.Join(part.Path, StateFile), "web")))
	}
	if !slices.Equal(starts, []string{checkpoint, atEdit}) {
		t.Error("the parts do not start from the checkpoint, and from the state at the edit")
	}
}

func TestPoliciesShareARingAndLoseTheOldestFirst(t *testing.T) {
	// With no folder for a file, the ring is in memory.
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	ring, err := NewRing(64 << 10)
	if err == nil {
		t.Fatal("a file was made in a folder that does not exist")
	}
	idle, busy := newService(ring, 2), newService(ring, 2)
	idle.run(5)
	busy.run(600)
	if _, err := idle.Segment(1); !errors.Is(err, ErrOverwritten) {
		t.Errorf("an overwritten segment gives %v", err)
	}
	if spans, err := idle.Spans(); err == nil {
		t.Errorf("overwritten segments are listed: %v", spans)
	}
	idle.run(1)
	for _, s := range []*service{idle, busy} {
		parts := save(t, s.Tape)
		if _, after := replayed(t, parts[len(parts)-1]); after.Save() != s.state.Save() {
			t.Error("the replay ends in another state")
		}
	}
}

func TestALargeWorkloadIsCutIntoSegmentsThatFitAnAnswer(t *testing.T) {
	s := newService(newRing(t, 8<<20), 1500)
	s.run(30)
	for _, segment := range s.segments {
		if segment.size > 500<<10 {
			t.Errorf("segment %d takes %d bytes", segment.Number, segment.size)
		}
	}
	if parts := save(t, s.Tape); len(s.segments) < 2 || len(parts) != 1 || len(s.context) > maxContextBytes {
		t.Errorf("got %d segments in %d parts, and %d bytes in memory", len(s.segments), len(parts), len(s.context))
	} else {
		replayed(t, parts[0])
	}
}

func TestAFolderWithFilesIsNotWrittenTo(t *testing.T) {
	file := filepath.Join(t.TempDir(), "notes.txt")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, filepath.Dir(file)} {
		if _, err := NewFolder(path, types.NamespacedName{}); err == nil || !strings.Contains(err.Error(), "new or empty folder") {
			t.Errorf("%s gives %v", path, err)
		}
	}
}

// BenchmarkRecord times the recording alone, of ten pods whose state has learned for a week.
func BenchmarkRecord(b *testing.B) {
	s := newService(newRing(b, 1<<30), 10)
	for range 7 * 24 * 12 {
		s.now = s.now.Add(285 * time.Second)
		optimizer.Decide(s.spec, s.state, s.observe())
	}
	start := s.now
	for b.Loop() {
		b.StopTimer()
		obs := s.observe()
		decision := optimizer.Decide(s.spec, s.state, obs)
		b.StartTimer()
		s.Decide(func(*v1alpha1.ScalingPolicySpec, *optimizer.State, *optimizer.Observation) optimizer.Decision {
			return decision
		}, s.spec, s.state, obs)
	}
	b.ReportMetric(float64(s.ring.head)/1024/s.now.Sub(start).Hours(), "file-KiB/hour")
}

func TestSignsOfHarmSurviveARecording(t *testing.T) {
	at, size := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC), optimizer.Resources{CPU: 0.5, Memory: 1 << 28}
	obs := optimizer.Observation{
		Time: at, Replicas: 1, ErrorRatio: new(0.0), Containers: []optimizer.Container{{Name: "app", Request: size}},
		Pods:  []optimizer.Pod{{Name: "a", WasReady: true, Containers: []optimizer.PodContainer{{Name: "app", LastRestart: at, Throttled: new(0.0)}}}},
		Rules: optimizer.Rules{RolloutInterrupts: true, Containers: []optimizer.ContainerRules{{Name: "app", DeclaredRequest: size, DeclaredLimit: size}}},
	}
	tape := NewTape(newRing(t, 1<<20))
	tape.Decide(optimizer.Decide, &v1alpha1.ScalingPolicySpec{TargetRef: v1alpha1.TargetRef{Name: "web"}}, &optimizer.State{}, &obs)
	part := save(t, tape)[0]
	replayed(t, part)

	var got optimizer.Observation
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(part.Path, ObservationsFile))), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(obs, got); diff != "" {
		t.Error(diff)
	}
}
