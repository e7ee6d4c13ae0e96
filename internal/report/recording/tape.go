package recording

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

const (
	// segmentLength balances the cost of the saved state that starts each segment against what is lost when one is overwritten.
	segmentLength = 30 * time.Minute
	// maxSegmentBytes, in compressed bytes, lets a segment fit in one API object.
	maxSegmentBytes = 400 << 10
	// maxSegments is a day, and bounds a Tape's memory.
	maxSegments = 48
)

// Tape is one policy's part of a Ring. It is not safe for concurrent use.
type Tape struct {
	ring     *Ring
	segments []storedSegment
	numbered int64
	// spec and state are those of the last frame. They are nil where the next cannot follow on from it.
	spec    *v1alpha1.ScalingPolicySpec
	state   *optimizer.State
	context []byte
	failure error
	// restored is the checkpoint of the state that the next Decision is made with, if that is known.
	restored string
}

// Span is one segment's entry in the list of them.
type Span struct {
	Number int64     `json:"number"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	// Continues says that replaying the segment numbered one less leads to this one's policy and state.
	Continues bool `json:"continues,omitempty"`
}

type storedSegment struct {
	Span
	first, size int64
	last        extent
}

// Segment is a stretch of time that can be replayed by itself.
type Segment struct {
	Span
	// Spec is kept as it was written, since the reader may be of another release.
	Spec  json.RawMessage `json:"spec"`
	State string          `json:"state"`
	// Observations and Decisions are the input and output of `trimtab replay`.
	Observations string `json:"observations"`
	Decisions    string `json:"decisions"`
}

// NewTape records nothing if ring is nil.
func NewTape(ring *Ring) *Tape { return &Tape{ring: ring} }

// Restored says that the next Decision's state has just been restored from this checkpoint, so that it need not be saved anew.
func (t *Tape) Restored(checkpoint string) { t.restored = checkpoint }

// Decider is optimizer.Decide.
type Decider func(*v1alpha1.ScalingPolicySpec, *optimizer.State, *optimizer.Observation) optimizer.Decision

// Decide calls decide, and records what went in and came out. A spec is known by its address, and
// must not change; nor may a state, other than here. A failure to record does not affect the Decision.
func (t *Tape) Decide(decide Decider, spec *v1alpha1.ScalingPolicySpec, state *optimizer.State, obs *optimizer.Observation) optimizer.Decision {
	restored := t.restored
	t.restored = ""
	if t.ring == nil {
		return decide(spec, state, obs)
	}
	content, _ := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(content)
	content.Reset()
	lines := newLineEncoder(content)
	err := errors.Join(t.rotateIfDue(spec, state, restored, obs.Time), lines.Encode(obs))
	decision := decide(spec, state, obs)
	err = errors.Join(err, lines.encodeDecision(decision))
	if err == nil {
		err = t.add(&t.segments[len(t.segments)-1], content.Bytes())
	}
	t.failure = err
	if err != nil {
		t.spec, t.state = nil, nil
	} else {
		t.segments[len(t.segments)-1].To = obs.Time
	}
	return decision
}

// rotateIfDue starts a segment, with the policy and the state as they are before the next Decision.
func (t *Tape) rotateIfDue(spec *v1alpha1.ScalingPolicySpec, state *optimizer.State, saved string, now time.Time) error {
	continues := spec == t.spec && state == t.state
	if continues {
		if open := &t.segments[len(t.segments)-1]; now.Sub(open.From).Abs() < segmentLength && open.size < maxSegmentBytes && t.ring.holds(open.first) {
			return nil
		}
	}
	// A disk that is full would otherwise cost a saved state for every Decision.
	if t.failure != nil {
		if _, err := t.ring.write(make([]byte, linkSize)); err != nil {
			return err
		}
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	next := storedSegment{Span: Span{Number: t.numbered + 1, From: now, Continues: continues}}
	t.context = nil
	if saved == "" {
		saved = state.Save()
	}
	if err := t.add(&next, append(append(text, '\n'), saved...)); err != nil {
		return err
	}
	next.first, t.context = next.last.offset, nil
	t.segments = slices.DeleteFunc(t.segments, func(s storedSegment) bool { return !t.usable(s) || s.Number <= next.Number-maxSegments })
	// Unlike append, this leaves no spare room, which adds up over thousands of Tapes.
	t.segments = slices.Concat(t.segments, []storedSegment{next})
	t.spec, t.state, t.numbered = spec, state, next.Number
	return nil
}

func (t *Tape) add(to *storedSegment, content []byte) error {
	at, err := t.ring.write(encodeFrame(to.last, t.context, content))
	if err != nil {
		return err
	}
	next := contextOf(content)
	// Appending to too little room would leave much to spare.
	if cap(t.context) < len(next) {
		t.context = nil
	}
	to.last, to.size, t.context = at, to.size+at.length, append(t.context[:0], next...)
	return nil
}

func (t *Tape) usable(s storedSegment) bool { return !s.To.IsZero() && t.ring.holds(s.first) }

// Spans lists the segments that can be read, oldest first. With none, the error says why.
func (t *Tape) Spans() (spans []Span, err error) {
	for _, s := range t.segments {
		if t.usable(s) {
			spans = append(spans, s.Span)
		}
	}
	switch {
	case len(spans) > 0:
		return spans, nil
	case t.ring == nil:
		return nil, errors.New("the controller runs with --recording-size=0")
	case t.failure != nil:
		return nil, fmt.Errorf("the controller cannot record: %w", t.failure)
	}
	return nil, errors.New("nothing is recorded at present; if that lasts, raise the controller's --recording-size")
}

// Segment reads one segment back.
func (t *Tape) Segment(number int64) (*Segment, error) {
	i := slices.IndexFunc(t.segments, func(s storedSegment) bool { return s.Number == number })
	if i < 0 {
		return nil, ErrOverwritten
	}
	var frames [][]byte
	for at := t.segments[i].last; at.length > 0; at = previousOf(frames[len(frames)-1]) {
		frame, err := t.ring.read(at)
		if err != nil {
			return nil, err
		}
		frames = append(frames, frame)
	}
	slices.Reverse(frames)

	segment := &Segment{Span: t.segments[i].Span}
	var observations, decisions bytes.Buffer
	var context []byte
	for n, frame := range frames {
		content, err := decodeFrame(context, frame)
		if err != nil {
			return nil, fmt.Errorf("the recording is damaged: %w", err)
		}
		split := bytes.IndexByte(content, '\n') + 1
		if n == 0 {
			segment.Spec, segment.State = content[:split], string(content[split:])
			continue
		}
		observations.Write(content[:split])
		decisions.Write(content[split:])
		context = contextOf(content)
	}
	segment.Observations, segment.Decisions = observations.String(), decisions.String()
	return segment, nil
}

const (
	// A frame starts with the extent of the one before it, so a Tape remembers only its last.
	linkSize = 16
	// maxContextBytes is how much of a frame is kept in memory to compress the next against. An
	// Observation larger than that has enough pods to repeat itself.
	maxContextBytes = 16 << 10
)

// compressors are shared, because each takes a megabyte. The standard library's cannot change dictionary.
var compressors = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, 5) // It fails only for a level that does not exist.
	return writer
}}

var buffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

func contextOf(content []byte) []byte { return content[max(0, len(content)-maxContextBytes):] }

// encodeFrame compresses content against the context of the frame before, which it mostly repeats.
func encodeFrame(previous extent, context, content []byte) []byte {
	writer, _ := compressors.Get().(*flate.Writer)
	defer compressors.Put(writer)
	var out bytes.Buffer
	// Writes to a buffer do not fail.
	writer.ResetDict(&out, context)
	_ = binary.Write(&out, binary.LittleEndian, [...]int64{previous.offset, previous.length})
	_, _ = writer.Write(content)
	_ = writer.Close()
	return out.Bytes()
}

// previousOf has no length for a segment's first frame.
func previousOf(frame []byte) extent {
	return extent{int64(binary.LittleEndian.Uint64(frame)), int64(binary.LittleEndian.Uint64(frame[linkSize/2:]))}
}

func decodeFrame(context, frame []byte) ([]byte, error) {
	return io.ReadAll(flate.NewReaderDict(bytes.NewReader(frame[linkSize:]), context))
}
