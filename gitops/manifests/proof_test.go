package manifests_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/gitops/manifests"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/workload"
)

// editsOrRefuses wants an edit of one file, or else an error that has the refusal in it.
func editsOrRefuses(t *testing.T, files fstest.MapFS, where v1alpha1.GitLocation, target manifests.Target, want, file, refusal string) {
	t.Helper()
	edits, err := manifests.NewIndex(files).Edit(where, target, parseSize(want))
	if refusal == "" && (err != nil || len(edits) != 1 || edits[file] == nil) || refusal != "" && !strings.Contains(fmt.Sprint(err), refusal) {
		t.Errorf("got %q, %v; want the refusal %q", edits, err, refusal)
	}
}

func workerIf(condition, resources string) string {
	return fmt.Sprintf(`{{ if %s }}{{ include "workload" (list "worker" %s) }}{{ end }}`, condition, resources)
}

var namedBlock = v1alpha1.GitLocation{Helm: &v1alpha1.HelmLocation{ResourcesKeys: map[string]v1alpha1.ValuesKey{"app": "resources"}}}

func TestAnEditIsProvedUnderWhatOnlyAClusterTells(t *testing.T) {
	const hasA, hasB = `(.Capabilities.APIVersions.Has "a.example.com/v1")`, `(.Capabilities.APIVersions.Has "b.example.com/v1/Thing")`
	for condition, when := range map[string]string{
		".Release.IsUpgrade":                   "on an upgrade",
		"gt .Release.Revision 1":               "on an upgrade",
		hasA:                                   "in a cluster that serves a.example.com/v1",
		"and " + hasB + " (not " + hasA + ")":  "in a cluster that serves b.example.com/v1/Thing",
		"and (not .Release.IsInstall) " + hasA: "on an upgrade, in a cluster that serves a.example.com/v1",
		`lookup "v1" "Secret" "shop" "queue"`:  "where lookup finds an object",
		`semverCompare ">=1.90" .Capabilities.KubeVersion.Version`: "on Kubernetes v1.99.0",
	} {
		t.Run(condition, func(t *testing.T) {
			editsOrRefuses(t, chartWith(t, workerIf(condition, ".Values.resources")), namedBlock, web, "app=250m", "", "also change Deployment worker "+when)
			editsOrRefuses(t, chartWith(t, workerIf(condition, "dict")), v1alpha1.GitLocation{}, web, "app=250m", "web/values.yaml", "")
		})
	}
	files := chartWith(t, workerIf(".Capabilities.APIVersions.Has .Values.api", ".Values.resources"))
	files["web/values.yaml"] = text("api: a.example.com/v1\nresources: {requests: {cpu: 100m}}\n")
	editsOrRefuses(t, files, namedBlock, web, "app=250m", "", "also change Deployment worker in a cluster that serves a.example.com/v1")
}

func TestValuesFromAreReadOrElseTheKeyMustBeNamed(t *testing.T) {
	const (
		whole, single = "{kind: ConfigMap, name: more}", "{kind: ConfigMap, name: more, valuesKey: flag, targetPath: worker}"
		shared        = "also change Deployment worker"
		unseen        = "cannot be read from the repository and may give it to other workloads; to accept that, set spec.gitops.helm.resourcesKeys"
		generator     = "resources: [release.yaml]\nconfigMapGenerator: [{name: more, files: [values.yaml=more.txt]}]"
	)
	configMap := func(namespace, data string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: more, namespace: " + namespace + "}, data: {" + data + "}}"
	}
	on, off := configMap("shop", `values.yaml: "worker: true"`), configMap("shop", `values.yaml: "worker: false"`)
	type files = map[string]string
	for name, c := range map[string]struct {
		from, refusal string
		files         files
		where         v1alpha1.GitLocation
	}{
		"a worker that is on":      {from: whole, files: files{"a.yaml": on}, refusal: shared},
		"a worker that is off":     {from: whole, files: files{"a.yaml": off}},
		"a size that is overruled": {from: whole, files: files{"a.yaml": configMap("shop", `values.yaml: "resources: {requests: {cpu: 1}}"`)}},
		"one in the overlay":       {from: whole, files: files{"a.yaml": off, "b.yaml": on, "kustomization.yaml": "resources: [release.yaml, a.yaml]"}},
		"a generated one":          {from: whole, files: files{"kustomization.yaml": generator, "more.txt": "worker: true"}, refusal: shared},
		"a single value":           {from: single, files: files{"a.yaml": configMap("shop", `flag: "true"`)}, refusal: shared},
		"an unseen single value":   {from: single, refusal: shared + " if valuesFrom sets worker to true"},
		"a password":               {from: "{kind: Secret, name: more, valuesKey: password, targetPath: db.password}"},
		"a Secret":                 {from: "{kind: Secret, name: more}", files: files{"a.yaml": off}, refusal: "Secret more " + unseen},
		"a named key":              {from: "{kind: Secret, name: more}", where: namedBlock},
		"two of the name":          {from: whole, files: files{"a.yaml": off, "b.yaml": on}, refusal: unseen},
		"another namespace":        {from: whole, files: files{"a.yaml": configMap("dev", `values.yaml: "worker: false"`)}, refusal: unseen},
		"a variable":               {from: whole, files: files{"a.yaml": configMap("shop", `values.yaml: "${MORE}: true"`)}, refusal: unseen},
	} {
		t.Run(name, func(t *testing.T) {
			tree := chartWith(t, workerIf(".Values.worker", ".Values.resources"))
			tree["release.yaml"] = text("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web, namespace: shop}\nspec:\n" +
				"  chart: {spec: {chart: ./web, sourceRef: {kind: GitRepository}}}\n  valuesFrom: [" + c.from + "]\n")
			for file, content := range c.files {
				tree[file] = text(content)
			}
			editsOrRefuses(t, tree, c.where, web, "app=250m", "release.yaml", c.refusal)
		})
	}
}

