// Package textfile reads text as editors, shells and spreadsheets save it.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadFile is Read for a named file. Its errors name the file.
func ReadFile(path string, maxBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	text, err := Read(file, maxBytes)
	if err != nil && !errors.As(err, new(*os.PathError)) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, err
}

// Read decodes all of r, and refuses it as soon as it passes maxBytes.
func Read(r io.Reader, maxBytes int64) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > maxBytes {
		return nil, fmt.Errorf("larger than the limit of %d KiB; check that this is the right file", maxBytes>>10)
	}
	return Decode(raw)
}

// cleanLines makes every line end LF; CR CR LF comes from converting line ends twice. It also removes
// the byte-order marks that files joined with cat have at the start of each part.
var cleanLines = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "")

// Decode returns raw as UTF-8 with LF line ends. Like kubectl, it takes UTF-8, or UTF-16 with a
// byte-order mark, and replaces a byte that is neither with U+FFFD. Line numbers are kept.
func Decode(raw []byte) ([]byte, error) {
	if utf8.Valid(raw) && bytes.IndexByte(raw, 0) < 0 && bytes.IndexByte(raw, '\r') < 0 && !bytes.Contains(raw, []byte("\ufeff")) {
		return append([]byte{}, raw...), nil
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), unicode.UTF8.NewDecoder()), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not a text file; save it as UTF-8 text")
	}
	return []byte(cleanLines.Replace(string(text))), nil
}
