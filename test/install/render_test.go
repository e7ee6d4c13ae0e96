package install_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trimtab-autoscaler/trimtab/internal/cli"
	"github.com/trimtab-autoscaler/trimtab/internal/settings"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

const everything = "--values=testdata/everything.yaml"

var valueSets = map[string]string{"defaults": "--set=replicas=2", "everything": everything, "least": "--values=testdata/least.yaml"}

// Argo CD renders anew for every sync, so a random key or a lookup would keep it out of sync.
func TestTheChartLintsAndRendersTheSameEveryTime(t *testing.T) {
	t.Parallel()
	for name, values := range valueSets {
		output(t, offline(t, "helm", "lint", "--strict", "--kube-version=1.30.0", chart(), values))
		if diff := cmp.Diff(output(t, helmTemplate(t, "ops", values)), output(t, helmTemplate(t, "ops", values))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMistakenValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for flag, mention := range map[string]string{
		"--set=replicaCount=3":                                   "replicaCount",
		"--set=triggers.enable=true":                             "enable",
		"--set=config.promethus.default=main":                    "promethus",
		"--set=namespaces=shop":                                  "namespaces",
		"--set=mode=apply":                                       "mode",
		"--set=mode=Apply,namespaces={shop}":                     "namespaceSelector",
		"--set=clusterPolicy.priority=1":                         "without mode",
		"--set=monitoring.serviceMonitor=true,namespaces={shop}": "clusterRights",
		"--set=shards={EU}":                                      "shards",
		"--set=secretNamespaces={*,shop}":                        "secretNamespaces",
		"--set=recordingSize=1GB":                                "recordingSize",
		"--set=resources.limits.memory=512m":                     "memory",
		`--set=configFiles.config\.yaml=x`:                       "config.yaml",
		`--set=podLabels.app\.kubernetes\.io/name=x`:             "app.kubernetes.io/name",
		"--kube-version=1.29.4":                                  "1.30",
		"--set=config.customKinds[0].apiVersion=example.com/v1,config.customKinds[0].kind=Cache": "caches.example.com",
	} {
		if out, err := helmTemplate(t, "ops", flag).CombinedOutput(); err == nil || !strings.Contains(string(out), mention) {
			t.Errorf("%s: got %v, want an error that mentions %s:\n%.400s", flag, err, mention, out)
		}
	}
}

func TestTheSchemaKnowsEverySectionOfTheConfiguration(t *testing.T) {
	t.Parallel()
	type schema struct{ Properties map[string]schema }
	var values schema
	text, err := os.ReadFile(filepath.Join(chart(), "values.schema.json"))
	must(t, errors.Join(err, json.Unmarshal(text, &values)))
	var sections []string
	for field := range reflect.TypeFor[settings.Config]().Fields() {
		if name := field.Tag.Get("yaml"); !slices.Contains([]string{"", "-", "apiVersion", "kind"}, name) {
			sections = append(sections, name)
		}
	}
	slices.Sort(sections)
	must(t, expect("sections", cmp.Diff(sections, slices.Sorted(maps.Keys(values.Properties["config"].Properties))), ""))
}

func TestTheControllerAcceptsWhatItIsGiven(t *testing.T) {
	t.Parallel()
	all := render(t, "ops", everything)
	files := typed[corev1.ConfigMap](t, all, "ConfigMap ops/trimtab").Data
	must(t, expect("a further file", files["notes.txt"], "  {{ .Values }}: \"stays\"\r\ntext"))
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(files["config.yaml"]), 0o600))
	loaded, err := settings.Load(path)
	must(t, err)

	pod := typed[appsv1.Deployment](t, all, "Deployment ops/trimtab-shard-eu").Spec.Template.Spec
	controller := pod.Containers[0]
	mounted := func(file string) error {
		return expect(file+" is mounted", slices.ContainsFunc(controller.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == filepath.Dir(file) }), true)
	}
	recording := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })]
	must(t, errors.Join(
		mounted(loaded.Triggers.KeyFile), mounted(loaded.Prometheus.Servers[0].HTTP.Authorization.CredentialsFile),
		expect("the triggers' timeout", time.Duration(loaded.Triggers.Timeout), 20*time.Second),
		expect("the limit on resizes", loaded.Limits.MaxResizesInFlight, 1000000),
		expect("the shard's flag", slices.Contains(controller.Args, "--shard=eu"), true),
		expect("the shard uses the default shard's webhook", slices.Contains(controller.Args, "--use-webhook"), true),
		expect("the webhook's Service selects the shard", labels.SelectorFromSet(typed[corev1.Service](t, all, "Service ops/trimtab-webhook").Spec.Selector).
			Matches(labels.Set(typed[appsv1.Deployment](t, all, "Deployment ops/trimtab-shard-eu").Spec.Template.Labels)), false),
		expect("GOMEMLIMIT", controller.Env[len(controller.Env)-1].Value, "1382MiB"),
		expect("room for the recording", recording.EmptyDir.SizeLimit.String(), "2112Mi"),
		expect("the flags' exit status", cli.Run(t.Context(), "trimtab", append(controller.Args, "--help"), nil, io.Discard, t.Output()), 0),
	))
	for _, address := range []string{loaded.Triggers.Address, loaded.Triggers.CloudIdentity.Address} {
		host, port, _ := strings.Cut(address, ":")
		must(t, expect("the port of "+host, fmt.Sprint(typed[corev1.Service](t, all, "Service ops/"+host).Spec.Ports[0].Port), port))
	}
}

