package manifests

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

// outline is what a search must know of an object to pass over it. It takes far less memory than the object.
type outline struct {
	apiVersion, kind, namespace, name string
	releases                          []releaseOutline
}

type releaseOutline struct {
	// object is the name of the HelmRelease or Application. The others are as in a release.
	object, name, namespace, folder string
	// renames says that its settings mention fullnameOverride.
	renames bool
}

func (r *repository) outlinesOf(objects []*yaml.Node) (all []outline) {
	for _, object := range objects {
		o := outline{
			apiVersion: yamlnode.TextAt(object, "apiVersion"), kind: kindOf(object),
			namespace: yamlnode.TextAt(object, "metadata", "namespace"), name: nameOf(object),
		}
		for _, one := range r.releases(object) {
			short := one.outline()
			settings, _ := yaml.Marshal(yamledit.Find(one.object, one.settings))
			short.renames = bytes.Contains(settings, []byte("fullnameOverride"))
			o.releases = append(o.releases, short)
		}
		all, r.held = append(all, o), r.held+entryBytes*(1+len(o.releases))
	}
	r.held += entryBytes
	return all
}

// outline leaves renames unset.
func (one release) outline() releaseOutline {
	return releaseOutline{object: nameOf(one.object), name: one.name, namespace: one.namespace, folder: one.folder}
}

// sourceOutline has the objects of a manifest file, or those that an overlay renders.
func (r *repository) sourceOutline(from source) ([]outline, error) {
	return r.sourceOutlines.get(from.String(), func() ([]outline, error) {
		objects, err := from.tree()
		if err != nil {
			return nil, err
		}
		return r.outlinesOf(objects.Content), nil
	})
}

type outlineKey struct{ file, kind string }

type fileOutline struct {
	objects []outline
	// unread is why the file is no text, and malformed why that is no YAML.
	unread, malformed error
}

// fileOutline has no objects for a file that mentions neither the kind nor a release, which spares parsing it.
func (r *repository) fileOutline(name, kind string) fileOutline {
	return r.fileOutlines.of(outlineKey{name, kind}, func() fileOutline {
		r.held += entryBytes
		text, err := r.text(name)
		if err != nil || !strings.Contains(text, kind) && !strings.Contains(text, helmRelease) && !strings.Contains(text, application) {
			return fileOutline{unread: err}
		}
		objects, err := r.objectsIn(name)
		return fileOutline{objects: r.outlinesOf(objects), malformed: err}
	})
}

// objectsIn does not keep the parsed file, and so suits a look at every file.
func (r *repository) objectsIn(name string) (objects []*yaml.Node, err error) {
	tree, err := r.parse(name)
	for _, object := range (document{node: tree}).objects() {
		objects = append(objects, object.node)
	}
	return objects, err
}

// resembles says that an object may be the target, once an overlay has added to its name.
func (t Target) resembles(o outline) bool {
	return o.kind == t.Kind.Kind && strings.Contains(t.Name, o.name)
}
