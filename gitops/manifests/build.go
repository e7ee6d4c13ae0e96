package manifests

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

// build is an overlay as Kustomize renders it.
type build struct {
	objects *yaml.Node
	// origins holds each object as it is written.
	origins []origin
	// layers holds the kustomizations, each after those that it builds on.
	layers       []*layer
	customSchema bool
}

// layer is one use of a kustomization.
type layer struct {
	document
	parent  *layer
	patches []patch
}

type origin struct {
	document
	layer *layer
}

// patch is a strategic merge patch, or a list of JSON patch operations.
type patch struct {
	document
	// target is nil where the patch itself names its object.
	target *yaml.Node
}

func (l *layer) folder() string { return path.Dir(l.file) }

const (
	// originKey marks a staged object with its index among the origins.
	originKey = "trimtabOrigin"
	// maxStaged and maxStagedBytes cap a build, in which a few kustomizations that each use the next twice stand for millions.
	maxStaged      = 5000
	maxStagedBytes = 16 << 20
	// maxCopies caps the JSON patch operations that can each double an object.
	maxCopies = 8
)

// stage is a copy of an overlay in memory, under names of our own and with only the settings that
// affect sizes. Kustomize fetches any address that it is shown and runs git, so it sees nothing else.
type stage struct {
	repo  *repository
	files filesys.FileSystem
	// names holds pairs of a staged file's name and the real one's.
	names []string
	build
	// incomplete says that objects were left out, so a patch may have nothing to apply to.
	incomplete bool
	copies     int
	bytes      int
}

// kustomize guards the library, which keeps its schema in global variables.
var kustomize sync.Mutex

func buildOverlay(repo *repository, top string) (built build, err error) {
	s := stage{repo: repo, files: filesys.MakeFsInMemory(), incomplete: repo.dependencies(top).remote}
	if err := s.kustomization(top, "/top", nil); err != nil {
		return built, err
	}
	if err := s.checkPatchWork(); err != nil {
		return built, err
	}
	rendered, err := s.render()
	if err != nil && repo.outOfTime() {
		return built, errSlowBuild
	} else if err != nil {
		// The cause comes last, after a step for each layer.
		text := []rune(strings.NewReplacer(s.names...).Replace(err.Error()))
		return built, fmt.Errorf("kustomize fails: %s", string(text[max(0, len(text)-300):]))
	}
	built = s.build
	built.objects, built.origins = yamledit.List(), nil
	for _, object := range rendered {
		if i, err := strconv.Atoi(yamlnode.TextAt(object, originKey)); err == nil && i >= 0 && i < len(s.origins) {
			built.objects.Content, built.origins = append(built.objects.Content, object), append(built.origins, s.origins[i])
		}
	}
	return built, nil
}