func TestANewConfigurationReplacesThePods(t *testing.T) {
	t.Parallel()
	templates := map[string]bool{}
	for _, value := range []string{"replicas=2", "replicas=3", "config.limits.maxResizesInFlight=3", `configFiles.ca\.pem=x`} {
		all := render(t, "ops", "--set="+value, "--show-only=templates/controller.yaml")
		templates[typed[appsv1.Deployment](t, all, "Deployment ops/trimtab").Spec.Template.String()] = true
	}
	must(t, expect("different pod templates", len(templates), 3))
}

// kustomize builds an overlay of the base, in a copy of the folder config.
func kustomize(t *testing.T, overlay string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, errors.Join(os.CopyFS(filepath.Join(dir, "config"), os.DirFS(filepath.Dir(chart()))),
		os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [config/default]\n"+overlay), 0o600)))
	return output(t, offline(t, "kubectl", "kustomize", dir))
}

func TestTheChartAndTheKustomizeBaseInstallTheSameObjects(t *testing.T) {
	t.Parallel()
	for values, overlay := range map[string]string{"triggers.enabled=false": "", "triggers.enabled=true": "components: [config/triggers]"} {
		built := kustomize(t, overlay)
		// Kustomize rolls the pods by a hash in the ConfigMap's name, and Helm by an annotation.
		for _, object := range parse(t, built) {
			if object.GetKind() == "ConfigMap" {
				built = strings.ReplaceAll(built, object.GetName(), "trimtab")
			}
		}
		base := parse(t, built)
		delete(base, "Namespace /trimtab-system")
		rendered := parse(t, dropLines(output(t, helmTemplate(t, "trimtab-system", "--no-hooks", "--set="+values)), "checksum/config:", "helm.sh/resource-policy:"))
		for _, object := range slices.Concat(slices.Collect(maps.Values(base)), slices.Collect(maps.Values(rendered))) {
			labels := object.GetLabels()
			maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "app.kubernetes.io/") })
			object.SetLabels(labels)
			if len(labels) == 0 {
				object.SetLabels(nil)
			}
		}
		if diff := cmp.Diff(rendered, base); diff != "" || len(base) < 10 {
			t.Errorf("with %s, of %d objects (-chart +base):\n%s", values, len(base), diff)
		}
	}
}

func TestTheManualsOverlayNamesTheUsersImage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(cluster.Path("docs", "operations.md"))
	must(t, err)
	_, overlay, _ := strings.Cut(string(page), "resources: [path/to/trimtab/config/default]\n")
	overlay, _, _ = strings.Cut(overlay, "```")
	pod := typed[appsv1.Deployment](t, parse(t, kustomize(t, overlay)), "Deployment trimtab-system/trimtab").Spec.Template.Spec
	repository, _, _ := strings.Cut(pod.Containers[0].Image, ":")
	must(t, expect("the image", repository, "registry.example.com/platform/trimtab"))
}

func dropLines(text string, marks ...string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(line, mark) })
	}), "\n")
}

func TestBothInstallIntoAnyNamespace(t *testing.T) {
	t.Parallel()
	built := kustomize(t, "components: [config/triggers]\nnamespace: ops")
	for _, manifest := range []string{built, output(t, helmTemplate(t, "ops", "--set=triggers.enabled=true"))} {
		must(t, expect("trimtab-system is named", strings.Contains(manifest, "trimtab-system"), false))
	}
	must(t, expect("the account's namespace", typed[rbacv1.ClusterRoleBinding](t, parse(t, built), "ClusterRoleBinding /trimtab").Subjects[0].Namespace, "ops"))
	// A name that YAML would read as a number.
	must(t, expect("the namespace", typed[appsv1.Deployment](t, render(t, "123"), "Deployment 123/trimtab").Namespace, "123"))
}

func TestTheDashboardAndTheAlertsAreShippedAsWritten(t *testing.T) {
	t.Parallel()
	all := render(t, "ops", everything)
	dashboard, err := os.ReadFile(cluster.Path("config", "chart", "monitoring", "dashboard.json"))
	must(t, err)
	shipped := typed[corev1.ConfigMap](t, all, "ConfigMap ops/trimtab-dashboard")
	must(t, errors.Join(expect("the dashboard", shipped.Data["trimtab.json"], string(dashboard)), expect("its label", shipped.Labels["grafana_dashboard"], "1")))

	rules, err := json.Marshal(all["PrometheusRule ops/trimtab"].Object["spec"])
	path := filepath.Join(t.TempDir(), "rules.json")
	must(t, errors.Join(err, os.WriteFile(path, rules, 0o600)))
	found := func(path string) string {
		_, count, _ := strings.Cut(output(t, offline(t, "promtool", "check", "rules", path)), "\n")
		return count
	}
	must(t, expect("the rules", found(path), found(cluster.Path("config", "chart", "monitoring", "alerts.yaml"))))
}
