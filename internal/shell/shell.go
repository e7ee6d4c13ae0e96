// Package shell writes commands for a person to paste.
package shell

import (
	"regexp"
	"strings"

	"github.com/trimtab-autoscaler/trimtab/internal/terminal"
)

// plain leaves out a leading "=", which zsh expands to a program's path.
var plain = regexp.MustCompile(`^[-\w@%+:,./][-\w@%+=:,./]*$`)

// Quote returns text as one word on one line. Control characters become spaces.
func Quote(text string) string {
	if plain.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(terminal.Printable(text), "'", `'\''`) + "'"
}

// Join returns a command line in which each word stays one, whatever it holds.
func Join(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
