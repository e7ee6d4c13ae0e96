package workload

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Path leads to a field. A step into a list is the item's index, in decimal.
type Path []string

var pathSyntax = regexp.MustCompile(`^\.?spec(\.[A-Za-z_][\w-]*(\[\d+\])?)+$`)

func parsePath(text string) (Path, error) {
	if !pathSyntax.MatchString(text) {
		return nil, fmt.Errorf("%q is not a path to a field under spec; write it like .spec.replicas or .spec.pools[0].resources", text)
	}
	return strings.FieldsFunc(text, func(r rune) bool { return r == '.' || r == '[' || r == ']' }), nil
}

// String gives the path as a person would write it, such as .spec.pools[0].resources.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			text.WriteString("[" + step + "]")
		} else {
			text.WriteString("." + step)
		}
	}
	return text.String()
}

// Pointer gives the path as a JSON pointer, such as /spec/pools/0/resources.
func (p Path) Pointer() string {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	var text strings.Builder
	for _, step := range p {
		text.WriteString("/" + escape.Replace(step))
	}
	return text.String()
}

// Child returns a longer path, leaving p as it is.
func (p Path) Child(steps ...string) Path { return append(p[:len(p):len(p)], steps...) }

// Find returns what the path leads to in decoded JSON, or nil.
func (p Path) Find(value any) any {
	for _, step := range p {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}
