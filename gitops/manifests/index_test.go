package manifests_test

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/monorepo"
)

// watchedFiles records what is opened.
type watchedFiles struct {
	files  fs.FS
	opened map[string]int
}

func (w watchedFiles) Open(name string) (fs.File, error) {
	w.opened[name]++
	return w.files.Open(name)
}

func watch(texts map[string]string) watchedFiles {
	files := fstest.MapFS{}
	for name, content := range texts {
		files[name] = text(content)
	}
	return watchedFiles{files, map[string]int{}}
}

func serviceOf(layout monorepo.Layout, i int) manifests.Target {
	name := monorepo.Service(i)
	return manifests.Target{Kind: web.Kind, Namespace: monorepo.Namespace, Name: name, Containers: []string{"app"}, Release: layout.Release(name)}
}

func TestALaterPolicyOpensNoFileOfAnotherService(t *testing.T) {
	for _, layout := range monorepo.Layouts {
		t.Run(string(layout), func(t *testing.T) {
			files := watch(layout.Files(5))
			index := manifests.NewIndex(files)
			for _, i := range []int{0, 1, 3} {
				clear(files.opened)
				declared, err := index.Read(v1alpha1.GitLocation{}, serviceOf(layout, i))
				must(t, err)
				states(t, "the repository", declared.Size, parseSize("2 app=500m/256Mi/-/256Mi"))
				edits, err := index.Edit(v1alpha1.GitLocation{}, serviceOf(layout, i), parseSize("app=300m"))
				must(t, err)
				if names := slices.Collect(maps.Keys(edits)); len(names) != 1 || !strings.HasPrefix(names[0], "apps/"+monorepo.Service(i)+"/prod/") {
					t.Errorf("the edit of %s is in %q", monorepo.Service(i), names)
				}
			}
			for name := range files.opened {
				if !strings.Contains(name, monorepo.Service(3)) && !strings.HasPrefix(name, "charts/") && name != "argocd/services.yaml" {
					t.Errorf("%s was opened again", name)
				}
			}
		})
	}
}

func TestAnOverlayOfManyWorkloadsIsBuiltOnceForTheirPolicies(t *testing.T) {
	const services = 20
	texts := monorepo.Kustomize.Files(services)
	texts["kustomization.yaml"] = "resources:\n"
	for i := range services {
		texts["kustomization.yaml"] += "- apps/" + monorepo.Service(i) + "/prod\n"
	}
	files := watch(texts)
	index := manifests.NewIndex(files)
	for i := range services {
		declared, err := index.Read(v1alpha1.GitLocation{Path: "."}, serviceOf(monorepo.Kustomize, i))
		must(t, err)
		states(t, "the overlay", declared.Size, parseSize("2 app=500m/256Mi/-/256Mi"))
	}
	// Once for its outline, and once for the build.
	if times := files.opened["apps/"+monorepo.Service(1)+"/base/service.yaml"]; times > 2 {
		t.Errorf("a file was opened %d times", times)
	}
}

func TestEarlierSearchesAndEditsLeaveNoTraceInAnIndex(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		index, other := manifests.NewIndex(s.before), s.target()
		read := func() string {
			declared, err := index.Read(s.Where, s.target())
			return fmt.Sprint(facts(declared.Size), declared.Place, declared.Partial, declared.LeftOut, err)
		}
		first := read()
		other.Name, other.Namespace, other.Release = "other", "elsewhere", "other"
		_, _ = index.Read(v1alpha1.GitLocation{}, other) // Only what it leaves behind matters.
		s.editIn(t, index)
		if diff := cmp.Diff(first, read()); diff != "" {
			t.Error(diff)
		}
	})
}
