package manifests

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/internal/sandbox"
)

func manyObjects(objects, patches int) *repository {
	const object = "---\n{apiVersion: v1, kind: Service, metadata: {name: s%d}}\n"
	const patch = "- {target: {kind: Service}, patch: '{kind: Service, metadata: {name: any}}'}\n"
	var all strings.Builder
	for i := range objects {
		fmt.Fprintf(&all, object, i)
	}
	return newRepository(NewIndex(fstest.MapFS{
		"all.yaml":           {Data: []byte(all.String())},
		"kustomization.yaml": {Data: []byte("resources: [all.yaml]\npatches:\n" + strings.Repeat(patch, patches))},
	}))
}

func TestABuildThatWouldTakeTooLongIsRefused(t *testing.T) {
	if _, err := buildOverlay(manyObjects(500, 401), "."); !strings.Contains(fmt.Sprint(err), "more than 200000") {
		t.Errorf("many patches on many objects: got %v", err)
	}
	repo := manyObjects(2, 1)
	if _, err := buildOverlay(repo, "."); err != nil || repo.buildTime == 0 {
		t.Fatalf("a small build: got %v after %v", err, repo.buildTime)
	}
	repo.buildTime += maxBuildTime
	if _, err := buildOverlay(repo, "."); !errors.Is(err, errSlowBuild) {
		t.Errorf("a build with no time left: got %v", err)
	}
}

func TestTemplatesShareOneLimitOfTimeAndAreNotRunTwice(t *testing.T) {
	files := fstest.MapFS{
		"Chart.yaml":          {Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
		"values.yaml":         {Data: []byte("run: " + rand.Text())},
		"templates/loop.yaml": {Data: []byte("{{ range 1000000 }}{{ range 1000000 }}{{ end }}{{ end }}")},
	}
	for _, spent := range []time.Duration{maxTemplateTime - time.Second/2, 0} {
		repo := newRepository(NewIndex(files))
		repo.templateTime = spent
		if _, err := find(repo, v1alpha1.GitLocation{}, Target{Name: "web"}); !errors.Is(err, sandbox.ErrLimit) {
			t.Errorf("after %v: got %v", spent, err)
		}
		if spent == 0 && repo.templateTime != 0 {
			t.Errorf("the same chart ran again, for %v", repo.templateTime)
		}
	}
}
