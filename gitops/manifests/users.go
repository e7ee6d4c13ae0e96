package manifests

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trimtab-autoscaler/trimtab/gitops/internal/appset"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/yamledit"
	"github.com/trimtab-autoscaler/trimtab/internal/format/yamlnode"
)

// allDeployments returns those of every HelmRelease, Application and ApplicationSet in the repository, as they are written.
func (r *repository) allDeployments() ([]release, error) {
	if r.deployed != nil {
		return r.deployed, nil
	}
	files, err := r.filesUnder(".")
	if err != nil {
		return nil, err
	}
	r.deployed = []release{}
	for _, name := range files {
		if text, _ := r.text(name); strings.Contains(text, "argoproj.io") || strings.Contains(text, "GitRepository") {
			objects, _ := r.objectsIn(name)
			for _, object := range objects {
				if found := r.deployments(object); len(found) > 0 {
					r.deployed, r.held = append(r.deployed, found...), r.held+treeBytes(object)+entryBytes*len(found)
				}
			}
		}
	}
	return r.deployed, nil
}

// stands says that a path in a release, which may be known only in part, may be this one. A path of which nothing is known is none.
func stands(written, name string) bool {
	if known(written) != "" {
		return written == name
	}
	return written != appset.Unknown && appset.FilePattern(written).MatchString(name)
}

// usersOf returns the releases that take values from a file, each with that file's name among its files.
func (r *repository) usersOf(name string) ([]release, error) {
	all, err := r.allDeployments()
	return usersAmong(all, name), err
}

func usersAmong(all []release, name string) (users []release) {
	for _, one := range all {
		if i := slices.IndexFunc(one.files, func(written string) bool { return stands(written, name) }); i >= 0 {
			one.files = slices.Clone(one.files)
			one.files[i] = name
			users = append(users, one)
		}
	}
	return users
}

func namesOf(releases []release) string {
	var names []string
	for _, one := range releases {
		names = append(names, one.String())
	}
	return shortList(names)
}

// soleUser returns the target's among the users of a file or folder, and fails if an edit would reach
// others. If the policy names the place, they may be copies of the same workload in other clusters.
func (s *search) soleUser(name string, users []release, named bool) (release, error) {
	own, _ := partition(users, func(one release) bool { return s.target.inNamespace(one.namespace) })
	if wanted := cmp.Or(s.helm.Release, s.target.Release); wanted != "" {
		if byName, _ := partition(own, func(one release) bool { return one.name == wanted || nameOf(one.object) == wanted }); len(byName) > 0 {
			own = byName
		}
	}
	if len(own) == 0 {
		return release{}, fmt.Errorf("%s is deployed by %s, but not to namespace %s; set spec.gitops.path to the files of %s", name, namesOf(users), s.target.Namespace, s.target)
	}
	first := own[0]
	isCopy := func(one release) bool {
		return s.target.inNamespace(one.namespace) && (one.cluster != first.cluster || one.cluster == "" && one.open || nameOf(one.object) == nameOf(first.object))
	}
	switch _, others := partition(users, isCopy); {
	case len(others) > 0:
		return first, fmt.Errorf("%s is shared by %s, so an edit would size other workloads too; give %s a values file or an overlay of its own", name, namesOf(users), s.target)
	case !named && (len(users) > 1 || first.open):
		return first, fmt.Errorf("%s is shared by %s; give each its own, or to size this workload in all their clusters set spec.gitops.path to %[1]s", name, namesOf(users))
	}
	return first, nil
}

// generatedUsers returns the generated Applications that deploy a manifest file or an overlay, and the folder that they name.
func (r *repository) generatedUsers(from source, object *yaml.Node) (folder string, users []release) {
	// In a repository that is too large to search, the policy has had to name the place.
	all, _ := r.allDeployments()
	for _, one := range all {
		if one.plain == "" || one.owner != applicationSet {
			continue
		}
		folders := []string{folderOf(from)}
		_, isFile := from.(manifestFile)
		recurses := isFile && yamlnode.TextAt(yamledit.Find(one.object, one.settings[:len(one.settings)-1]), "directory", "recurse") == "true"
		for recurses && folders[0] != "." {
			folders = slices.Insert(folders, 0, path.Dir(folders[0]))
		}
		// An Application's own namespace is only for objects that name none.
		if yamlnode.TextAt(object, "metadata", "namespace") != "" {
			one.namespace = ""
		}
		if i := slices.IndexFunc(folders, func(name string) bool { return stands(one.plain, name) }); i >= 0 {
			folder, users = folders[i], append(users, one)
		}
	}
	return folder, users
}

// folderOf returns an overlay's folder, or the one that a manifest file is in.
func folderOf(from source) string {
	if o, ok := from.(*overlay); ok {
		return o.top
	}
	return path.Dir(from.String())
}

// deployedElsewhere says that ApplicationSets deploy an object only to other namespaces than the target's.
// It spares the search of the whole repository where the policy names this very place.
func (s *search) deployedElsewhere(from source, object *yaml.Node) bool {
	if s.scope != "" && within(s.scope, folderOf(from)) {
		return false
	}
	folder, users := s.repo.generatedUsers(from, object)
	if len(users) == 0 || slices.ContainsFunc(users, func(one release) bool { return s.target.inNamespace(one.namespace) }) {
		return false
	}
	s.hint = fmt.Sprintf(" (%s is deployed only to other namespaces, by %s)", folder, namesOf(users))
	return true
}

// checkGenerated fails if an edit of an object would reach other generated Applications than the target's.
func (s *search) checkGenerated(from source, object *yaml.Node) error {
	folder, users := s.repo.generatedUsers(from, object)
	if len(users) == 0 {
		return nil
	}
	_, err := s.soleUser(folder, users, s.scope != "" && within(s.scope, folder))
	return err
}