func (s *stage) render() (objects []*yaml.Node, err error) {
	kustomize.Lock()
	defer kustomize.Unlock()
	start := time.Now()
	defer func() {
		s.repo.buildTime += time.Since(start)
		if recover() != nil {
			err = errors.New("a patch is malformed")
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(timedFiles{s.files, start.Add(maxBuildTime - s.repo.buildTime)}, "/top")
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	stream, err := yamlnode.Parse(string(text))
	if err != nil {
		return nil, err
	}
	return stream.Content, nil
}

// name returns a new name for something staged.
func (s *stage) name(written string) (string, error) {
	if len(s.names) >= 2*maxStaged {
		return "", fmt.Errorf("it has more than %d objects and patches", maxStaged)
	}
	name := fmt.Sprintf("staged%04d", len(s.names)/2)
	s.names = append(s.names, name, written)
	return name, nil
}

func (s *stage) write(name string, node *yaml.Node) error {
	// Kustomize takes a patch that starts with a bracket for strict JSON.
	block := *node
	block.Style = 0
	text, err := yaml.Marshal(&block)
	if err != nil {
		return err
	}
	s.bytes += len(text)
	if s.bytes > maxStagedBytes {
		return fmt.Errorf("its objects and patches come to more than %d MiB", maxStagedBytes>>20)
	}
	return s.files.WriteFile(name, text)
}

// add stages a value as a file, and returns its name.
func (s *stage) add(into, written string, node *yaml.Node) (*yaml.Node, error) {
	name, err := s.name(written)
	if err == nil {
		err = s.write(path.Join(into, name), node)
	}
	return yamledit.Text(name), err
}

// pick returns a mapping of those of the keys that are set.
func pick(mapping *yaml.Node, keys ...string) *yaml.Node {
	out := yamledit.Mapping()
	for _, key := range keys {
		if value := yamlnode.At(mapping, key); !yamlnode.IsNull(value) {
			put(out, key, value)
		}
	}
	return out
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, yamledit.Text(key), value)
}

func (s *stage) kustomization(folder, into string, parent *layer) error {
	k, err := s.repo.kustomization(folder)
	if err != nil {
		return err
	}
	for outer := parent; outer != nil; outer = outer.parent {
		if outer.file == k.file {
			return fmt.Errorf("%s builds on itself", k.file)
		}
	}
	l := &layer{document: k, parent: parent}
	s.customSchema = s.customSchema || yamlnode.At(k.node, "openapi") != nil
	staged := pick(k.node, "apiVersion", "kind", "namespace", "namePrefix", "nameSuffix", "commonAnnotations")
	labels := yamledit.List(slices.Clone(yamlnode.Items(yamlnode.At(k.node, "labels")))...)
	if common := yamlnode.At(k.node, "commonLabels"); !yamlnode.IsNull(common) {
		labels.Content = append(labels.Content, yamledit.Mapping(yamledit.Text("pairs"), common))
	}
	put(staged, "labels", labels)
	for _, list := range []struct {
		key   string
		from  []string
		stage func(l *layer, into string, entry document) ([]*yaml.Node, error)
	}{
		{"resources", includeLists[:2], s.resource},
		{"components", includeLists[2:], s.resource},
		{"patches", patchLists, s.patch},
		{"replicas", []string{"replicas"}, s.replicas},
		{"replacements", []string{"replacements"}, s.replacement},
		{"transformers", []string{"transformers"}, s.transformer},
	} {
		items := yamledit.List()
		for _, entry := range k.lists(list.from...) {
			added, err := list.stage(l, into, entry)
			if err != nil {
				return err
			}
			items.Content = append(items.Content, added...)
		}
		put(staged, list.key, items)
	}
	s.layers = append(s.layers, l)
	return s.write(path.Join(into, "kustomization.yaml"), staged)
}

func (s *stage) resource(l *layer, into string, entry document) (names []*yaml.Node, err error) {
	if s.repo.isRemote(l.folder(), entry.node.Value) {
		return nil, nil
	}
	written := join(l.folder(), entry.node.Value)
	isFolder, err := s.repo.stat(written)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.file, err)
	}
	if isFolder {
		name, err := s.name(written)
		if err != nil {
			return nil, err
		}
		return []*yaml.Node{yamledit.Text(name)}, s.kustomization(written, path.Join(into, name), l)
	}
	file, err := s.repo.open(written)
	if err != nil {
		return nil, err
	}
	for _, object := range file.objects() {
		// A Secret's data could end up in an error, and a definition is only slow.
		staged := pick(object.node, "apiVersion", "kind", "metadata")
		if kind := kindOf(object.node); kind != "Secret" && kind != "CustomResourceDefinition" {
			staged.Content = slices.Clone(object.node.Content)
		}
		put(staged, originKey, yamledit.Number(len(s.origins)))
		s.origins = append(s.origins, origin{object, l})
		name, err := s.add(into, written, staged)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// transformer leaves out what a plug-in does, and refuses where that could matter.
func (s *stage) transformer(l *layer, _ string, entry document) ([]*yaml.Node, error) {
	text := entry.node.Value
	for _, name := range s.repo.dependencies(join(l.folder(), text)).files {
		if !isKustomizationFile(name) {
			more, _ := s.repo.text(name)
			text += more
		}
	}
	if setsSize(text) || strings.Contains(text, "Patch") {
		return nil, fmt.Errorf("%s has transformers that may set sizes, and those are not run; move that to patches or replicas", l.file)
	}
	return nil, nil
}

const (
	// maxBuildTime is for all the builds of one read or edit. Other policies' builds wait meanwhile.
	maxBuildTime = time.Minute
	// maxPatchWork caps patches times objects, since nothing can stop Kustomize once it has read its
	// files. A patch takes about 0.3 ms for each object that it matches, and as much again for each bytesPerObject of it.
	maxPatchWork   = 200_000
	bytesPerObject = 4 << 10
)

var errSlowBuild = fmt.Errorf("building it takes more than %.0f seconds", maxBuildTime.Seconds())

func (r *repository) outOfTime() bool { return r.buildTime > maxBuildTime }

func (s *stage) checkPatchWork() error {
	patches := 0
	for _, l := range s.layers {
		patches += len(l.patches)
	}
	if objects := len(s.origins) + s.bytes/bytesPerObject; patches*objects > maxPatchWork {
		return fmt.Errorf("its %d patches times its %d objects, with one more for each %d KiB, come to more than %d", patches, objects, bytesPerObject>>10, maxPatchWork)
	}
	return nil
}

// timedFiles ends a build at the next file that it reads. Each object is staged as a file of its own.
type timedFiles struct {
	filesys.FileSystem
	deadline time.Time
}

func (f timedFiles) ReadFile(name string) ([]byte, error) {
	if time.Now().After(f.deadline) {
		return nil, errSlowBuild
	}
	return f.FileSystem.ReadFile(name)
}
