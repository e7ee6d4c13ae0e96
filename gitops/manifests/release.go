package manifests

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/appset"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

const (
	helmRelease    = "HelmRelease"
	application    = "Application"
	applicationSet = "ApplicationSet"
)

// release is what a HelmRelease, or one source of an Application, says of a Helm release.
type release struct {
	// object is the HelmRelease or Application, and owner the kind of what is written: that, or an ApplicationSet.
	// Both are empty for a values file that nothing refers to.
	object *yaml.Node
	owner  string
	// settings leads from the object to the mapping that has the values.
	settings yamledit.Path
	// name, namespace and cluster are empty if they are not known.
	name, namespace, cluster string
	// chart is the chart's name, and folder its folder or archive in this repository, if it is there.
	chart, folder string
	// files are the values files of this repository, the last of which wins. With noDefaults they replace the chart's own.
	files      []string
	noDefaults bool
	// elsewhere says that a values file is outside the repository, and overridden that it comes after the others.
	elsewhere, overridden bool
	// open says that it stands for any number of generated Applications. Its files may then have appset.Unknown in them.
	open bool
	// broken says why its ApplicationSet could not be worked out.
	broken error
	// plain is set, in place of all about Helm, for an Application's folder of manifests or its overlay.
	plain string
}

// releases returns the Helm releases of a HelmRelease, an Application or an ApplicationSet.
func (r *repository) releases(object *yaml.Node) []release {
	helm, _ := partition(r.deployments(object), func(one release) bool { return one.plain == "" })
	return helm
}

// deployments is releases with the plain sources too.
func (r *repository) deployments(object *yaml.Node) []release {
	switch kindOf(object) + "." + groupOf(object) {
	case helmRelease + ".helm.toolkit.fluxcd.io":
		return []release{r.fluxRelease(object)}
	case application + ".argoproj.io":
		return r.argoSources(release{object: object, owner: application})
	case applicationSet + ".argoproj.io":
		return r.generated(object)
	}
	return nil
}

func (r *repository) fluxRelease(object *yaml.Node) release {
	spec := document{node: object}.at(yamledit.Key("spec"))
	namespace, chart := yamlnode.TextAt(spec.node, "targetNamespace"), spec.at(yamledit.Keys("chart", "spec")...)
	one := release{
		object: object, owner: helmRelease, settings: spec.path,
		name:      cmp.Or(yamlnode.TextAt(spec.node, "releaseName"), strings.TrimPrefix(namespace+"-"+nameOf(object), "-")),
		namespace: cmp.Or(namespace, yamlnode.TextAt(object, "metadata", "namespace")),
		chart:     path.Base(cmp.Or(yamlnode.TextAt(chart.node, "chart"), yamlnode.TextAt(spec.node, "chartRef", "name"))),
	}
	if folder := path.Clean(yamlnode.TextAt(chart.node, "chart")); yamlnode.TextAt(chart.node, "sourceRef", "kind") == "GitRepository" && r.hasChart(folder) {
		one.useChart(r, folder)
		if files := chart.lists("valuesFiles"); len(files) > 0 && !isArchive(folder) {
			one.files, one.noDefaults = nil, true
			for _, file := range files {
				one.addFile(r, path.Clean(file.node.Value), yamlnode.TextAt(chart.node, "ignoreMissingValuesFiles") == "true")
			}
		}
	}
	return one
}

// known drops a text that is not known in full.
func known(text string) string {
	if strings.Contains(text, appset.Unknown) {
		return ""
	}
	return text
}

// argoSources fills in a copy of the release for each source of its Application.
func (r *repository) argoSources(common release) (all []release) {
	spec := document{node: common.object}.at(yamledit.Key("spec"))
	destination := yamlnode.At(spec.node, "destination")
	common.namespace = known(yamlnode.TextAt(destination, "namespace"))
	common.cluster = known(cmp.Or(yamlnode.TextAt(destination, "server"), yamlnode.TextAt(destination, "name")))
	sources := spec.lists("sources")
	if len(sources) == 0 {
		sources = []document{spec.at(yamledit.Key("source"))}
	}
	for _, source := range sources {
		one, helm := common, source.at(yamledit.Key("helm"))
		chart, folder := yamlnode.TextAt(source.node, "chart"), yamlnode.TextAt(source.node, "path")
		one.name, one.chart, one.settings = known(cmp.Or(yamlnode.TextAt(helm.node, "releaseName"), nameOf(one.object))), path.Base(cmp.Or(chart, folder)), helm.path
		switch {
		case chart == "" && folder != "" && r.isChart(path.Clean(folder)):
			one.useChart(r, path.Clean(folder))
		case chart == "" && helm.node == nil && folder == "":
			continue
		case chart == "" && helm.node == nil:
			one.plain = path.Clean(folder)
		}
		for _, file := range helm.lists("valueFiles") {
			optional := yamlnode.TextAt(helm.node, "ignoreMissingValueFiles") == "true"
			// A path is from the root of the source that $name refers to, or else from the chart.
			switch first, rest, _ := strings.Cut(file.node.Value, "/"); {
			case strings.HasPrefix(first, "$"), first == "" && one.folder != "":
				one.addFile(r, path.Clean(rest), optional)
			case one.folder != "" || chart == "" && known(folder) != folder:
				one.addFile(r, path.Join(folder, file.node.Value), optional)
			default:
				one.elsewhere, one.overridden = true, true
			}
		}
		all = append(all, one)
	}
	return all
}

// useChart says where the chart is, and puts its defaults before the other files.
func (one *release) useChart(r *repository, folder string) {
	one.folder, one.chart = folder, r.chartName(folder)
	if defaults := path.Join(folder, "values.yaml"); r.hasFile(defaults) && !slices.Contains(one.files, defaults) {
		one.files = slices.Concat([]string{defaults}, one.files)
	}
}

func (one *release) addFile(r *repository, name string, optional bool) {
	if r.hasFile(name) || known(name) == "" {
		one.files, one.overridden = append(one.files, name), false
	} else if !optional || strings.Contains(name, "*") {
		one.elsewhere, one.overridden = true, true
	}
}

func (one release) String() string {
	if one.open {
		return "the Applications " + strings.ReplaceAll(nameOf(one.object), appset.Unknown, "*")
	}
	return kindOf(one.object) + " " + nameOf(one.object)
}

// newValues takes the chart that the policy names, if it names one.
func (s *search) newValues(one release, title string) *values {
	// It may be only a copy of the one that is deployed, so its defaults are not among the files that may be edited.
	if s.helm.Chart != "" {
		one.folder = path.Clean(s.helm.Chart)
		one.chart = s.repo.chartName(one.folder)
	}
	files := slices.DeleteFunc(slices.Clone(one.files), func(name string) bool { return known(name) == "" })
	one.files, one.elsewhere = files, one.elsewhere || len(files) < len(one.files)
	return &values{repo: s.repo, release: one, title: title}
}

// mayRelease says that one of a file's objects, as it is written, may make the target once an overlay has renamed it.
func (s *search) mayRelease(file string, objects []outline) bool {
	names, seek := s.target.Name+" "+s.target.Release+" "+s.helm.Release, false
	for _, object := range objects {
		for _, one := range object.releases {
			if one.renames || strings.Contains(names, object.name) || strings.Contains(names, one.name) {
				return true
			}
			seek = seek || s.seeksMention(cmp.Or(s.helm.Chart, one.folder), one.namespace)
		}
	}
	if !seek {
		return false
	}
	written, _ := s.repo.open(file)
	return slices.ContainsFunc(written.objects(), func(object document) bool {
		return slices.ContainsFunc(s.repo.releases(object.node), func(one release) bool { return s.mentionsTarget(s.newValues(one, "")) })
	})
}

// mayMake rules out a release, as it is deployed, by its namespace and names alone. It leaves the rest to rankOf.
func (s *search) mayMake(one releaseOutline) bool {
	switch {
	case !s.target.inNamespace(one.namespace):
		return false
	case one.name == "":
		return true
	case s.helm.Release != "":
		return s.helm.Release == one.object
	}
	// Argo CD may put the Application's name in the label that charts use for the release's.
	return s.target.Release == "" || s.target.Release == one.name || s.target.Release == one.object
}

// seeksMention says that nothing names the target's release, so a release with a chart in this folder may be it.
func (s *search) seeksMention(folder, namespace string) bool {
	return folder != "" && s.target.Release == "" && s.helm.Release == "" && s.target.inNamespace(namespace)
}

// mentionsTarget says that a chart in the repository, or a value for it, has the target's name in it.
// Such a release is worth rendering even though its own name is no part of the target's.
func (s *search) mentionsTarget(v *values) bool {
	if !s.seeksMention(v.folder, v.namespace) {
		return false
	}
	mentions, ok := s.mentions[v.folder]
	if !ok {
		chart, _ := s.repo.chart(v.folder)
		mentions = slices.ContainsFunc(slices.Collect(maps.Values(chart.Files)), func(file []byte) bool { return bytes.Contains(file, []byte(s.target.Name)) })
		s.mentions[v.folder] = mentions
	}
	if given, err := v.given(); !mentions && err == nil {
		text, _ := toYAML(given)
		return bytes.Contains(text, []byte(s.target.Name))
	}
	return mentions
}

func (s *search) releasesIn(from source, index yamledit.Index, object *yaml.Node) (matches []match) {
	releases := s.repo.releases(object)
	for _, one := range releases {
		if !s.mayMake(one.outline()) {
			continue
		}
		v := s.newValues(one, fmt.Sprintf("%s in %s", one, from))
		v.holder, v.index, v.siblings = from, index, releases
		if one.owner == applicationSet {
			v.title = fmt.Sprintf("%s of ApplicationSet %s in %s", one, nameOf(object), from)
		}
		siblings, _ := partition(releases, func(other release) bool { return other.object == one.object })
		if rank, belongs := s.rankOf(v, len(siblings) == 1); belongs {
			matches = append(matches, match{v.title, rank, func() (place, error) { return s.helmPlace(v) }})
		}
	}
	return matches
}

