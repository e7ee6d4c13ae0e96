package optimizer_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

var rewriteFixture = flag.Bool("rewrite-checkpoint", false, "rewrite the stored checkpoint, which is right only before its format is released")

const fixture, formatOne = "testdata/checkpoint-v1.txt", "trimtab.v1."

// seasoned has run through days of noisy daily load, with a peak of memory each night.
func seasoned(t *testing.T, days time.Duration, sidecars ...string) *world {
	w := newWorld(t, setup{inPlace: true, slo: true, rate: true, step: 5 * minute})
	w.app.load, w.app.sidecarCost = daily(100, 900), 0.001
	w.app.memory = func(*pod) int64 {
		if w.now%day/hour == 2 {
			return gi
		}
		return 400 * mi
	}
	sizes := []optimizer.Container{guaranteed(1, 2*gi)}
	for _, name := range sidecars {
		sizes = append(sizes, optimizer.Container{Name: name, Request: optimizer.Resources{CPU: 0.1, Memory: 64 * mi}})
	}
	w.deploy(4, sizes...)
	w.run(days)
	return w
}

func pack(content []byte) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(content)
	_ = writer.Close()
	return formatOne + base64.StdEncoding.EncodeToString(packed.Bytes())
}

func unpack(t testing.TB, checkpoint string) []byte {
	t.Helper()
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(strings.TrimPrefix(checkpoint, formatOne))))
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func storedCheckpoint(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(fixture)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestCheckpointStaysSmall(t *testing.T) {
	t.Parallel()
	if size := len(seasoned(t, 14*day, "proxy", "logs", "agent").state.Save()); size >= 64<<10 {
		t.Errorf("two weeks of four containers take %d bytes", size)
	}
}

func TestFirstFormatStillOpensWithWhatItLearned(t *testing.T) {
	const age = 8*day + 12*hour
	if *rewriteFixture {
		if err := os.WriteFile(fixture, []byte(seasoned(t, age, "proxy").state.Save()+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	stored := storedCheckpoint(t)
	state, err := optimizer.Restore(stored)
	if err != nil {
		t.Fatal(err)
	}
	// These were timers and counters of the search. All that describes the workload must still be there.
	retired := []string{".track.birthReviewed", ".track.searched", ".report.goalSet", ".room.asked", ".breach"}
	for _, path := range lostFields(unpack(t, stored), unpack(t, state.Save()), "") {
		if !slices.Contains(retired, path) {
			t.Errorf("the stored field %s is no longer read; renaming one needs a new format version", path)
		}
	}

	w := seasoned(t, 0, "proxy")
	w.state, w.now = state, age
	end := w.run(13 * hour).last()
	w.expect("memory sized for the nightly peak, which only the checkpoint has seen", end.memory() > gi && end.memory() < 2*gi)
}

// lostFields lists what is set in the JSON before and absent in after.
func lostFields(before, after json.RawMessage, path string) (lost []string) {
	var oldItems, newItems []json.RawMessage
	if json.Unmarshal(before, &oldItems) == nil && json.Unmarshal(after, &newItems) == nil && len(oldItems) > 0 {
		if len(newItems) != len(oldItems) {
			return []string{path}
		}
		return lostFields(oldItems[0], newItems[0], path+"[0]")
	}
	var oldFields, newFields map[string]json.RawMessage
	if json.Unmarshal(before, &oldFields) != nil || json.Unmarshal(after, &newFields) != nil {
		return nil
	}
	for name, value := range oldFields {
		if kept, found := newFields[name]; found {
			lost = append(lost, lostFields(value, kept, path+"."+name)...)
		} else {
			lost = append(lost, path+"."+name)
		}
	}
	return lost
}

func TestRestoreTellsDamageFromANewerFormat(t *testing.T) {
	good := strings.TrimSpace(storedCheckpoint(t))
	middle := len(good) / 2
	for name, checkpoint := range map[string]string{
		"empty":      "",
		"other text": "apiVersion: v1",
		"cut short":  good[:len(good)-8],
		"altered":    good[:middle] + strings.ToLower(good[middle:middle+20]) + good[middle+20:],
		"not JSON":   pack([]byte("{")),
		"enormous":   pack(append(bytes.Repeat([]byte(" "), 8<<20), "{}"...)),
	} {
		if state, err := optimizer.Restore(checkpoint); state == nil || err == nil || errors.Is(err, optimizer.ErrNewerCheckpoint) {
			t.Errorf("%s: got %v, want a usable state and an error for damage", name, err)
		}
	}
	if state, err := optimizer.Restore(strings.Replace(good, ".v1.", ".v999.", 1)); state == nil || !errors.Is(err, optimizer.ErrNewerCheckpoint) {
		t.Errorf("a newer format: got %v", err)
	}
	if _, err := optimizer.Restore(good + "\r\n"); err != nil {
		t.Errorf("a checkpoint saved with a line ending: %v", err)
	}
}

// FuzzRestore takes its input both as a checkpoint and as the content of one with a valid checksum.
func FuzzRestore(f *testing.F) {
	stored := storedCheckpoint(f)
	for _, seed := range []string{
		stored, string(unpack(f, stored)), "", formatOne, "trimtab.v-1.", "null", "{}",
		`{"clock":-1,"main":"gone","containers":[{"name":"app"},{"name":"app"}],"experiment":{"failed":true},"stall":{"blocked":true}}`,
		`{"clock":9,"load":{"unit":"requests/s","forecast":{"patterns":{"daily":{"slots":[1]}},"soon":{"centre":{"gram":[1],"weights":[1]}}}}}`,
		`{"clock":9,"report":{"ignored":true,"goal":{"replicas":1},"nextBest":{}},"queue":{"recent":[{}]}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		for _, checkpoint := range []string{input, pack([]byte(input))} {
			w := seasoned(t, 0)
			w.state, _ = optimizer.Restore(checkpoint)
			w.never(w.run(4*w.step), "replicas are out of bounds", func(f frame) bool { return f.Replicas < 1 || f.Replicas > 100 })
		}
	})
}
