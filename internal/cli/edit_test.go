package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

const (
	editedManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      containers:
      - name: app
        resources:
          limits: {cpu: 1}
          requests: {cpu: 100m} # measured`
	editedSpec   = `{apiVersion: autoscaling.trimtab.dev/v1alpha1, kind: ScalingPolicy, metadata: {name: web}, spec: {targetRef: {name: web}, SPEC}`
	editedStatus = `status: {GIT recommendation: {replicas: 4, reason: CPUDemand, time: "2026-01-05T09:00:00Z",
		containers: [{name: app, requests: {cpu: 250m}, limits: {cpu: "2"}}]}}`
)

func savedPolicy(spec, git string) string {
	return strings.NewReplacer("SPEC", spec, "GIT", git, "\t", " ").Replace(editedSpec + ", " + editedStatus + "}")
}

// newCheckout returns a folder below the checkout's root, and a function that reads a file.
func newCheckout(t *testing.T, files map[string]string) (folder string, read func(string) string) {
	root, tree := t.TempDir(), fstest.MapFS{".git/HEAD": {}, "docs/README": {}}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o755}
	}
	if err := os.CopyFS(root, tree); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, "docs"), func(name string) string {
		text, err := os.ReadFile(filepath.Join(root, name))
		if info, _ := os.Stat(filepath.Join(root, name)); err != nil || info.Mode()&0o100 == 0 {
			t.Fatalf("%s is gone or has other permissions: %v", name, err)
		}
		return string(text)
	}
}

func TestEditsDryRunPrintsTheDiffThatARealRunMakesOnce(t *testing.T) {
	const diff = `--- a/web.yaml
+++ b/web.yaml
@@ -8,5 +8,5 @@
       containers:
       - name: app
         resources:
-          limits: {cpu: 1}
-          requests: {cpu: 100m} # measured
\ No newline at end of file
+          limits: {cpu: 2}
+          requests: {cpu: 250m} # measured
\ No newline at end of file
`
	folder, read := newCheckout(t, map[string]string{"web.yaml": editedManifest})
	edited := strings.NewReplacer("cpu: 1}", "cpu: 2}", "100m", "250m").Replace(editedManifest)
	for _, c := range []struct{ flag, stdout, stderr, file string }{
		{"--dry-run", diff, "Would change web.yaml.", editedManifest},
		{"--dry-run=false", diff, "Changed web.yaml.", edited},
		{"--dry-run=false", "", "Nothing to change in web.yaml.", edited},
	} {
		status, stdout, stderr := runCommand(t.Context(), savedPolicy("", ""), "edit", "-f-", "-C", folder, c.flag)
		if status != 0 || stdout != c.stdout || !strings.Contains(stderr, c.stderr) || read("web.yaml") != c.file {
			t.Fatalf("%s: status %d\n%s%s\n%s", c.stderr, status, stdout, stderr, read("web.yaml"))
		}
	}
}

func TestAnInterruptedEditWritesNothing(t *testing.T) {
	folder, read := newCheckout(t, map[string]string{"web.yaml": editedManifest})
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	status, stdout, stderr := runCommand(ctx, savedPolicy("", ""), "edit", "-f-", "-C", folder)
	if status != 1 || stdout != "" || !strings.Contains(stderr, "interrupted; nothing was written") || read("web.yaml") != editedManifest {
		t.Errorf("status %d\n%s%s\n%s", status, stdout, stderr, read("web.yaml"))
	}
}

