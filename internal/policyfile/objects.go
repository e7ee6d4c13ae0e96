package policyfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// object is one Kubernetes object in a file.
type object struct {
	node                              *yaml.Node
	apiVersion, kind, namespace, name string
}

func (o object) String() string {
	name := strings.TrimPrefix(o.namespace+"/"+o.name, "/")
	return fmt.Sprintf("%s %q (line %d)", o.kind, name, o.node.Line)
}

// parseObjects returns the objects of every document, with lists opened.
func parseObjects(path string, text []byte) ([]object, error) {
	documents, ok := parseJSON(text)
	if !ok {
		var err error
		if documents, err = parseYAML(path, text); err != nil {
			return nil, err
		}
	}
	var objects []object
	for _, document := range documents {
		items := []*yaml.Node{document}
		// A typed list from the API leaves the kind out of its items.
		var apiVersion, kind string
		if document.Kind == yaml.SequenceNode {
			items = document.Content
		} else if itemKind, isList := strings.CutSuffix(scalarAt(document, "kind"), "List"); isList {
			items, apiVersion, kind = nodeAt(document, "items").Content, scalarAt(document, "apiVersion"), itemKind
		}
		for _, item := range items {
			o := object{
				node: resolve(item), apiVersion: scalarAt(item, "apiVersion"), kind: scalarAt(item, "kind"),
				namespace: scalarAt(item, "metadata", "namespace"), name: scalarAt(item, "metadata", "name"),
			}
			if o.kind == "" {
				o.apiVersion, o.kind = apiVersion, kind
			}
			if o.kind != "" {
				objects = append(objects, o)
			}
		}
	}
	return objects, nil
}

var yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func parseYAML(path string, text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
				path += ":" + match[1]
			} else if strings.HasPrefix(err.Error(), "yaml: found character") {
				path += ":1" // The parser gives no number for the first line.
			}
			return nil, fmt.Errorf("%s: not valid YAML or JSON: %s; from there on, check brackets, indent with spaces, and quote values that hold *, {, a comma or a colon",
				path, yamlErrorLine.ReplaceAllString(err.Error(), ""))
		}
		documents = append(documents, document.Content...)
	}
}

// parseJSON reads one or more JSON values. A YAML parser would stumble on the second, and on some
// escapes and tabs. It reports false for anything else.
func parseJSON(text []byte) ([]*yaml.Node, bool) {
	const deepest = 1000
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	for line, counted := 1, 0; len(open) < deepest; {
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content, errors.Is(err, io.EOF) && len(open) == 1
		}
		end := int(decoder.InputOffset())
		line, counted = line+bytes.Count(text[counted:end], []byte("\n")), end
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: line, Value: fmt.Sprint(token)}
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			node.Kind = yaml.MappingNode
		case json.Delim('['):
			node.Kind = yaml.SequenceNode
		case nil:
			node.Value = "null"
		}
		if _, quoted := token.(string); quoted {
			node.Style = yaml.DoubleQuotedStyle
		}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return nil, false
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, then those that "<<" merges into it.
func entries(mapping *yaml.Node) []entry {
	var all []entry
	taken, visited := map[string]bool{}, map[*yaml.Node]bool{}
	var collect func(node *yaml.Node, merged bool)
	collect = func(node *yaml.Node, merged bool) {
		if node.Kind != yaml.MappingNode || visited[node] {
			return
		}
		visited[node] = true
		var sources []*yaml.Node
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := pair[0], resolve(pair[1])
			switch {
			case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
				sources = append(sources, value.Content...)
			case key.Tag == "!!merge":
				sources = append(sources, value)
			case !merged || !taken[key.Value]:
				taken[key.Value] = true
				all = append(all, entry{key, value})
			}
		}
		for _, source := range sources {
			collect(resolve(source), true)
		}
	}
	collect(resolve(mapping), false)
	return all
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// nodeAt returns an empty node where the path leads nowhere.
func nodeAt(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		all := entries(node)
		i := slices.IndexFunc(all, func(e entry) bool { return e.key.Value == key })
		if i < 0 {
			return &yaml.Node{}
		}
		node = all[i].value
	}
	return node
}

func scalarAt(node *yaml.Node, path ...string) string {
	if node = nodeAt(node, path...); node.Kind == yaml.ScalarNode && !isNull(node) {
		return node.Value
	}
	return ""
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