// rankOf says whether a release that mayMake has passed may be the one that makes the target. alone says that its Application has no other.
func (s *search) rankOf(v *values, alone bool) (_ rank, belongs bool) {
	// A broken values file is reported if this turns out to be the place.
	tree, _ := v.tree()
	part, byName := chartValues{document{node: tree}, v.chart}.partOf(v.name, s.target.Name)
	rank, object := rankRelease, nameOf(v.object)
	if part != "" && (byName || s.target.Name != v.chart) {
		rank = rankPartOfRelease
	}
	switch {
	case v.name == "":
		pattern := appset.FilePattern(cmp.Or(yamlnode.TextAt(yamledit.Find(v.object, v.settings), "releaseName"), object))
		return rankPartOfRelease, pattern.MatchString(cmp.Or(s.helm.Release, s.target.Release, s.target.Name))
	case s.helm.Release != "":
		belongs = byName || alone || v.folder != ""
	case s.target.Release != "":
		belongs = s.target.Release == v.name || byName || alone || v.folder != ""
	default:
		belongs = byName || s.mentionsTarget(v)
	}
	if !belongs || v.folder == "" || v.open {
		return rank, belongs
	}
	r := s.rendered(v)
	if r.lacksTarget() {
		s.hint = " (" + r.notMade() + ")"
		return rank, false
	}
	if r.size != nil {
		return rankRelease, true
	}
	return rank, byName || s.helm.Release != "" || s.target.Release != ""
}

// valuesFile is a file of values that the search has led to. named says that the policy names this very file.
func (s *search) valuesFile(name string, named bool) match {
	refuse := func(err error) match { return match{name, rankValues, func() (place, error) { return place{}, err }} }
	around := s.repo.chartAround(name)
	if outer := s.repo.chartAround(around); around != "" && outer != "" && path.Dir(around) == path.Join(outer, "charts") {
		return refuse(fmt.Errorf("%s belongs to a subchart of %s, which may override it; set spec.gitops.path to values of that chart", name, outer))
	}
	users, err := s.repo.usersOf(name)
	if err != nil {
		return refuse(err)
	}
	one, rank := release{chart: path.Base(path.Dir(name)), files: []string{name}}, rankValues
	if len(users) > 0 {
		one, err = s.soleUser(name, users, named)
		if err != nil {
			return refuse(err)
		}
		if one.files[len(one.files)-1] == name {
			rank = rankUsedValues
		}
	}
	if one.folder == "" && around != "" && (one.object == nil || one.open) {
		one.useChart(s.repo, around)
	}
	one.name = cmp.Or(one.name, s.helm.Release, s.target.Release)
	v := s.newValues(one, "the Helm values "+name)
	v.pinned = name
	return match{name, rank, func() (place, error) { return s.helmPlace(v) }}
}

// valuesFiles returns the files that may be the target's values: those in the folder that was
// chosen, and those in a folder whose name is part of the target's or its release's.
func (s *search) valuesFiles(files []string, folder string, chosen bool) (matches []match) {
	names := "-" + s.target.Name + "-" + s.target.Release + "-"
	for _, name := range files {
		in := path.Dir(name)
		if !strings.Contains(path.Base(name), "values") || path.Ext(name) == ".json" || s.helm.Release != "" && (!chosen || in != folder) {
			continue
		}
		named := slices.ContainsFunc(strings.Split(in, "/"), func(step string) bool { return strings.Contains(names, "-"+step+"-") })
		if !named && (in != folder || !chosen && !s.repo.isChart(in)) {
			continue
		}
		if file, _ := s.repo.open(name); len(file.objects()) == 0 || nameOf(file.objects()[0].node) == "" {
			matches = append(matches, s.valuesFile(name, false))
		}
	}
	return matches
}

// bareCharts returns the values of the charts that nothing in the repository deploys, and whose name is part of the target's or its release's.
func (s *search) bareCharts(files []string) (matches []match) {
	names := "-" + s.target.Name + "-" + s.helm.Release + "-"
	for _, name := range files {
		in := path.Dir(name)
		if !strings.Contains(path.Base(name), "values") || path.Ext(name) == ".json" || !s.repo.isChart(in) {
			continue
		}
		named := in == "." || strings.Contains(names, "-"+path.Base(in)+"-") || strings.Contains(names, "-"+s.repo.chartName(in)+"-")
		if users, err := s.repo.usersOf(path.Join(in, "values.yaml")); named && err == nil && len(users) == 0 {
			matches = append(matches, s.valuesFile(name, false))
		}
	}
	return matches
}
