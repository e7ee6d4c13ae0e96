package manifests

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/appset"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

const (
	// maxGeneratorBytes caps the files that one ApplicationSet's generators read.
	maxGeneratorBytes = 16 << 20
	// maxRememberedBytes caps the Applications of one entry in generations.
	maxRememberedBytes = 128 << 10
)

// generation is the outcome of an ApplicationSet.
type generation struct {
	applications []appset.Application
	err          error
}

// generations holds them by a hash of all that they depend on, as surveys does.
var generations = cache.NewLRUExpireCache(512)

// generated returns the sources of the Applications that an ApplicationSet makes. One that cannot be
// worked out stands for any number of Applications, so that its files still count as shared.
func (r *repository) generated(set *yaml.Node) []release {
	text, err := toYAML(set)
	if err != nil {
		return r.applicationsOf(set)
	}
	return r.sets.of(string(text), func() []release {
		all := r.applicationsOf(set)
		r.held += len(text)
		for _, one := range all {
			r.held += entryBytes + treeBytes(one.object)
		}
		return all
	})
}

func (r *repository) applicationsOf(set *yaml.Node) (all []release) {
	applications, err := r.generate(yamlnode.At(set, "spec"))
	for _, a := range applications {
		var object *yaml.Node
		object, err = parseJSON(a.JSON)
		if err != nil {
			break
		}
		all = append(all, r.argoSources(release{object: object, owner: applicationSet, open: a.Open})...)
	}
	if template := yamlnode.At(set, "spec", "template"); err != nil && template != nil {
		object := merge(yamledit.Clone(template), yamledit.Mapping(yamledit.Text("kind"), yamledit.Text(application)))
		walk(object, nil, func(_ yamledit.Path, node *yaml.Node) { node.Value = appset.Blank(node.Value) })
		all = r.argoSources(release{object: object, owner: applicationSet, open: true, broken: fmt.Errorf("ApplicationSet %s: %w", nameOf(set), err)})
	}
	return all
}

func (r *repository) generate(spec *yaml.Node) ([]appset.Application, error) {
	request, err := r.generatorInputs(spec)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(request); err != nil {
		return nil, err
	}
	key := string(hash.Sum(nil))
	known, _ := generations.Get(key)
	g, ok := known.(generation)
	if ok {
		return g.applications, g.err
	}
	g.err = r.runTemplates(func(ctx context.Context) (err error) {
		g.applications, err = appset.Generate(ctx, request)
		return err
	})
	size := 0
	for _, a := range g.applications {
		size += len(a.JSON)
	}
	if size <= maxRememberedBytes {
		generations.Add(key, g, keepFor(g.err))
	}
	return g.applications, g.err
}

// generatorInputs collects the folders and files that an ApplicationSet's Git generators may read.
func (r *repository) generatorInputs(spec *yaml.Node) (request appset.Request, err error) {
	request.Spec, err = toYAML(spec)
	if err != nil {
		return request, err
	}
	var generators []document
	walk(yamlnode.At(spec, "generators"), nil, func(_ yamledit.Path, node *yaml.Node) {
		if git := yamlnode.At(node, "git"); git != nil {
			generators = append(generators, document{node: git})
		}
	})
	if len(generators) == 0 {
		return request, nil
	}
	all, err := r.entriesUnder(".", true)
	if err != nil {
		return request, err
	}
	wanted, size := map[string]bool{}, 0
	for _, generator := range generators {
		if len(generator.lists("directories")) > 0 {
			request.Folders = all.folders
		}
		for _, entry := range generator.lists("files") {
			pattern := appset.FilePattern(path.Clean(appset.Blank(yamlnode.TextAt(entry.node, "path"))))
			for _, name := range all.files {
				if pattern.MatchString(name) {
					wanted[name] = true
				}
			}
		}
	}
	request.Files = map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		text, err := r.text(name)
		if err != nil {
			return request, err
		}
		size += len(text)
		if size > maxGeneratorBytes {
			return request, fmt.Errorf("its generators read more than %d MiB", maxGeneratorBytes>>20)
		}
		request.Files[name] = []byte(text)
	}
	return request, nil
}
