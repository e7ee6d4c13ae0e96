package migrate

import (
	"regexp"
	"strings"
)

var shellWord = regexp.MustCompile(`^[A-Za-z0-9_./=:,-]+$`)

// Kubectl returns a command line in which each argument stays one word, whatever it holds.
func Kubectl(namespace string, args ...string) string {
	if namespace != "" {
		args = append([]string{"-n", namespace}, args...)
	}
	words := []string{"kubectl"}
	for _, arg := range args {
		if !shellWord.MatchString(arg) {
			arg = "'" + strings.ReplaceAll(oneLine(arg), "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