func TestWithoutTheChartADoubtfulKeyIsRefused(t *testing.T) {
	const block, setKey = "resources: {requests: {cpu: 100m}}", "; set spec.gitops.helm.resourcesKeys"
	withInit := func(cpu string) manifests.Target {
		var d appsv1.Deployment
		must(t, yaml.Unmarshal([]byte("{metadata: {name: web, namespace: shop}, spec: {template: {spec: {containers: [{name: app, "+block+"}],"+
			" initContainers: [{name: migrate, resources: {requests: {cpu: "+cpu+", memory: 1Gi}}}]}}}}"), &d))
		return manifests.TargetOf(workload.FromBuiltin(&d))
	}
	of := func(kind, name string) manifests.Target {
		return scenario{Kind: kind, Name: name, Containers: []string{"app"}}.target()
	}
	worker, size := of("Deployment.apps", "web-worker"), "app=250m"
	for name, c := range map[string]struct {
		values        string
		target        manifests.Target
		want, refusal string
		where         v1alpha1.GitLocation
	}{
		"a block below":                       {values: block + ", controller: {" + block + "}", target: web, want: size, refusal: "resources or controller.resources" + setKey},
		"a named key":                         {values: block + ", controller: {" + block + "}", target: web, want: size, where: namedBlock},
		"one below that is off":               {values: block + ", cache: {enabled: false, " + block + "}", target: web, want: size},
		"a block below a part":                {values: "worker: {" + block + ", main: {" + block + "}}", target: worker, want: size, refusal: "or worker.main.resources" + setKey},
		"a block above a part":                {values: block + ", worker: {" + block + "}", target: worker, want: size},
		"replicas below":                      {values: block + ", worker: {" + block + ", replicas: 1, main: {replicas: 1}}", target: worker, want: "3", refusal: "replicasKey"},
		"a part that is off":                  {values: "worker: {enabled: false, " + block + "}", target: worker, want: size, refusal: setKey},
		"a CronJob":                           {values: block, target: of("CronJob.batch", "web"), want: size, refusal: "seldom for a CronJob" + setKey},
		"a CronJob of the default apiVersion": {values: block, target: of("CronJob.apps", "web"), want: size, refusal: setKey},
		"a CronJob's own block":               {values: "backup: {" + block + "}", target: of("CronJob.batch", "web-backup"), want: size},
		"an init container":                   {values: block, target: withInit("0.1"), want: size, refusal: "init container migrate has the amounts of resources too" + setKey},
		"one of a different size":             {values: block, target: withInit("10m"), want: size},
	} {
		t.Run(name, func(t *testing.T) {
			files := fstest.MapFS{"release.yaml": text("apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web}\nspec:\n" +
				"  chart: {spec: {chart: web}}\n  values: {" + c.values + "}\n")}
			editsOrRefuses(t, files, c.where, c.target, c.want, "release.yaml", c.refusal)
		})
	}
}

func TestAReleasesNameLeadsToABareChart(t *testing.T) {
	where, files := v1alpha1.GitLocation{Helm: &v1alpha1.HelmLocation{Release: "web"}}, fstest.MapFS{}
	for name, file := range chartWith(t, "") {
		files["deploy"+strings.TrimPrefix(name, "web")] = file
	}
	editsOrRefuses(t, files, where, web, "app=250m", "deploy/values.yaml", "")
	files["deploy/Chart.yaml"] = text("{apiVersion: v2, name: other, version: 1.0.0}")
	if _, err := manifests.NewIndex(files).Read(where, web); !strings.HasSuffix(fmt.Sprint(err), "set spec.gitops.path to its manifest, overlay or values file") {
		t.Errorf("got %v", err)
	}
}
