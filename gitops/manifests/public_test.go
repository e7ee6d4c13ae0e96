package manifests_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
)

// GITOPS_SAMPLES names a folder of files from podinfo, metrics-server and the Kubernetes autoscaler's examples.
func TestPublicFilesChangeOnlyInTheWantedLines(t *testing.T) {
	samples := os.Getenv("GITOPS_SAMPLES")
	if samples == "" {
		t.Skip("GITOPS_SAMPLES is not set")
	}
	const size = "=250m/96Mi/3/1Gi"
	for _, c := range []struct {
		folder, path, name, container, count, render string
		// removed and added count lines.
		removed, added int
	}{
		{"multidoc-comments", "", "nginx-2", "nginx", "5", "", 2, 6},
		{"kustomize-podinfo", "", "podinfo", "podinfod", "5", "kubectl kustomize .", 4, 5},
		{"helm-values-podinfo", "values.yaml", "podinfo", "podinfo", "5", "", 3, 5},
		{"helm-values-podinfo", "values-prod.yaml", "podinfo", "podinfo", "5", "", 4, 5},
		{"argocd-helm", "", "my-metrics-metrics-server", "metrics-server", "", "", 0, 7},
		{"flux-podinfo", "release.yaml", "podinfo", "podinfo", "", "", 0, 7},
		{"flux-podinfo", "production", "podinfo", "podinfo", "", "kubectl kustomize production", 0, 7},
	} {
		files := fstest.MapFS{}
		must(t, fs.WalkDir(os.DirFS(filepath.Join(samples, c.folder)), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[name] = &fstest.MapFile{}
				files[name].Data, err = os.ReadFile(filepath.Join(samples, c.folder, name))
			}
			return err
		}))
		if c.path == "production" {
			files = fstest.MapFS{
				"production/kustomization.yaml": files["kustomization.yaml"], "production/podinfo-values.yaml": files["podinfo-values.yaml"],
				"base/podinfo/release.yaml": files["release.yaml"], "base/podinfo/kustomization.yaml": text("resources: [release.yaml]"),
			}
		}
		target := scenario{Kind: "Deployment.apps", Name: c.name, Containers: []string{c.container}}.target()
		target.Namespace = ""
		where, want := v1alpha1.GitLocation{Path: c.path}, parseSize(c.count+" "+c.container+size)
		if c.removed == 0 {
			// These releases state no size and their charts are elsewhere, so the key has to be named.
			if _, err := manifests.NewIndex(files).Edit(where, target, want); !strings.Contains(fmt.Sprint(err), "resourcesKeys") {
				t.Errorf("%s %s with no key: got %v", c.folder, c.path, err)
			}
			where.Helm = &v1alpha1.HelmLocation{ResourcesKeys: map[string]v1alpha1.ValuesKey{c.container: "resources"}}
		} else if strings.HasPrefix(c.folder, "helm-values") {
			target.Release = c.name
		}
		edits, err := manifests.NewIndex(files).Edit(where, target, want)
		if err != nil || len(edits) != 1 {
			t.Errorf("%s %s: %d files, %v", c.folder, c.path, len(edits), err)
		}
		for name, data := range edits {
			diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: difflib.SplitLines(string(files[name].Data)), B: difflib.SplitLines(string(data)), Context: 1})
			must(t, err)
			t.Logf("%s/%s\n%s", c.folder, name, diff)
			if strings.Count(diff, "\n-") != c.removed || strings.Count(diff, "\n+") != c.added {
				t.Errorf("want %d lines removed and %d added", c.removed, c.added)
			}
		}
		edited := withEdits(files, edits)
		after, err := manifests.NewIndex(edited).Read(where, target)
		must(t, err)
		states(t, c.folder, after.Size, want)
		if c.render != "" {
			rendered, err := manifests.NewIndex(fstest.MapFS{"all.yaml": {Data: render(t, edited, c.render)}}).Read(v1alpha1.GitLocation{}, target)
			must(t, err)
			states(t, c.render, rendered.Size, want)
		}
	}
}
