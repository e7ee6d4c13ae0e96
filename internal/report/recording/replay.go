package recording

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/format/jsontoken"
	"github.com/trimtab-autoscaler/trimtab/internal/format/quickjson"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// maxLineBytes holds an Observation of some 40,000 pods.
const maxLineBytes = 16 << 20

// Replay answers each line of in with one write to out before it reads the next, advancing state. It
// stops at the first bad line, since every later Decision would rest on a gap. It warns
// once of container names that do not match, which would otherwise pass for missing data.
func Replay(policy *v1alpha1.ScalingPolicySpec, state *optimizer.State, in io.Reader, out io.Writer, warn func(string)) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	encoder := newLineEncoder(out)

	number, warned := 1, false
	for ; lines.Scan(); number++ {
		// Files joined with cat keep a byte-order mark at the start of each part.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		observation, err := parseObservation(line)
		if err != nil {
			return fmt.Errorf("input line %d: %w", number, err)
		}
		if mismatch := mismatchedName(policy, observation); mismatch != "" && !warned {
			warn(fmt.Sprintf("input line %d: %s; check the spelling", number, mismatch))
			warned = true
		}
		if err := encoder.encodeDecision(optimizer.Decide(policy, state, observation)); err != nil {
			return fmt.Errorf("answer input line %d: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("input line %d: longer than the limit of %d MiB; write one Observation a line", number, maxLineBytes>>20)
	case err != nil:
		return fmt.Errorf("read input line %d: %w", number, err)
	}
	return nil
}

// lineEncoder serves both recordings and replays, whose Decisions must match byte for byte.
type lineEncoder struct{ *json.Encoder }

func newLineEncoder(out io.Writer) lineEncoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return lineEncoder{encoder}
}

// encodeDecision writes no containers as [] rather than null.
func (e lineEncoder) encodeDecision(decision optimizer.Decision) error {
	if decision.Containers == nil {
		decision.Containers = []optimizer.Container{}
	}
	return e.Encode(&decision)
}

func mismatchedName(policy *v1alpha1.ScalingPolicySpec, o *optimizer.Observation) string {
	for _, entry := range policy.Containers {
		if entry.Name != v1alpha1.AllContainers && !slices.ContainsFunc(o.Containers, func(c optimizer.Container) bool { return c.Name == entry.Name }) {
			return fmt.Sprintf("the policy bounds container %q, which the workload does not have", entry.Name)
		}
	}
	for _, c := range o.Containers {
		hasIt := func(pod optimizer.Pod) bool {
			return len(pod.Containers) == 0 || slices.ContainsFunc(pod.Containers, func(running optimizer.PodContainer) bool { return running.Name == c.Name })
		}
		if len(o.Pods) > 0 && !o.RollingOut && !slices.ContainsFunc(o.Pods, hasIt) {
			return fmt.Sprintf("no pod has the workload's container %.63q, so its usage is unknown", c.Name)
		}
	}
	return ""
}

const (
	timeAdvice = "write times in RFC 3339 with a zone, such as \"2026-01-05T09:00:00Z\""
	lineAdvice = "write each Observation as one JSON object on one line, as `jq -c` does"
)

func parseObservation(line []byte) (*optimizer.Observation, error) {
	if line[0] != '{' {
		return nil, fmt.Errorf("starts with %q; %s", line[:min(len(line), 20)], lineAdvice)
	}
	// Absent replicas must not pass for zero, which means that someone switched the workload off.
	blank := optimizer.Observation{Replicas: -1}
	observation := new(blank)
	// Most lines decode as they are, and the others fail within their first container. Only a negative zero would decode differently.
	if bytes.Contains(line, []byte("-0.")) || !quickjson.Decodes(line, observation) {
		*observation = blank
		if err := quickjson.Unmarshal(normalizeJSON(line), observation); err != nil {
			return nil, explainDecodeError(err)
		}
	}
	return observation, checkObservation(observation)
}

func explainDecodeError(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: got %s; write %s", mismatch.Field, mismatch.Value, expected(mismatch.Type))
	}
	if bad, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%.60q is not a time; %s", bad.Value, timeAdvice)
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not valid JSON: %w; %s", err, lineAdvice)
	}
	// Only times decode themselves, and a time that is not a string gives an untyped error.
	return fmt.Errorf("a time is not a string; %s", timeAdvice)
}

func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Int64:
		return "a whole number of bytes, such as 536870912"
	case reflect.Int32:
		return "a whole number without quotes, under 2147483648"
	case reflect.Float64:
		return "a number without quotes or unit, with CPU in cores, such as 0.5"
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list in [ ]"
	default:
		return "an object in { }"
	}
}

// checkObservation refuses what no cluster could have shown. Odd signals are the optimizer's to judge.
func checkObservation(o *optimizer.Observation) error {
	if o.Time.IsZero() {
		return fmt.Errorf("time is missing; %s", timeAdvice)
	}
	if o.Replicas < 0 {
		return errors.New("replicas is missing or negative; write the workload's current desired replicas")
	}
	const maxContainers = 1000
	if len(o.Containers) > maxContainers {
		return fmt.Errorf("containers has more than the limit of %d entries; list one pod's containers", maxContainers)
	}
	for i, c := range o.Containers {
		if c.Name == "" || slices.ContainsFunc(o.Containers[:i], func(other optimizer.Container) bool { return other.Name == c.Name }) {
			return fmt.Errorf("containers[%d] needs a name of its own", i)
		}
		if negative(c.Request) || negative(c.Limit) {
			return fmt.Errorf("containers[%d] has a negative request or limit; leave out what is not set", i)
		}
	}
	for i, pod := range o.Pods {
		for j, c := range pod.Containers {
			if negative(c.Request) || negative(c.Limit) {
				return fmt.Errorf("pods[%d].containers[%d] has a negative request or limit; leave out what is not set", i, j)
			}
		}
	}
	return nil
}

func negative(r optimizer.Resources) bool { return r.CPU < 0 || r.Memory < 0 }

var timeKeys = []string{`"time"`, `"created"`, `"readySince"`, `"lastOOMKill"`, `"lastRestart"`}

// normalizeJSON returns line as Go's decoder wants it. Other languages write NaN and Infinity,
// which become null, whole numbers as 5.36e8 or 536870912.0, and a space for the T in a time.
func normalizeJSON(line []byte) []byte {
	const space = len(`"2026-01-05`)
	var key []byte
	return jsontoken.Rewrite(line, func(token []byte) (plain []byte) {
		switch token[0] {
		case '"':
			if space < len(token) && token[space] == ' ' && slices.Contains(timeKeys, string(key)) {
				plain = slices.Concat(token[:space], []byte("T"), token[space+1:])
			}
			key = token
		case ',':
			key = nil
		case ':', ' ', '{', '}':
		default:
			plain = plainNumber(token, key)
		}
		return plain
	})
}

// plainNumber returns nil for a word that needs no change.
func plainNumber(word, key []byte) []byte {
	if len(word) == 1 || strings.IndexByte("tf", word[0]) >= 0 || !bytes.ContainsAny(word, ".eENI") {
		return nil
	}
	value, err := strconv.ParseFloat(string(word), 64)
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return []byte("null")
	case err != nil || math.Abs(value) >= math.MaxInt64:
		return nil
	// In a megabyte or more, a fraction of a byte is noise. In less, it points to a wrong unit.
	case value == math.Trunc(value), value >= 1e6 && string(key) == `"memory"`:
		return strconv.AppendInt(nil, int64(math.Round(value)), 10)
	}
	return nil
}
