package manifests

import (
	"io/fs"

	"go.yaml.in/yaml/v3"
)

// Index is a tree of files that does not change, with what searches have learned of it whatever their target. So the
// policies of one repository parse it once between them. It is not safe for concurrent use.
//
// An edit changes only sizes, so no file's name, no object's, and nothing that a kustomization or a release refers to.
// What is here, but for builds, therefore holds for the edited files too.
type Index struct {
	tree fs.FS
	// held is about how much memory the rest takes, in bytes.
	held int

	folders      memo[string, []fs.DirEntry]
	listings     memo[listingKey, listing]
	uses         memo[string, usedFiles]
	layouts      memo[string, layout]
	fileOutlines memo[outlineKey, fileOutline]
	// sourceOutlines is by a source's name, sets by an ApplicationSet's text, and builds by an overlay's folder.
	sourceOutlines memo[string, []outline]
	sets           memo[string, []release]
	builds         map[string]build
	// deployed remembers allDeployments, and configMapFiles the files that have a ConfigMap of each name.
	deployed       []release
	configMapFiles map[string][]string
}

// NewIndex reads nothing until it is asked.
func NewIndex(tree fs.FS) *Index { return &Index{tree: tree, builds: map[string]build{}} }

// Bytes is about how much memory the Index holds.
func (x *Index) Bytes() int { return x.held }

// These are about what a name, an entry of a map or a list, and a node of YAML take in memory, in bytes.
const nameBytes, entryBytes, nodeBytes = 64, 192, 192

// memo holds the results of one function, by its argument.
type memo[K comparable, V any] map[K]V

// get calls work only until it has succeeded for the key.
func (m *memo[K, V]) get(key K, work func() (V, error)) (V, error) {
	value, known := (*m)[key]
	if known {
		return value, nil
	}
	value, err := work()
	if err == nil {
		if *m == nil {
			*m = memo[K, V]{}
		}
		(*m)[key] = value
	}
	return value, err
}

// of is get for work that cannot fail.
func (m *memo[K, V]) of(key K, work func() V) V {
	value, _ := m.get(key, func() (V, error) { return work(), nil })
	return value
}

func treeBytes(node *yaml.Node) (bytes int) {
	if node == nil {
		return 0
	}
	for _, child := range node.Content {
		bytes += treeBytes(child)
	}
	return bytes + nodeBytes + len(node.Value)
}

// An overlay of many objects is many policies' own, and slow to build. Smaller ones would only fill the memory.
const minKeptObjects, maxHeldForBuilds = 32, 32 << 20

// build is buildOverlay, which it spares for a large overlay that has been built from the same files.
func (r *repository) build(top string) (build, error) {
	if len(r.edited) > 0 {
		return buildOverlay(r, top)
	}
	if built, known := r.builds[top]; known {
		return built, nil
	}
	built, err := buildOverlay(r, top)
	if err == nil && len(built.origins) >= minKeptObjects && r.held+built.bytes() <= maxHeldForBuilds {
		r.builds[top], r.held = built, r.held+built.bytes()
	}
	return built, err
}

func (b build) bytes() int {
	bytes := treeBytes(b.objects)
	for _, o := range b.origins {
		bytes += treeBytes(o.node)
	}
	for _, l := range b.layers {
		bytes += treeBytes(l.node)
		for _, p := range l.patches {
			bytes += treeBytes(p.node)
		}
	}
	return bytes
}
