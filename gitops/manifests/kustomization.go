package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isKustomizationFile(name string) bool {
	return slices.Contains(kustomizationNames, path.Base(name))
}

// kustomizationIn returns the path of a folder's kustomization, or nothing.
func (r *repository) kustomizationIn(folder string) string {
	for _, name := range kustomizationNames {
		name = path.Join(folder, name)
		if r.hasFile(name) {
			// Flux's own kind of that name is often saved under it.
			if file, _ := r.open(name); groupOf(file.at(yamledit.Index(0)).node) != "kustomize.toolkit.fluxcd.io" {
				return name
			}
		}
	}
	return ""
}

func (r *repository) kustomization(folder string) (document, error) {
	name := r.kustomizationIn(folder)
	if name == "" {
		return document{}, fmt.Errorf("%s has no kustomization.yaml", folder)
	}
	file, err := r.open(name)
	return file.at(yamledit.Index(0)), err
}

// lists returns the items of several of a mapping's lists.
func (d document) lists(keys ...string) (items []document) {
	for _, key := range keys {
		items = append(items, d.at(yamledit.Key(key)).items()...)
	}
	return items
}

// patchFile returns the file that an entry among a kustomization's patches names, or nothing for an inline patch.
func patchFile(entry *yaml.Node) string {
	if entry.Kind != yaml.ScalarNode {
		return yamlnode.TextAt(entry, "path")
	}
	if inline := yamledit.Find(entry, yamledit.Path{yamledit.Inside, yamledit.Index(0)}); inline != nil && inline.Kind == yaml.MappingNode {
		return ""
	}
	return entry.Value
}

// The lists of a kustomization, with the patches in the order in which they are applied.
var (
	includeLists = []string{"resources", "bases", "components"}
	patchLists   = []string{"patchesStrategicMerge", "patches", "patchesJson6902"}
)

var remoteAddress = regexp.MustCompile(`^([a-z+:]+://|[-\w.]+@|[-\w]+(\.[-\w]+)+[/:])`)

func (r *repository) isRemote(folder, entry string) bool {
	_, err := r.stat(join(folder, entry))
	return err != nil && remoteAddress.MatchString(entry)
}

// usedFiles is what a kustomization uses, however indirectly.
type usedFiles struct {
	files  []string
	remote bool
	// broken is the first reason why something could not be followed.
	broken error
}

// dependencies passes over what is broken. Its result must not be modified.
func (r *repository) dependencies(top string) usedFiles {
	return r.uses.of(top, func() usedFiles {
		all := r.dependenciesAround(top, "")
		r.held += entryBytes + nameBytes*len(all.files)
		return all
	})
}

// dependenciesAround does not enter the folder to skip.
func (r *repository) dependenciesAround(top, skip string) (all usedFiles) {
	seen := map[string]bool{skip: true}
	var visit func(name string)
	visit = func(name string) {
		if seen[name] {
			return
		}
		seen[name] = true
		isFolder, err := r.stat(name)
		if err == nil && !isFolder {
			all.files = append(all.files, name)
			return
		}
		k, parseErr := r.kustomization(name)
		err = cmp.Or(err, parseErr)
		if err != nil {
			all.broken = cmp.Or(all.broken, err)
			return
		}
		all.files = append(all.files, k.file)
		all.remote = all.remote || len(k.lists("helmCharts")) > 0
		for _, entry := range k.lists(includeLists...) {
			if r.isRemote(name, entry.node.Value) {
				all.remote = true
			} else {
				visit(join(name, entry.node.Value))
			}
		}
		for _, entry := range k.lists(patchLists...) {
			visit(join(name, patchFile(entry.node)))
		}
	}
	visit(top)
	return all
}

// layout is the files under a folder that may hold manifests. It must not be modified.
type layout struct {
	files []string
	// tops are the folders of the kustomizations that no other of them builds on, and used is every file that any of them uses.
	tops []string
	used map[string]bool
}

func (r *repository) layoutOf(folder string) (layout, error) {
	return r.layouts.get(folder, func() (layout, error) {
		files, err := r.filesUnder(folder)
		return r.kustomizationsAmong(files), err
	})
}

func (r *repository) kustomizationsAmong(files []string) layout {
	used, folders := map[string]bool{}, map[string]string{}
	for _, name := range files {
		if !isKustomizationFile(name) {
			continue
		}
		k, _ := r.kustomization(path.Dir(name))
		if k.file != name {
			continue
		}
		if kindOf(k.node) != "Component" {
			folders[name] = path.Dir(name)
		}
		for _, other := range r.dependencies(path.Dir(name)).files {
			used[other] = used[other] || other != name
		}
	}
	maps.DeleteFunc(folders, func(name, _ string) bool { return used[name] })
	r.held += nameBytes * (len(folders) + len(used))
	return layout{files, slices.Sorted(maps.Values(folders)), used}
}
