package recording

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const (
	container = `"name": "app", "request": {"cpu": 0.5, "memory": 536000000}`
	pod       = `{"name": "web \"1.0\" NaN", "readySince": "2026-01-05T08:00:30Z", "containers": [{` + container + `, "usage": {"cpu": 0.31, "memory": 201326592}}]}`
	line      = `{"time": "2026-01-05T09:00:00Z", "replicas": 1, "containers": [{` + container + `}], "pods": [` + pod + `], "inPlace": true}`
)

var policy = &v1alpha1.ScalingPolicySpec{Replicas: &v1alpha1.ReplicaBounds{Min: new(int32(3)), Max: 500}}

func ignore(string) {}

func run(input string) (string, error) {
	var out strings.Builder
	err := Replay(policy, &optimizer.State{}, strings.NewReader(input), &out, ignore)
	return out.String(), err
}

func edit(from, to string) string { return strings.ReplaceAll(line, from, to) }

func TestEachLineIsAnsweredBeforeTheNextIsRead(t *testing.T) {
	in, feed := io.Pipe()
	answers, out := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- Replay(policy, &optimizer.State{}, in, out, ignore) }()
	reader := bufio.NewReader(answers)
	for minute := range 3 {
		fmt.Fprintln(feed, edit("09:00:00", fmt.Sprintf("09:0%d:00", minute)))
		answer, err := reader.ReadBytes('\n')
		var decision optimizer.Decision
		if err != nil || json.Unmarshal(answer, &decision) != nil || decision.Time.Minute() != minute || decision.Replicas < 3 {
			t.Fatalf("minute %d: got %s, %v", minute, answer, err)
		}
	}
	feed.Close()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestStreamsAsPeopleSaveThemGiveTheSameDecisions(t *testing.T) {
	second := edit("09:00:00", "09:00:15")
	want, err := run(line + "\n" + second + "\n")
	if err != nil || strings.Count(want, "\n") != 2 {
		t.Fatalf("got %q, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n" + second + "\r\n")
	for name, input := range map[string]string{
		"no last line end": line + "\n" + second,
		"blank lines":      "\n \t\n" + line + "\n\n" + second + "\n\n",
		"marks and CRLF":   "\ufeff" + line + "\r\n\ufeff" + second + "\r\n",
		"UTF-16":           utf16,
	} {
		if got, err := run(input); err != nil || got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOtherLanguagesSpellingsReadAlike(t *testing.T) {
	want, err := parseObservation([]byte(line))
	if err != nil || want.Pods[0].Name != `web "1.0" NaN` {
		t.Fatalf("got %+v, %v", want, err)
	}
	with := func(fields string) string { return edit(`"inPlace"`, fields+`, "inPlace"`) }
	for _, input := range []string{
		edit("536000000", "5.36e8"), edit("536000000", "5.36E+08"), edit("536000000", "536000000.0"), edit("201326592", "201326591.7"),
		edit(`"replicas": 1`, `"replicas": 1.0`), edit("0.31", "3.1e-1"), strings.NewReplacer("05T", "05 ").Replace(line),
		with(`"requestRate": null, "queues": null, "price": null`),
		with(`"requestRate": NaN, "latencySeconds": Infinity`),
		with(`"requestRate": -Infinity, "latencySeconds": 1e999`),
		with(`"latencySeconds": 1e999`),
		with(`"comment": {"from": ["a later release", 1.0, NaN, false]}`),
	} {
		if got, err := parseObservation([]byte(input)); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: %v\n%s", input, err, cmp.Diff(want, got))
		}
	}
}

func TestANegativeZeroReadsAsZero(t *testing.T) {
	got, err := parseObservation([]byte(edit("0.31", "-0.0")))
	if err != nil || math.Signbit(*got.Pods[0].Containers[0].Usage.CPU) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestALineThatDecodesAsItIsIsNotRewritten(t *testing.T) {
	const numbers = 1000
	input := []byte(edit(`"inPlace"`, `"comment": [`+strings.Repeat("1.0, ", numbers)+`0], "inPlace"`))
	// Rewriting allocates for each number.
	if allocations := testing.AllocsPerRun(10, func() { _, _ = parseObservation(input) }); allocations > numbers/2 {
		t.Errorf("got %v allocations", allocations)
	}
}

func TestBadLinesAreRefusedWithNumberAndCause(t *testing.T) {
	for input, want := range map[string]string{
		line[:50]:                     "not valid JSON",
		"{":                           "one JSON object on one line",
		"[" + line + "]":              `starts with "[{`,
		"null":                        `starts with "null"`,
		line + line:                   "not valid JSON",
		edit(`"time"`, `"when"`):      "time is missing",
		edit("09:00:00Z", "09:00:00"): `"2026-01-05T09:00:00" is not a time; write times in RFC 3339 with a zone`,
		edit(`"2026-01-05T09:00:00Z"`, "17676036"): "a time is not a string",
		edit(`"replicas": 1,`, ""):                 "replicas is missing",
		edit(`"replicas": 1`, `"replicas": NaN`):   "replicas is missing",
		edit(`"replicas": 1`, `"replicas": 1.5`):   "replicas: got number 1.5; write a whole number",
		edit("0.5", `"500m"`):                      "containers.request.cpu: got string; write a number without quotes or unit",
		edit("201326592", "0.25"):                  "pods.containers.usage.memory: got number 0.25; write a whole number of bytes",
		edit("201326592", "1e30"):                  "write a whole number of bytes",
		edit("0.5", "-0.5"):                        "containers[0] has a negative request",
		edit(`"name": "app", `, ""):                "containers[0] needs a name",
		strings.Repeat(" ", maxLineBytes):          "longer than the limit of 16 MiB",
	} {
		out, err := run(line + "\n\n" + input + "\n" + line + "\n")
		if message := fmt.Sprint(err); !strings.HasPrefix(message, "input line 3: ") || !strings.Contains(message, want) {
			t.Errorf("got %v\nwant line 3 and %s", err, want)
		}
		if answers := strings.Count(out, "\n"); answers != 1 {
			t.Errorf("%s: %d answers, want only the one before the bad line", want, answers)
		}
	}
}

func TestContainerNamesThatDoNotMatchGiveOneWarning(t *testing.T) {
	bounded := &v1alpha1.ScalingPolicySpec{Containers: []v1alpha1.ContainerPolicy{{Name: "app"}, {Name: "*"}}}
	for input, want := range map[string][]string{
		line:                   nil,
		edit(`"app"`, `"web"`): {`input line 1: the policy bounds container "app", which the workload does not have; check the spelling`},
		edit(pod, strings.Replace(pod, "app", "APP", 1)): {`input line 1: no pod has the workload's container "app", so its usage is unknown; check the spelling`},
	} {
		var got []string
		err := Replay(bounded, &optimizer.State{}, strings.NewReader(input+"\n"+input), io.Discard, func(warning string) { got = append(got, warning) })
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func FuzzNormalizingKeepsWhatValidJSONMeans(f *testing.F) {
	f.Add([]byte(`{"a": 5.36e8, "b": {"c": [0.25, 1E3]}}`))
	f.Add([]byte(`["\\", 1.0, "\"2.0", -0.5e1, true, null]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		plain := normalizeJSON(text)
		var want, got any
		if json.Unmarshal(text, &want) != nil || slices.ContainsFunc(append(timeKeys, `"memory"`), func(key string) bool { return bytes.Contains(text, []byte(key)) }) {
			return
		}
		if err := json.Unmarshal(plain, &got); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s became %s (%v)", text, plain, err)
		}
	})
}

func BenchmarkReplay(b *testing.B) {
	for _, pods := range []int{10, 130, 1300} {
		b.Run(fmt.Sprintf("%d pods", pods), func(b *testing.B) {
			var all []string
			for i := range pods {
				all = append(all, strings.Replace(pod, "web", fmt.Sprint("web-", i), 1))
			}
			text := strings.NewReplacer(pod, strings.Join(all, ","), `"replicas": 1`, fmt.Sprint(`"replicas": `, pods)).Replace(line)
			var input bytes.Buffer
			start := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
			for i := range b.N {
				now := start.Add(time.Duration(i) * 15 * time.Second).Format(time.RFC3339)
				input.WriteString(strings.Replace(text, "2026-01-05T09:00:00Z", now, 1) + "\n")
			}
			b.ResetTimer()
			if err := Replay(policy, &optimizer.State{}, &input, io.Discard, ignore); err != nil {
				b.Fatal(err)
			}
		})
	}
}
