package manifests

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

// search looks for a target's place.
type search struct {
	repo   *repository
	target Target
	helm   v1alpha1.HelmLocation
	// scope is the policy's path, cleaned, or empty if it has none.
	scope string
	// mentions remembers, by a chart's folder, whether its files have the target's name.
	mentions map[string]bool
	// hint may be why nothing is found.
	hint string
}

// match is a place that may be the target's. Its place is worked out only if it is the sole best match.
type match struct {
	name string
	// rank puts more certain matches first. Only those of the best rank count.
	rank  rank
	place func() (place, error)
}

type rank int

const (
	rankObject rank = iota
	rankRelease
	// rankPartOfRelease is a release whose name only starts the target's.
	rankPartOfRelease
	// rankUsedValues is a values file that is the last of one release, which may make the target.
	rankUsedValues
	rankValues
)

func find(repo *repository, where v1alpha1.GitLocation, target Target) (place, error) {
	s := search{repo: repo, target: target, mentions: map[string]bool{}}
	if where.Helm != nil {
		s.helm = *where.Helm
	}
	if chart := path.Clean(s.helm.Chart); s.helm.Chart != "" && !repo.hasChart(chart) {
		return place{}, fmt.Errorf("spec.gitops.helm.chart: %s is neither a folder with a Chart.yaml nor a .tgz archive in the repository", chart)
	}
	scope := path.Clean(where.Path)
	isFolder, err := repo.stat(scope)
	if err != nil {
		return place{}, fmt.Errorf("spec.gitops.path: %w", err)
	}
	if !isFolder && isKustomizationFile(scope) {
		scope, isFolder = path.Dir(scope), true
	}
	if where.Path != "" {
		s.scope = scope
	}
	var matches []match
	if isFolder {
		matches, err = s.inFolder(scope, where.Path != "")
	} else {
		matches, err = s.inFile(scope)
	}
	if err != nil {
		return place{}, err
	}
	if len(matches) == 0 {
		if scope == "." {
			scope = "the repository"
		}
		fix := "set spec.gitops.path to its manifest, overlay or values file"
		if s.helm.Release == "" {
			fix += ", or spec.gitops.helm.release to the HelmRelease or Application that makes it"
		} else {
			s.hint = cmp.Or(s.hint, fmt.Sprintf(" (no HelmRelease or Application %.80q makes it)", s.helm.Release))
		}
		return place{}, fmt.Errorf("nothing in %s declares %s%s; %s", scope, target, s.hint, fix)
	}
	return s.only(matches)
}

func (s *search) only(matches []match) (place, error) {
	best := slices.MinFunc(matches, func(a, b match) int { return cmp.Compare(a.rank, b.rank) })
	var names []string
	for _, m := range matches {
		if m.rank == best.rank {
			names = append(names, m.name)
		}
	}
	if len(names) == 1 {
		return best.place()
	}
	fix := "set spec.gitops.path to the one that is deployed"
	if s.helm.Release == "" && (best.rank == rankRelease || best.rank == rankPartOfRelease) {
		fix += ", or spec.gitops.helm.release to its name"
	}
	return place{}, fmt.Errorf("%s may be declared in %d places: %s; %s", s.target, len(names), shortList(names), fix)
}

// shortList keeps a list short enough for a condition.
func shortList(names []string) string {
	const maxShown = 5
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
	}
	return strings.Join(names, ", ")
}

// inFile takes a file with no objects for Helm values.
func (s *search) inFile(name string) ([]match, error) {
	file, err := s.repo.open(name)
	if err != nil {
		return nil, err
	}
	isObject := func(d document) bool { return nameOf(d.node) != "" }
	if slices.ContainsFunc(file.objects(), isObject) {
		return s.in(manifestFile{s.repo, name})
	}
	if documents := file.items(); len(documents) > 0 && documents[0].node.Kind != yaml.MappingNode && !yamlnode.IsNull(documents[0].node) {
		return nil, fmt.Errorf("%s is neither a manifest nor Helm values; if it is a patch, set spec.gitops.path to its overlay's folder", name)
	}
	return []match{s.valuesFile(name, true)}, nil
}

