package manifests

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
)

// overlay is a source whose tree is the list of the objects that a kustomization renders.
//
// It does not work out which patch wins. It tries the likely edits in turn, builds the overlay
// again, and keeps an edit only if the result differs in the wanted values and in nothing else.
type overlay struct {
	repo  *repository
	top   string
	built build
	// shared holds the files that other overlays use too.
	shared map[string]bool
	trials int
}

// maxTrials bounds the builds of one edit.
const maxTrials = 60

func (o *overlay) String() string {
	if o.top == "." {
		return "the kustomization at the repository's root"
	}
	return "the kustomization " + o.top
}

func (o *overlay) tree() (_ *yaml.Node, err error) {
	if o.built.objects == nil {
		o.built, err = o.repo.build(o.top)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; fix it, or set spec.gitops.path to the overlay or file to edit", o, err)
		}
	}
	return o.built.objects, nil
}

func (o *overlay) set(changes []yamledit.Change) error {
	if err := o.findShared(); err != nil {
		return err
	}
	for len(changes) > 0 {
		object := objectOf(changes[0])
		isFor := func(change yamledit.Change) bool { return objectOf(change) == object }
		var own []yamledit.Change
		own, changes = partition(changes, isFor)
		if left := o.setIn(object, own); len(left) > 0 {
			return fmt.Errorf("no edit of %s sets %s of %s %s and nothing else, because a later patch or a replacement overrides it, or it is "+
				"shared with another object; give it a patch of its own, or set spec.gitops.path to the file to edit",
				o, left[0].Path[1:], kindOf(o.built.objects.Content[object]), nameOf(o.built.objects.Content[object]))
		}
	}
	return nil
}

func partition[T any](all []T, test func(T) bool) (pass, fail []T) {
	for _, one := range all {
		if test(one) {
			pass = append(pass, one)
		} else {
			fail = append(fail, one)
		}
	}
	return pass, fail
}

// setIn changes values where the overlay has them, then adds to what it has, then adds a patch. It
// returns the changes that none of that could make.
func (o *overlay) setIn(object yamledit.Index, left []yamledit.Change) []yamledit.Change {
	sites := o.sites(object)
	for _, adding := range []bool{false, true} {
		for _, s := range sites {
			here, elsewhere := partition(left, func(change yamledit.Change) bool {
				inSite, ok := s.locate(change.Path[1:])
				return ok && (adding || yamledit.Find(s.node, inSite) != nil)
			})
			left = slices.Concat(elsewhere, o.tryAllOrEach(here, s.file, s.edits))
		}
	}
	for _, l := range o.ownLayers(object) {
		for _, addition := range o.additions(l, object) {
			// One patch for each value would make the diff hard to read.
			here, elsewhere := partition(left, addition.takes)
			if len(here) > 0 && o.try(here, l.file, addition.edits) {
				left = elsewhere
			}
		}
	}
	return left
}

// editor returns the edits of one file that should produce the changes, or none.
type editor func(changes []yamledit.Change) []yamledit.Change

// tryAllOrEach returns the changes that the editor does not produce.
func (o *overlay) tryAllOrEach(changes []yamledit.Change, file string, edits editor) []yamledit.Change {
	if len(changes) == 0 || o.try(changes, file, edits) {
		return nil
	}
	if len(changes) == 1 {
		return changes
	}
	_, left := partition(changes, func(change yamledit.Change) bool { return o.try([]yamledit.Change{change}, file, edits) })
	return left
}

func (o *overlay) try(changes []yamledit.Change, file string, edits editor) bool {
	inFile := edits(changes)
	want, err := yamledit.With(o.built.objects, changes...)
	if err != nil || len(inFile) == 0 || o.trials >= maxTrials {
		return false
	}
	o.trials++
	undo := o.repo.checkpoint()
	if o.repo.edit(file, inFile...) == nil {
		if built, err := buildOverlay(o.repo, o.top); err == nil && yamledit.Equal(built.objects, want) {
			o.built = built
			return true
		}
	}
	undo()
	return false
}

func (o *overlay) findShared() error {
	all, err := o.repo.layoutOf(".")
	if err != nil {
		return err
	}
	o.shared = map[string]bool{}
	own := o.repo.kustomizationIn(o.top)
	for _, top := range all.tops {
		used := o.repo.dependencies(top)
		if slices.Contains(used.files, own) {
			used = o.repo.dependenciesAround(top, o.top)
		}
		for _, name := range used.files {
			o.shared[name] = true
		}
	}
	return nil
}

// owns says that a layer is the overlay's own to edit, and no base: nothing else uses it, and it
// either lies in its user's folder or is itself an overlay of something outside its own.
func (o *overlay) owns(l *layer) bool {
	if l.parent == nil {
		return true
	}
	isOverlay := slices.ContainsFunc(l.lists(includeLists...), func(entry document) bool {
		return !within(join(l.folder(), entry.node.Value), l.folder())
	})
	return o.owns(l.parent) && !o.shared[l.file] && !o.isBase(l.file) && (isOverlay || within(l.file, l.parent.folder()))
}

// ownsFile is owns for a file that a layer uses.
func (o *overlay) ownsFile(l *layer, name string) bool {
	return o.owns(l) && (name == l.file || within(name, l.folder()) && !o.shared[name] && !o.isBase(name))
}

// isBase goes by the names of the folders on the way from the overlay.
func (o *overlay) isBase(name string) bool {
	for folder := path.Dir(name); !within(o.top, folder); folder = path.Dir(folder) {
		if strings.TrimSuffix(path.Base(folder), "s") == "base" {
			return true
		}
	}
	return false
}

// ownLayers returns the overlay's own kustomizations that an object passes through, innermost first.
func (o *overlay) ownLayers(object yamledit.Index) (layers []*layer) {
	for l := o.built.origins[object].layer; l != nil; l = l.parent {
		if o.owns(l) {
			layers = append(layers, l)
		}
	}
	return layers
}
