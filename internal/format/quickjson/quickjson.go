// Package quickjson decodes as encoding/json does, with the faster decoder that Go 1.27 has in its place.
package quickjson

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// options leave out the pass over the text that only serves to report errors as encoding/json does.
var options = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// Unmarshal returns the errors of encoding/json. After one, the value may be partly filled.
func Unmarshal(text []byte, into any) error {
	if Decodes(text, into) {
		return nil
	}
	return json.Unmarshal(text, into)
}

// Decodes is Unmarshal for a caller that needs no error. It gives up at the first fault.
func Decodes(text []byte, into any) bool { return jsonv2.Unmarshal(text, into, options) == nil }