func TestEditWritesOnlyWhatThePolicyManagesAndIsSafeByItself(t *testing.T) {
	const scales = "replicas: {max: 9}"
	quiet := strings.Replace(savedPolicy("", ""), "250m", "50m", 1)
	both := []string{"cpu: 1}", "cpu: 2}", "100m", "250m"}
	for name, c := range map[string]struct {
		policy, flags, refused string
		changes                []string
	}{
		"a size that needs more pods": {policy: savedPolicy(scales, ""), refused: "is for 4 replicas, more than web.yaml declares; add --replicas"},
		"with those pods":             {policy: savedPolicy(scales, ""), flags: "--replicas", changes: append([]string{"replicas: 2", "replicas: 4"}, both...)},
		"pods that Trimtab adds":      {policy: savedPolicy("mode: Apply, "+scales, ""), changes: both},
		"a count that is not managed": {policy: savedPolicy("", ""), flags: "--replicas", refused: "has no spec.replicas"},
		"an adopted HPA's replicas": {
			policy: savedPolicy("adopt: true", "adopted: {kind: HorizontalPodAutoscaler, name: web},"), flags: "--replicas", refused: "adopts HorizontalPodAutoscaler web",
		},
		"requests only":           {policy: savedPolicy(`containers: [{name: "*", controlledValues: RequestsOnly}]`, ""), changes: both[2:]},
		"memory only":             {policy: savedPolicy(`containers: [{name: app, controlledResources: [memory]}, {name: "*"}]`, "")},
		"a container that is off": {policy: savedPolicy(`containers: [{name: app, mode: "Off"}]`, "")},
		"the size meant for Git": {
			policy:  savedPolicy(scales, "gitops: {recommended: {replicas: 3, containers: [{name: app, requests: {cpu: 400m}}]}},"),
			changes: []string{"replicas: 2", "replicas: 3", "100m", "400m"},
		},
		"a limit that Git does not have": {
			policy:  savedPolicy("", "gitops: {recommended: {containers: [{name: app, requests: {cpu: 400m}, limits: {memory: 1Gi}}]}},"),
			changes: []string{"100m", "400m"},
		},
		"a cut in a saved policy of an earlier release": {policy: quiet, changes: []string{"cpu: 1}", "cpu: 2}", "100m", "50m"}},
		"a cut without a repository": {
			policy: savedPolicy(scales, "wholeDay: {replicas: 2, containers: [{name: app, requests: {cpu: 70m}}]},"), changes: []string{"100m", "70m"},
		},
		"replicas beside another autoscaler": {
			policy: savedPolicy(scales, "wholeDay: {containers: [{name: app, requests: {cpu: 70m}}]},"), flags: "--replicas", refused: "another autoscaler sets them",
		},
		"a cut for the whole day": {
			policy: savedPolicy("", "gitops: {recommended: {containers: [{name: app, requests: {cpu: 50m}}]}},"), changes: []string{"100m", "50m"},
		},
		"no status":         {policy: strings.Replace(editedSpec, "SPEC", "", 1) + "}", refused: "has no recommendation"},
		"an outdated one":   {policy: strings.Replace(savedPolicy("", "observedGeneration: 1,"), "{name: web}", "{name: web, generation: 2}", 1), refused: "has changed since"},
		"a negative amount": {policy: strings.Replace(savedPolicy("", ""), "250m", "-1", 1), refused: "-1 is not a valid amount of cpu"},
		"two policies":      {policy: savedPolicy("", "") + "\n---\n" + savedPolicy("", ""), refused: "holds 2 policies"},
		"a path outside":    {policy: savedPolicy("", ""), flags: "--path ../web.yaml", refused: "--path: ../web.yaml is outside the repository"},
	} {
		folder, read := newCheckout(t, map[string]string{"web.yaml": editedManifest})
		status, _, stderr := runCommand(t.Context(), c.policy, append([]string{"edit", "-f-", "-C", folder}, strings.Fields(c.flags)...)...)
		if (status == 1) != (c.refused != "") || !strings.Contains(stderr, c.refused) || read("web.yaml") != strings.NewReplacer(c.changes...).Replace(editedManifest) {
			t.Errorf("%s: status %d\n%s%s", name, status, stderr, read("web.yaml"))
		}
	}
}

func TestEditNamesTheFlagThatSettlesADoubt(t *testing.T) {
	folder, read := newCheckout(t, map[string]string{"prod.yaml": "server:\n  resources: {requests: {cpu: 100m}}\n"})
	args := []string{"edit", "-f-", "-C", folder, "--path", "prod.yaml"}
	if status, _, stderr := runCommand(t.Context(), savedPolicy("", ""), args...); status != 1 || !strings.Contains(stderr, "set --resources-key app=KEY; the values have server.resources") {
		t.Fatalf("status %d: %s", status, stderr)
	}
	_, _, stderr := runCommand(t.Context(), savedPolicy("", ""), append(args, "--resources-key", "app=server.resources")...)
	if got := read("prod.yaml"); got != "server:\n  resources: {requests: {cpu: 250m}, limits: {cpu: \"2\"}}\n" {
		t.Errorf("got %s%s", got, stderr)
	}
}

