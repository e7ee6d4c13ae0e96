// Package yamlnode reads YAML as a tree of nodes, in which every key and value has its line. It
// follows aliases and merge keys, within limits.
package yamlnode

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// MergeTag is the tag of a "<<" key.
const MergeTag = "!!merge"

// Entry is one key of a mapping, and its value, with aliases followed.
type Entry struct{ Key, Value *yaml.Node }

// Entries returns a mapping's own entries, repeated keys included, then those that "<<" adds to
// it. A "<<" whose value is no mapping is returned as an ordinary entry.
func Entries(mapping *yaml.Node) []Entry {
	var all []Entry
	taken, visited := map[string]bool{}, map[*yaml.Node]bool{}
	var collect func(node *yaml.Node, merged bool)
	collect = func(node *yaml.Node, merged bool) {
		if !isMapping(node) || visited[node] {
			return
		}
		visited[node] = true
		var sources []*yaml.Node
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := Resolve(pair[0]), Resolve(pair[1])
			switch {
			case key.Tag == MergeTag && !slices.ContainsFunc(mergedBy(value), func(n *yaml.Node) bool { return !isMapping(n) }):
				sources = append(sources, mergedBy(value)...)
			case !merged || !taken[key.Value]:
				taken[key.Value] = true
				all = append(all, Entry{key, value})
			}
		}
		for _, source := range sources {
			collect(Resolve(source), true)
		}
	}
	collect(Resolve(mapping), false)
	return all
}

// mergedBy returns what the value of a "<<" key names: one node, or a list of them.
func mergedBy(value *yaml.Node) []*yaml.Node {
	if list := Resolve(value); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{value}
}

func isMapping(node *yaml.Node) bool { return node != nil && Resolve(node).Kind == yaml.MappingNode }

// Resolve follows an alias, and returns any other node as it is.
func Resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// At returns the value under these keys, or nil.
func At(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		node = valueOf(node, key)
	}
	return node
}

// valueOf returns the value of the first of Entries with this key. It allocates only for a mapping with a "<<".
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	if !isMapping(mapping) {
		return nil
	}
	own := Resolve(mapping).Content
	for i := 0; i < len(own); i += 2 {
		if written := Resolve(own[i]); written.Tag == MergeTag {
			all := Entries(mapping)
			if at := slices.IndexFunc(all, func(e Entry) bool { return e.Key.Value == key }); at >= 0 {
				return all[at].Value
			}
			return nil
		} else if written.Value == key {
			return Resolve(own[i+1])
		}
	}
	return nil
}

// TextAt returns the scalar under these keys, or "".
func TextAt(node *yaml.Node, keys ...string) string {
	node = At(node, keys...)
	if IsNull(node) {
		return ""
	}
	return node.Value
}

// Items returns a list's items, and none for anything else.
func Items(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// IsNull says that a value is absent, or null.
func IsNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }
