package manifests

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/textfile"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

const (
	maxFileBytes = 4 << 20
	// maxEntries caps the files and folders of one search.
	maxEntries = 200_000
)

// repository is one read or edit of a tree of files, with the edits made so far laid over it. It opens only what a
// folder lists as a regular file, so no symbolic link is followed, whatever the file system would do.
type repository struct {
	*Index
	parsed map[string]parsedFile
	edited map[string][]byte
	// buildTime is how long Kustomize has run so far.
	buildTime time.Duration
	// templateTime is how long the templates of charts and ApplicationSets have.
	templateTime time.Duration
}

type parsedFile struct {
	tree *yaml.Node
	err  error
}

func newRepository(index *Index) *repository {
	return &repository{Index: index, parsed: map[string]parsedFile{}, edited: map[string][]byte{}}
}

// list returns a folder's entries, sorted by name.
func (r *repository) list(folder string) ([]fs.DirEntry, error) {
	return r.folders.get(folder, func() ([]fs.DirEntry, error) {
		entries, err := fs.ReadDir(r.tree, folder)
		r.held += entryBytes + nameBytes*2*len(entries)
		return entries, err
	})
}

// stat says whether a clean path is a folder or a file, and fails for anything else.
func (r *repository) stat(name string) (isFolder bool, err error) {
	if !fs.ValidPath(name) {
		return false, fmt.Errorf("%s is outside the repository", name)
	}
	if name == "." {
		return true, nil
	}
	var entries []fs.DirEntry
	isFolder, err = r.stat(path.Dir(name))
	if isFolder {
		entries, err = r.list(path.Dir(name))
	}
	i, found := slices.BinarySearchFunc(entries, path.Base(name), func(entry fs.DirEntry, base string) int { return strings.Compare(entry.Name(), base) })
	switch {
	case err != nil:
		return false, err
	case !found || path.Base(name) == ".git":
		return false, fmt.Errorf("%s is not in the repository", name)
	case !entries[i].IsDir() && !entries[i].Type().IsRegular():
		return false, fmt.Errorf("%s is a symbolic link, which is not followed; use the path that it leads to", name)
	}
	return entries[i].IsDir(), nil
}

func (r *repository) hasFile(name string) bool {
	isFolder, err := r.stat(name)
	return err == nil && !isFolder
}

func (r *repository) isChart(folder string) bool { return r.hasFile(path.Join(folder, "Chart.yaml")) }

// filesUnder lists the files that may hold manifests, except for a chart's templates and subcharts.
func (r *repository) filesUnder(top string) ([]string, error) {
	all, err := r.entriesUnder(top, false)
	return all.files, err
}

type listingKey struct {
	top      string
	inCharts bool
}

// listing must not be modified.
type listing struct{ files, folders []string }

// entriesUnder is filesUnder with the folders below top, and if asked with all that is in charts.
func (r *repository) entriesUnder(top string, inCharts bool) (listing, error) {
	return r.listings.get(listingKey{top, inCharts}, func() (listing, error) { return r.walk(top, inCharts) })
}

func (r *repository) walk(top string, inCharts bool) (all listing, err error) {
	seen := 0
	for folders := []string{top}; len(folders) > 0; folders = folders[1:] {
		folder := folders[0]
		entries, err := r.list(folder)
		if err != nil {
			return listing{}, err
		}
		seen += len(entries)
		if seen > maxEntries {
			return listing{}, fmt.Errorf("%s has more than %d files and folders, which is too many to search", top, maxEntries)
		}
		for _, entry := range entries {
			switch name := entry.Name(); {
			case name == ".git", name == "node_modules":
			case entry.IsDir() && !inCharts && (name == "templates" || name == "charts") && r.isChart(folder):
			case entry.IsDir():
				folders, all.folders = append(folders, path.Join(folder, name)), append(all.folders, path.Join(folder, name))
			case entry.Type().IsRegular() && (name == "Kustomization" || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))):
				all.files = append(all.files, path.Join(folder, name))
			}
		}
	}
	slices.Sort(all.files)
	r.held += nameBytes * (len(all.files) + len(all.folders))
	return all, nil
}

