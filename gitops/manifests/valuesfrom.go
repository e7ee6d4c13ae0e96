package manifests

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

const configMapKind = "ConfigMap"

// referenced is what a HelmRelease's valuesFrom adds to its values. None of it is ever edited.
type referenced struct {
	layers, parameters []document
	// unseen names the first whole set of values that the repository does not have, and unseenKeys are single values of that sort.
	unseen     string
	unseenKeys []yamledit.Path
}

// configMap is a ConfigMap as it is written, or an entry of a kustomization's configMapGenerator.
type configMap struct {
	document
	name, namespace string
}

func (v *values) valuesFrom() *referenced {
	if v.from != nil {
		return v.from
	}
	v.from = &referenced{}
	if v.owner != helmRelease {
		return v.from
	}
	for _, reference := range (document{node: v.object}).at(v.settings...).lists("valuesFrom") {
		field := func(key string) string { return yamlnode.TextAt(reference.node, key) }
		text, seen := "", false
		if field("kind") == configMapKind {
			text, seen = v.configMapText(field("name"), cmp.Or(field("valuesKey"), "values.yaml"))
		}
		title, key := field("kind")+" "+field("name"), field("targetPath")
		switch tree, err := parseJSON([]byte(text)); {
		case seen && key != "":
			parameter := yamledit.Mapping(yamledit.Text("name"), yamledit.Text(key), yamledit.Text("value"), yamledit.Text(text))
			v.from.parameters = append(v.from.parameters, document{file: title, node: parameter})
		case key != "":
			v.from.unseenKeys = append(v.from.unseenKeys, parseKey(key))
		case seen && err == nil && (yamlnode.IsNull(tree) || tree.Kind == yaml.MappingNode):
			v.from.layers = append(v.from.layers, document{file: title, node: tree})
		default:
			v.from.unseen = cmp.Or(v.from.unseen, title)
		}
	}
	return v.from
}

// unseenValues names values that the release is given and that cannot be read, or returns nothing.
func (v *values) unseenValues() string {
	if v.elsewhere {
		return "a values file"
	}
	return v.valuesFrom().unseen
}

// configMapText takes the ConfigMap from the HelmRelease's own overlay, where the last layer wins, or
// else from the whole repository, if just one there has the name.
func (v *values) configMapText(name, key string) (text string, seen bool) {
	namespace := yamlnode.TextAt(v.object, "metadata", "namespace")
	isIt := func(c configMap) bool {
		return c.name == name && (namespace == "" || c.namespace == "" || c.namespace == namespace)
	}
	var found []configMap
	if o, ok := v.holder.(*overlay); ok {
		found, _ = partition(o.built.configMaps(), isIt)
	}
	if len(found) == 0 {
		found, _ = partition(v.repo.configMapsNamed(name), isIt)
		if len(found) != 1 {
			return "", false
		}
	}
	for _, c := range slices.Backward(found) {
		text, seen = c.text(v.repo, key)
		if seen || yamlnode.TextAt(c.node, "behavior") != "merge" {
			break
		}
	}
	return text, seen
}

func (b build) configMaps() (all []configMap) {
	for i, object := range b.objects.Content {
		if kindOf(object) == configMapKind {
			// A reference is not renamed with its ConfigMap, so it has the name that is written.
			all = append(all, configMap{document{node: object}, nameOf(b.origins[i].node), yamlnode.TextAt(object, "metadata", "namespace")})
		}
	}
	for _, l := range b.layers {
		all = append(all, generatedBy(l.document, "")...)
	}
	return all
}

func generatedBy(kustomization document, namespace string) (all []configMap) {
	for _, entry := range kustomization.lists("configMapGenerator") {
		all = append(all, configMap{entry, yamlnode.TextAt(entry.node, "name"), cmp.Or(namespace, yamlnode.TextAt(entry.node, "namespace"))})
	}
	return all
}

// configMapsNamed returns all the ConfigMaps of the files that have one of this name.
func (r *repository) configMapsNamed(name string) (all []configMap) {
	if r.configMapFiles == nil {
		r.indexConfigMaps()
	}
	for _, name := range slices.Compact(slices.Clone(r.configMapFiles[name])) {
		file, _ := r.open(name)
		all = append(all, configMapsIn(file)...)
	}
	return all
}

func (r *repository) indexConfigMaps() {
	r.configMapFiles = map[string][]string{}
	// In a repository that is too large to search, none is seen.
	files, _ := r.filesUnder(".")
	for _, name := range files {
		if text, _ := r.text(name); strings.Contains(text, configMapKind) || isKustomizationFile(name) {
			tree, _ := r.parse(name)
			for _, c := range configMapsIn(document{file: name, node: tree}) {
				r.configMapFiles[c.name], r.held = append(r.configMapFiles[c.name], name), r.held+entryBytes
			}
		}
	}
}

func configMapsIn(file document) []configMap {
	first := file.at(yamledit.Index(0))
	all := generatedBy(first, yamlnode.TextAt(first.node, "namespace"))
	for _, object := range file.objects() {
		if kindOf(object.node) == configMapKind {
			all = append(all, configMap{object, nameOf(object.node), yamlnode.TextAt(object.node, "metadata", "namespace")})
		}
	}
	return all
}

// text returns a key's value, unless that is encrypted or has one of Flux's variables in it.
func (c configMap) text(repo *repository, key string) (text string, seen bool) {
	if value := yamlnode.At(c.node, "data", key); value != nil {
		text, seen = value.Value, true
	}
	for _, literal := range c.lists("literals") {
		if value, ok := strings.CutPrefix(literal.node.Value, key+"="); ok {
			text, seen = strings.Trim(value, `"'`), true
		}
	}
	for _, file := range c.lists("files") {
		own, name, hasKey := strings.Cut(file.node.Value, "=")
		if !hasKey {
			own, name = path.Base(own), own
		}
		if own == key {
			content, err := repo.text(join(path.Dir(c.file), name))
			text, seen = content, err == nil
		}
	}
	return text, seen && !strings.Contains(text, "ENC[") && !strings.Contains(text, "${")
}
