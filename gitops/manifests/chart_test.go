package manifests_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
)

// chartWith returns the chart web, whose Deployment has the values' resources, with one more template.
func chartWith(t *testing.T, template string) fstest.MapFS {
	helper, err := os.ReadFile("testdata/_workload.tpl")
	must(t, err)
	return fstest.MapFS{
		"web/Chart.yaml":              text("{apiVersion: v2, name: web, version: 1.0.0}"),
		"web/values.yaml":             text("resources: {requests: {cpu: 100m}}\n"),
		"web/templates/_workload.tpl": {Data: helper},
		"web/templates/web.yaml":      text(`{{ include "workload" (list "web" .Values.resources) }}`),
		"web/templates/more.yaml":     text(template),
	}
}

func TestAChartThatUsesTooMuchIsRefused(t *testing.T) {
	for template, says := range map[string]string{
		`{{ $s := "x" }}{{ range until 31 }}{{ $s = print $s $s }}{{ end }}`:          "past its limit of 256 MiB of memory",
		`{{ len (until 200000000) }}`:                                                 "past its limit of 256 MiB of memory",
		`{{ define "again" }}{{ include "again" . }}{{ end }}{{ include "again" . }}`: "unable to execute template",
	} {
		refused(t, chartWith(t, template), "web", says)
	}
	files := chartWith(t, "")
	files["web/values.yaml"] = text("long: " + strings.Repeat("x", 1<<20))
	refused(t, files, "web", "its values come to more than 1 MiB")
	files["web/Chart.yaml"] = text(`{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: web, repository: "file://."}]}`)
	refused(t, files, "web", "web depends on itself")

	files = chartWith(t, "")
	large := text(strings.Repeat("x", 3<<20))
	for i := range 11 {
		files[fmt.Sprintf("web/docs/%d.png", i)] = large
	}
	refused(t, files, "web", "more than 32 MiB; list those that it does not need in .helmignore")
	files["web/.helmignore"] = text("docs/\n")
	_, err := manifests.NewIndex(files).Read(v1alpha1.GitLocation{}, web)
	must(t, err)
}

func TestAChartSeesNothingOutsideItself(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	// Read, this file would refuse the edit.
	schema := filepath.Join(t.TempDir(), "schema.json")
	must(t, os.WriteFile(schema, []byte(`{"const": "100m"}`), 0o600))
	for _, reference := range []string{`"$ref": "` + server.URL + `"`, `"$schema": "` + server.URL + `"`, `"$dynamicRef": "file://` + schema + `"`} {
		files := chartWith(t, `{{ if or (getHostByName "localhost") (lookup "v1" "Namespace" "" "") }}not: [YAML{{ end }}`)
		files["web/values.schema.json"] = text(`{"properties": {"resources": {"properties": {"requests": {"properties": {"cpu": {"$id": "cpu", ` + reference + `}}}}}}}`)
		if edits, err := manifests.NewIndex(files).Edit(v1alpha1.GitLocation{}, web, parseSize("app=250m")); err != nil || len(edits) != 1 {
			t.Errorf("%s: got %q, %v", reference, edits, err)
		}
	}
	refused(t, chartWith(t, `{{ env "HOME" }}`), "web", `function "env" not defined`)
}

func TestArchivesThatHelmPackedAreRendered(t *testing.T) {
	packed := t.TempDir()
	render(t, chartWith(t, ""), "helm package web --destination "+packed)
	archive, err := os.ReadFile(filepath.Join(packed, "web-1.0.0.tgz"))
	must(t, err)
	const size = "resources:\n  requests:\n    cpu: 250m\n"
	for chart, want := range map[string]string{"": "web:\n  resources:\n    requests:\n      cpu: 250m\n", "shop/charts/web-1.0.0.tgz": size} {
		files := fstest.MapFS{
			"shop/Chart.yaml":           text("{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: web, version: 1.x}]}"),
			"shop/charts/web-1.0.0.tgz": {Data: archive},
			"shop/prod.yaml":            text("tier: prod\n"),
		}
		where := v1alpha1.GitLocation{Path: "shop/prod.yaml", Helm: &v1alpha1.HelmLocation{Chart: chart}}
		if edits, err := manifests.NewIndex(files).Edit(where, web, parseSize("app=250m")); err != nil || string(edits["shop/prod.yaml"]) != "tier: prod\n"+want {
			t.Errorf("with the chart %q: got %q, %v", chart, edits, err)
		}
	}
}