func (r *repository) bytes(name string) ([]byte, error) {
	if edited, ok := r.edited[name]; ok {
		return edited, nil
	}
	if _, err := r.stat(name); err != nil {
		return nil, err
	}
	file, err := r.tree.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err == nil && len(raw) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; split it", name, maxFileBytes>>20)
	}
	return raw, err
}

func (r *repository) text(name string) (string, error) {
	raw, err := r.bytes(name)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return string(text), nil
}

// open returns a file's documents, which must not be modified.
func (r *repository) open(name string) (document, error) {
	file, ok := r.parsed[name]
	if !ok {
		file.tree, file.err = r.parse(name)
		r.parsed[name] = file
	}
	return document{file: name, node: file.tree}, file.err
}

func (r *repository) parse(name string) (*yaml.Node, error) {
	text, err := r.text(name)
	if err != nil {
		return nil, err
	}
	tree, err := yamlnode.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return tree, nil
}

func (r *repository) edit(name string, changes ...yamledit.Change) error {
	raw, err := r.bytes(name)
	if err != nil {
		return err
	}
	// SOPS refuses to decrypt a file after a change to any value, be it a plain one.
	if file, _ := r.open(name); slices.ContainsFunc(file.items(), func(d document) bool {
		return yamlnode.TextAt(d.node, "sops", "mac") != "" && yamlnode.TextAt(d.node, "sops", "mac_only_encrypted") != "true"
	}) {
		return fmt.Errorf("%s is encrypted by SOPS, and an edit would break its MAC; move the sizes to a plain file, or encrypt it with mac_only_encrypted", name)
	}
	edited, err := yamledit.Apply(raw, changes...)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if !slices.Equal(raw, edited) {
		r.edited[name] = edited
		delete(r.parsed, name)
	}
	return nil
}

// checkpoint returns a function that undoes the edits made from now on.
func (r *repository) checkpoint() (undo func()) {
	edited, parsed := maps.Clone(r.edited), maps.Clone(r.parsed)
	return func() { r.edited, r.parsed = edited, parsed }
}

// document is a value as it is written: an object, a patch, or a part of one.
type document struct {
	file string
	// path leads to node from the file's root.
	path yamledit.Path
	node *yaml.Node
}

func (d document) at(steps ...yamledit.Step) document {
	return document{d.file, d.path.Then(steps...), yamledit.Find(d.node, steps)}
}

// items returns the items of a list, or the documents of a text.
func (d document) items() (items []document) {
	for i := 0; d.node != nil && d.node.Kind != yaml.MappingNode && i < len(d.node.Content); i++ {
		items = append(items, d.at(yamledit.Index(i)))
	}
	return items
}

// objects returns the Kubernetes objects in a text, those in a List included.
func (d document) objects() (objects []document) {
	for _, item := range d.items() {
		switch kind := kindOf(item.node); {
		case strings.HasSuffix(kind, "List") && yamlnode.At(item.node, "items") != nil:
			objects = append(objects, item.at(yamledit.Key("items")).objects()...)
		case kind != "":
			objects = append(objects, item)
		}
	}
	return objects
}

func kindOf(object *yaml.Node) string { return yamlnode.TextAt(object, "kind") }
func nameOf(object *yaml.Node) string { return yamlnode.TextAt(object, "metadata", "name") }

func groupOf(object *yaml.Node) string {
	return strings.TrimSuffix(path.Dir(yamlnode.TextAt(object, "apiVersion")), ".")
}

func within(name, folder string) bool {
	return folder == "." || strings.HasPrefix(name+"/", folder+"/")
}

// join resolves a path written in a folder. An absolute one stays so, and is refused when it is used.
func join(folder, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(folder, name)
}