func (s *search) inFolder(folder string, chosen bool) ([]match, error) {
	all, err := s.repo.layoutOf(folder)
	if err != nil {
		return nil, err
	}
	files, tops := all.files, all.tops
	if chosen && s.repo.kustomizationIn(folder) != "" {
		// Whatever lies beside or below an overlay that was named is not deployed with it.
		if matches, err := s.inOverlay(folder); err != nil || len(matches) > 0 {
			return matches, err
		}
		tops = slices.DeleteFunc(slices.Clone(tops), func(top string) bool { return top == folder })
	}
	var matches []match
	for _, top := range tops {
		found, err := s.inOverlay(top)
		if err != nil {
			return nil, err
		}
		matches = append(matches, found...)
	}
	for _, name := range files {
		if all.used[name] || !s.mayDeclare(name) {
			continue
		}
		found, err := s.in(manifestFile{s.repo, name})
		if err != nil {
			return nil, err
		}
		matches = append(matches, found...)
	}
	matches = append(matches, s.valuesFiles(files, folder, chosen)...)
	if len(matches) == 0 && s.helm.Release != "" {
		return s.bareCharts(files), nil
	}
	return matches, nil
}

// mayDeclare is a cheap test, which spares parsing most files and building most overlays.
func (s *search) mayDeclare(name string) bool {
	file := s.repo.fileOutline(name, s.target.Kind.Kind)
	if file.unread != nil {
		s.hint = cmp.Or(s.hint, fmt.Sprintf(" (%v)", file.unread))
	}
	if file.malformed != nil {
		if text, _ := s.repo.text(name); strings.Contains(text, s.target.Name) {
			s.hint = fmt.Sprintf(" (%v)", file.malformed)
		}
	}
	// An overlay may add to a name, and give a release any name.
	return slices.ContainsFunc(file.objects, s.target.resembles) || s.mayRelease(name, file.objects)
}

func (s *search) inOverlay(top string) ([]match, error) {
	used := s.repo.dependencies(top)
	if !slices.ContainsFunc(used.files, s.mayDeclare) {
		if used.broken != nil {
			s.hint = cmp.Or(s.hint, fmt.Sprintf(" (%v)", used.broken))
		}
		if used.remote {
			s.hint = cmp.Or(s.hint, fmt.Sprintf(" (%s uses a remote base or chart, which is not fetched)", s.repo.kustomizationIn(top)))
		}
		return nil, nil
	}
	return s.in(&overlay{repo: s.repo, top: top})
}

// in looks among the objects of a manifest file or an overlay.
func (s *search) in(from source) (matches []match, err error) {
	outlines, err := s.repo.sourceOutline(from)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(outlines, s.target.resembles); i >= 0 && s.hint == "" {
		s.hint = fmt.Sprintf(" (%s has %.80q, of %.80q)", from, path.Join(outlines[i].namespace, outlines[i].name), outlines[i].apiVersion)
	}
	if !slices.ContainsFunc(outlines, func(o outline) bool {
		return s.target.resembles(o) && s.target.inNamespace(o.namespace) || slices.ContainsFunc(o.releases, s.mayMake)
	}) {
		return nil, nil
	}
	objects, err := from.tree()
	if err != nil {
		return nil, err
	}
	for _, index := range s.target.in(objects) {
		if s.deployedElsewhere(from, objects.Content[index]) {
			continue
		}
		matches = append(matches, match{from.String(), rankObject, func() (place, error) {
			if o, ok := from.(*overlay); ok && o.built.customSchema && s.target.Kind.Group != "apps" && s.target.Kind.Group != "batch" {
				return place{}, fmt.Errorf("%s merges patches by an openapi schema, which is not read; set spec.gitops.path to the file that sizes %s", from, s.target)
			}
			p, err := workloadPlace(from, objects, index, s.target)
			p.checkOwn = func() error { return s.checkGenerated(from, objects.Content[index]) }
			return p, err
		}})
	}
	for i, object := range objects.Content {
		matches = append(matches, s.releasesIn(from, yamledit.Index(i), object)...)
	}
	return matches, nil
}
