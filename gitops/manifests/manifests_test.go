package manifests_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

func eachScenario(t *testing.T, test func(*testing.T, scenario)) {
	files, _ := filepath.Glob("testdata/scenarios/*.txt")
	if len(files) == 0 {
		t.Fatal("found no scenarios")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) { test(t, readScenario(t, file)) })
	}
}

// edit checks a scenario's outcome, and returns the edited files unless it is a refusal.
func (s scenario) edit(t *testing.T) fstest.MapFS { return s.editIn(t, manifests.NewIndex(s.before)) }

func (s scenario) editIn(t *testing.T, index *manifests.Index) fstest.MapFS {
	edits, err := index.Edit(s.Where, s.target(), parseSize(s.Want))
	if s.Refused != "" {
		if err == nil || !strings.Contains(err.Error(), s.Refused) || edits != nil {
			t.Errorf("got %q and %v\nwant an error with %q", edits, err, s.Refused)
		}
		return nil
	}
	must(t, err)
	got := withEdits(s.before, edits)
	for name, file := range got {
		if want := s.after[name]; want == nil || !bytes.Equal(file.Data, want.Data) {
			t.Errorf("%s is now:\n%s", name, file.Data)
		}
	}
	return got
}

func TestEditsChangeJustTheMarkedBytesAndTheRealToolsRenderThem(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		edited, want := s.edit(t), parseSize(s.Want)
		if edited == nil {
			return
		}
		before, err := manifests.NewIndex(s.before).Read(s.Where, s.target())
		must(t, err)
		if !slices.Equal(facts(before.Size), facts(parseSize(s.Declares))) || before.Partial != s.Partial {
			t.Errorf("read %q, partial: %v", facts(before.Size), before.Partial)
		}
		after, err := manifests.NewIndex(edited).Read(s.Where, s.target())
		must(t, err)
		states(t, "the edited repository", after.Size, want)
		if again, err := manifests.NewIndex(edited).Edit(s.Where, s.target(), want); err != nil || len(again) > 0 {
			t.Errorf("a second edit gave %q, %v", again, err)
		}
		if s.Render != "" {
			rendered := sizeIn(t, render(t, edited, s.Render), s.target())
			states(t, s.Render, rendered, want)
			states(t, s.Render, rendered, after.Size)
		}
	})
}

func TestFilesSavedOnWindowsGetTheSameEdits(t *testing.T) {
	eachScenario(t, func(t *testing.T, s scenario) {
		for _, files := range []fstest.MapFS{s.before, s.after} {
			for _, file := range files {
				file.Data = []byte("\ufeff" + strings.ReplaceAll(string(file.Data), "\n", "\r\n"))
			}
		}
		s.edit(t)
	})
}

var web = scenario{Kind: "Deployment.apps", Name: "web", Containers: []string{"app"}}.target()

func webManifest(t *testing.T) *fstest.MapFile {
	text, err := os.ReadFile("testdata/web.yaml")
	must(t, err)
	return &fstest.MapFile{Data: text}
}

func text(content string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(content)} }

func refused(t *testing.T, files fs.FS, path, says string) {
	t.Helper()
	if got, err := manifests.NewIndex(files).Read(v1alpha1.GitLocation{Path: path}, web); err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("with path %q: got %+v, %v; want an error with %q", path, got, err, says)
	}
}

func TestNoPathOrLinkLeadsOutOfTheRepository(t *testing.T) {
	outside := t.TempDir()
	must(t, os.CopyFS(outside, fstest.MapFS{
		"web.yaml":                         webManifest(t),
		"repo/up/kustomization.yaml":       text("resources: [../../web.yaml]"),
		"repo/absolute/kustomization.yaml": text(fmt.Sprintf("resources: [%q]", filepath.Join(outside, "web.yaml"))),
		"repo/linked/kustomization.yaml":   text("resources: [../link.yaml]"),
	}))
	must(t, os.Symlink("../web.yaml", filepath.Join(outside, "repo", "link.yaml")))
	must(t, os.Symlink("..", filepath.Join(outside, "repo", "folder")))
	for path, says := range map[string]string{
		"": "nothing in the repository", "../web.yaml": "outside the repository", filepath.Join(outside, "web.yaml"): "outside the repository",
		"link.yaml": "symbolic link", "folder/web.yaml": "symbolic link",
		"up": "outside the repository", "absolute": "outside the repository", "linked": "symbolic link",
	} {
		// This file system would follow the links.
		refused(t, os.DirFS(filepath.Join(outside, "repo")), path, says)
	}
}

func TestNothingRemoteIsFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	for setting, readable := range map[string]bool{
		"bases: [URL/a.yaml, URL/org/repo.git//base]": true, "components: [URL/org/repo.git]": true, "crds: [URL]": true, "configurations: [URL]": true,
		"openapi: {path: URL}": true, "generators: [URL]": true, "transformers: [URL]": true, "validators: [URL]": true,
		"configMapGenerator: [{name: a, files: [URL]}]": true, "helmCharts: [{name: a, repo: URL}]": true,
		"patches: [{Path: URL, patch: '[]'}]": true, "replacements: [{Path: URL}]": true,
		"patches: [{path: URL}]": false, "patchesStrategicMerge: [URL]": false, "patchesJson6902: [{path: URL}]": false, "replacements: [{path: URL}]": false,
	} {
		files := fstest.MapFS{"web.yaml": webManifest(t), "kustomization.yaml": text("resources: [web.yaml]\n" + strings.ReplaceAll(setting, "URL", server.URL))}
		if _, err := manifests.NewIndex(files).Read(v1alpha1.GitLocation{}, web); (err == nil) != readable {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestWhatIsTooLargeOrEndlessIsRefused(t *testing.T) {
	refused(t, fstest.MapFS{"web.yaml": text(strings.Repeat("#\n", 3<<20))}, "", "larger than the limit of 4 MiB")
	refused(t, fstest.MapFS{"web.yaml": webManifest(t), "kustomization.yaml": text("resources: [web.yaml, .]")}, "", "builds on itself")
	doubling := fstest.MapFS{"30/web.yaml": webManifest(t), "30/kustomization.yaml": text("resources: [web.yaml]")}
	for i := range 30 {
		doubling[fmt.Sprintf("%d/kustomization.yaml", i)] = text(fmt.Sprintf("resources: [../%d, ../%[1]d]", i+1))
	}
	refused(t, doubling, "", "more than 5000 objects")
	doubling["30/web.yaml"] = text(string(webManifest(t).Data) + "status: " + strings.Repeat("x", 2<<20) + "\n")
	refused(t, doubling, "26", "more than 16 MiB")
}

func TestFileThatSOPSHasSealedIsNotEdited(t *testing.T) {
	for settings, editable := range map[string]bool{"mac: ENC": false, "mac: ENC, mac_only_encrypted: true": true} {
		files := fstest.MapFS{"web.yaml": text(string(webManifest(t).Data) + "sops: {" + settings + "}\n")}
		edits, err := manifests.NewIndex(files).Edit(v1alpha1.GitLocation{}, web, parseSize("app=123m"))
		if (len(edits) == 1) != editable || strings.Contains(fmt.Sprint(err), "encrypted by SOPS") == editable {
			t.Errorf("%s: got %q, %v", settings, edits, err)
		}
	}
}

func TestACustomKindIsEditedWhereItsFieldsAreDeclared(t *testing.T) {
	const database = "apiVersion: example.com/v1\nkind: Database\nmetadata: {name: web}\nspec:\n  pools:\n  - {size: %d, resources: {requests: {cpu: %s}}}\n"
	target := scenario{Kind: "Database.example.com", Name: "web"}.target()
	target.Fields = workload.Fields{
		Replicas: workload.Path{"spec", "pools", "0", "size"}, Resources: map[string]workload.Path{"db": {"spec", "pools", "0", "resources"}},
	}
	edits, err := manifests.NewIndex(fstest.MapFS{"db.yaml": text(fmt.Sprintf(database, 1, "100m"))}).Edit(v1alpha1.GitLocation{}, target, parseSize("3 db=250m"))
	if err != nil || string(edits["db.yaml"]) != fmt.Sprintf(database, 3, "250m") {
		t.Errorf("got %q, %v", edits, err)
	}
}

// FuzzEdit puts any text in place of one of a scenario's files.
func FuzzEdit(f *testing.F) {
	files, _ := filepath.Glob("testdata/scenarios/*.txt")
	var scenarios []scenario
	names := func(s scenario) []string {
		var all []string
		for name := range s.before {
			all = append(all, name)
		}
		slices.Sort(all)
		return all
	}
	for i, file := range files {
		s := readScenario(f, file)
		scenarios = append(scenarios, s)
		last := len(s.before) - 1
		f.Add(uint8(i), uint8(last), s.before[names(s)[last]].Data)
	}
	f.Fuzz(func(t *testing.T, which, file uint8, data []byte) {
		s := scenarios[int(which)%len(scenarios)]
		files, want := withEdits(s.before, map[string][]byte{names(s)[int(file)%len(s.before)]: data}), parseSize(s.Want)
		edits, err := manifests.NewIndex(files).Edit(s.Where, s.target(), want)
		if err != nil {
			return
		}
		after, err := manifests.NewIndex(withEdits(files, edits)).Read(s.Where, s.target())
		must(t, err)
		states(t, "the edited repository", after.Size, want)
	})
}