func TestEditWritesFlatKeys(t *testing.T) {
	folder, read := newCheckout(t, map[string]string{"prod.yaml": "cpuRequests: 100m\ncpuLimits: 1\n"})
	for _, c := range []struct {
		flags  string
		status int
		says   string
	}{
		{"--flat-key app.cpu=cpuRequests", 2, "where FIELD is cpuRequest,"},
		{"--flat-key app.cpuRequest=cpuRequests", 1, "set --flat-key app.cpuLimit=KEY, or"},
		{"--helm-chart web", 1, "--helm-chart: web is neither"},
		{"--flat-key app.cpuRequest=cpuRequests --flat-key app.cpuLimit=cpuLimits", 0, "Changed prod.yaml"},
	} {
		args := append([]string{"edit", "-f-", "-C", folder, "--path", "prod.yaml"}, strings.Fields(c.flags)...)
		if status, _, stderr := runCommand(t.Context(), savedPolicy("", ""), args...); status != c.status || !strings.Contains(stderr, c.says) {
			t.Errorf("%s: status %d: %s", c.flags, status, stderr)
		}
	}
	if got := read("prod.yaml"); got != "cpuRequests: 250m\ncpuLimits: 2\n" {
		t.Errorf("got %s", got)
	}
}

func TestEditTakesThePolicyAndItsReleaseFromTheCluster(t *testing.T) {
	env, err := cluster.Start(cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = env.Stop() }()
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {meta.helm.sh/release-name: shop}},` +
		` spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: web}]}}}}`
	for _, step := range []struct{ stdin, args string }{
		{"---\n" + deployment + "\n---\n" + savedPolicy("", ""), "create -f-"},
		{"---\n" + savedPolicy("", ""), "apply --server-side --subresource=status -f-"},
	} {
		kubectl := env.Command(t, "kubectl", strings.Fields(step.args)...)
		kubectl.Stdin = strings.NewReader(step.stdin)
		if out, err := kubectl.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", step.args, err, out)
		}
	}
	release := func(name, cpu string) string {
		return "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: " + name + "},\n" +
			" spec: {values: {web: {resources: {limits: {cpu: 2}, requests: {cpu: " + cpu + "}}}}}}\n"
	}
	folder, read := newCheckout(t, map[string]string{"releases.yaml": release("web", "100m") + release("shop", "100m")})
	status, _, stderr := runCommand(t.Context(), "", "edit", "web", "--kubeconfig", env.Kubeconfig, "-C", folder)
	if got := read("releases.yaml"); status != 0 || got != release("web", "100m")+release("shop", "250m") {
		t.Errorf("status %d: %s%s", status, stderr, got)
	}
	// Another workload of the release has the amounts that the block has now.
	kubectl := env.Command(t, "kubectl", "create", "-f-")
	kubectl.Stdin = strings.NewReader("---\n" + strings.NewReplacer("name: web", "name: mailer", "image: web", "image: web, resources: {limits: {cpu: 2}, requests: {cpu: 250m}}").Replace(deployment))
	if out, err := kubectl.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	status, _, stderr = runCommand(t.Context(), "", "edit", "web", "--kubeconfig", env.Kubeconfig, "-C", folder)
	if status != 1 || !strings.Contains(stderr, "container app of Deployment mailer has the amounts of web.resources too; set --resources-key app=KEY") {
		t.Errorf("status %d: %s", status, stderr)
	}
	if status, _, stderr := runCommand(t.Context(), "", "edit", "gone", "--kubeconfig", env.Kubeconfig); status != 1 || !strings.Contains(stderr, `"gone" not found`) {
		t.Errorf("status %d: %s", status, stderr)
	}
}
