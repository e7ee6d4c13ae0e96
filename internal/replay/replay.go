// Package replay runs the optimizer on a stream of Observations, one JSON object a line.
package replay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/optimizer"
)

// maxLineBytes holds an Observation of some 40,000 pods.
const maxLineBytes = 16 << 20

// Run answers each line of in with one write to out before it reads the next, advancing state. It
// stops at the first bad line, since every later Decision would rest on a gap.
func Run(policy *v1alpha1.ScalingPolicySpec, state *optimizer.State, in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)

	var parser parser
	number := 1
	for ; lines.Scan(); number++ {
		// Files joined with cat keep a byte-order mark at the start of each part.
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		observation, err := parser.parse(line)
		if err != nil {
			return fmt.Errorf("input line %d: %w", number, err)
		}
		decision := optimizer.Decide(policy, state, observation)
		if decision.Containers == nil {
			decision.Containers = []optimizer.Container{}
		}
		if err := encoder.Encode(&decision); err != nil {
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
