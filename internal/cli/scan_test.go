package cli

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trimtab-autoscaler/trimtab/api/v1alpha1"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/autoscalers"
	"github.com/trimtab-autoscaler/trimtab/internal/kube/policyfile"
	"github.com/trimtab-autoscaler/trimtab/internal/scan"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator"
	"github.com/trimtab-autoscaler/trimtab/internal/simulator/baselines"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/metricsserver"
)

const (
	oneCore = "{requests: {cpu: 1, memory: 2Gi}, limits: {memory: 2Gi}}"
	hpaOf   = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {namespace: shop, name: %s}, spec: {minReplicas: %d, maxReplicas: %d,
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}, metrics: [%[4]s]}}`
	cpuAtHalf = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}"
	// corePerMonth and gibPerMonth are the default prices.
	corePerMonth, gibPerMonth = 0.0336 * 730, 0.0045 * 730
)

// shopCluster is a scanRig with one of each kind of case, and a Prometheus that also holds another cluster.
type shopCluster struct {
	*scanRig
	web        simulator.Case
	webRan     simulator.Result
	prometheus *cluster.Prometheus
	// queries counts those that reached Prometheus through the API server, and credentials those that carried any.
	queries, credentials atomic.Int64
	// front is the address at which they are counted.
	front string
}

func newShopCluster(t *testing.T) *shopCluster {
	c := &shopCluster{scanRig: newScanRig(t, "shop", "ruled", "monitoring"), web: firstDay("daily")}
	web := app{namespace: "shop", name: "web", replicas: 8, resources: oneCore, metadata: "labels: {team: storefront}"}
	c.web.Load, c.web.Size = c.web.Load.Scaled(0.5), simulator.Size{CPU: 1, Memory: 2 << 30, MemoryLimit: 2 << 30}
	c.web.Load.Start, c.web.Replicas, c.web.Learning = c.now.Add(time.Minute-24*time.Hour), 8, 0
	c.webRan = monitoredUnder(t, &c.points, web.series(), c.web, simulator.Contender{Autoscaler: &baselines.HPA{Behavior: baselines.DefaultBehavior(8, 30), Target: 0.5}})
	c.deploy(web)
	c.create(hpaOf, "web", 8, 30, cpuAtHalf)

	c.create("{apiVersion: v1, kind: LimitRange, metadata: {namespace: ruled, name: floor}, spec: {limits: [{type: Container, min: {cpu: 800m}}]}}")
	idle := app{namespace: "shop", replicas: 2, resources: oneCore, cores: 0.05, mebibytes: 200}
	for name, change := range map[string]func(*app){
		"bare":     func(*app) {},
		"bare-api": func(a *app) { a.cores = 0.6 },
		"agent":    func(a *app) { a.kind = "DaemonSet" },
		"floored":  func(a *app) { a.namespace = "ruled" },
		"java":     func(a *app) { a.container = "env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1200m}]" },
		"starved":  func(a *app) { a.resources, a.cores = "{requests: {cpu: 100m, memory: 128Mi}}", 0.5 },
		"model": func(a *app) {
			a.resources = "{requests: {cpu: 1, memory: 2Gi}, limits: {memory: 2Gi, nvidia.com/gpu: 1}}"
		},
		"worker":  func(a *app) { a.replicas = 5 },
		"bounded": func(*app) {},
		"dns":     func(a *app) { a.namespace = "kube-system" },
		"managed": func(a *app) {
			a.metadata = "ownerReferences: [{apiVersion: example.com/v1, kind: Cache, name: cache, uid: u, controller: true}]"
		},
		"private":                            func(a *app) { a.metadata = "annotations: {" + v1alpha1.ModeKey + ": 'Off'}" },
		strings.Repeat("long-", 10) + "name": func(*app) {},
	} {
		a := idle
		a.name = name
		change(&a)
		c.steady(a)
	}
	c.steady(app{kind: "StatefulSet", namespace: "shop", name: "bare", replicas: 3, resources: oneCore, cores: 0.35, mebibytes: 900})
	c.deploy(app{namespace: "shop", name: "unwatched", replicas: 1, resources: oneCore})
	c.create(hpaOf, "worker", 1, 5, "{type: External, external: {metric: {name: backlog}, target: {type: AverageValue, averageValue: 10}}}")
	c.create(hpaOf, "model", 1, 4, cpuAtHalf)
	c.create("{apiVersion: %s, kind: ScalingPolicy, metadata: {namespace: shop, name: mine}, spec: {targetRef: {name: bounded}, containers: [{name: app, cpu: {min: 600m}}]}}", v1alpha1.GroupVersion)
	c.addCronJob()

	// The other cluster runs the same ReplicaSet, far harder.
	staging := app{namespace: "shop", name: "bare", replicas: 2, cores: 0.9, mebibytes: 1500}
	other := staging.series()
	other.Labels = map[string]string{"cluster": "staging"}
	c.points.Add(other, c.level(staging, corev1.ResourceRequirements{}, func(i int) string { return other.PodName(100 + i) }))

	c.prometheus = cluster.StartPrometheus(t, cluster.PrometheusOptions{OpenMetrics: c.points.String()})
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.prometheus.Address})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.queries.Add(1)
		if r.Header.Get("Authorization")+r.Header.Get("Impersonate-User") != "" {
			c.credentials.Add(1)
		}
		if r.Header.Get("X-Scope-OrgID") != "" {
			r.URL.Path = strings.TrimPrefix(r.URL.Path, "/prometheus")
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	c.front = front.Listener.Addr().String()
	return c
}

// addCronJob runs for six minutes of every hour.
func (c *shopCluster) addCronJob() {
	c.create(`{apiVersion: batch/v1, kind: CronJob, metadata: {namespace: shop, name: hourly}, spec: {schedule: "0 * * * *",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app, resources: %s}]}}}}}}`, oneCore)
	job := app{kind: "Job", namespace: "shop", name: "hourly", replicas: 1, cores: 0.2, mebibytes: 300}
	for hour := range 3 {
		run := c.level(job, corev1.ResourceRequirements{}, func(int) string { return fmt.Sprintf("hourly-2999%04d-bcdfg", hour*60) })
		c.points.Add(job.series(), run[hour*60+1:hour*60+7])
	}
}

func TestScanOnARealClusterAndPrometheus(t *testing.T) {
	c := newShopCluster(t)
	t.Run("without Prometheus", c.testWithoutPrometheus)
	c.expose("monitoring", "kps", map[string]string{"app": "kube-prometheus-stack-prometheus"}, c.front)
	got := c.scan(t, "--group-by", "team")
	t.Run("the figure is what the printed policy delivers", func(t *testing.T) { c.testFigure(t, got.of(t, "Deployment", "web")) })
	t.Run("each workload is held to its own rules", func(t *testing.T) { testRules(t, &got) })
	t.Run("the ranking and the totals", func(t *testing.T) { testTotals(t, &got) })
	t.Run("formats", c.testFormats)
	t.Run("finding Prometheus", c.testFinding)
	t.Run("a user of one namespace", c.testConfinedUser)
	t.Run("backtest runs the same policy", c.testBacktest)
	t.Run("migrate reads only the history that it prints", c.testMigrateReadsOnlyTheHistoryThatItPrints)
	t.Run("a name is fetched once", c.testNameIsFetchedOnce)
}

// printedPolicy returns the file of the policy that a command prints for web.
func (c *shopCluster) printedPolicy(t *testing.T, args ...string) string {
	stdout, _ := c.run(t, args...)
	for document := range strings.SplitSeq(stdout, "---\n") {
		if strings.Contains(document, "  name: web\n") {
			return tempFile(t, "policy.yaml", document)
		}
	}
	t.Fatalf("no policy web in:\n%s", stdout)
	return ""
}

func (c *shopCluster) testFigure(t *testing.T, web scan.Workload) {
	printed, _, err := policyfile.Read(c.printedPolicy(t, "scan", "-n", "shop", "-o", "policies"), "")
	if err != nil || !printed.Spec.Adopts() {
		t.Fatalf("%v: %+v", err, printed)
	}
	converted, _, err := policyfile.Read(c.printedPolicy(t, "migrate", "-n", "shop"), "")
	if err != nil {
		t.Fatal(err)
	}
	// The true service, not a model of it, meets the same day again and again.
	truth := c.web
	truth.Load.Rates, truth.Learning = slices.Repeat(truth.Load.Rates, 9), 8*24*time.Hour
	delivered := simulated(t, truth, simulator.Contender{Autoscaler: &simulator.Trimtab{Policy: autoscalers.Adopt(&printed.Spec, &converted.Spec)}})
	was, is := 730*c.webRan.Cost/c.webRan.Hours, 730*delivered.Cost/delivered.Hours
	within(t, "the cost a month", web.CostPerMonth, was, 0.02)
	within(t, "the cost a month under the policy", web.CostPerMonth-web.SavingPerMonth, is, 0.04)
	if web.Recommended.MinReplicas < 8 || web.Evidence.Source != scan.SourcePrometheus || web.Evidence.Strength != scan.Fair {
		t.Errorf("got %+v, recommended %+v", web, web.Recommended)
	}
}

func testRules(t *testing.T, got *scanned) {
	const mi = 1 << 20
	for _, want := range []struct {
		kind, name           string
		replicas             int32
		minCPU, maxCPU       float64
		minMemory, maxMemory int64
	}{
		// Neither the other cluster's pods nor those of its namesakes count.
		{"Deployment", "bare", 2, 0.1, 0.12, 200 * mi, 260 * mi},
		{"Deployment", "bare-api", 2, 0.85, 1, 200 * mi, 260 * mi},
		{"StatefulSet", "bare", 3, 0.5, 0.56, 900 * mi, 1100 * mi},
		{"DaemonSet", "agent", 2, 0.1, 0.12, 200 * mi, 260 * mi},
		{"Deployment", strings.Repeat("long-", 10) + "name", 2, 0.1, 0.12, 200 * mi, 260 * mi},
		{"CronJob", "hourly", 1, 0.1, 0.5, 300 * mi, 400 * mi},
		{"Deployment", "floored", 2, 0.8, 0.8, 200 * mi, 260 * mi},
		{"Deployment", "java", 2, 0.1, 0.12, 1200 * mi, 2048 * mi},
		{"Deployment", "bounded", 2, 0.6, 0.6, 200 * mi, 260 * mi},
		{"Deployment", "starved", 2, 0.7, 0.8, 200 * mi, 300 * mi},
		// An external metric would go on asking for five.
		{"Deployment", "worker", 5, 0.1, 0.12, 200 * mi, 300 * mi},
	} {
		then := got.of(t, want.kind, want.name).Recommended
		if then == nil || then.Replicas != want.replicas || then.CPU < want.minCPU || then.CPU > want.maxCPU || then.Memory < want.minMemory || then.Memory > want.maxMemory {
			t.Errorf("got %+v, want %+v", then, want)
		}
	}
	const pod = corePerMonth + 2*gibPerMonth
	within(t, "two pods", got.of(t, "Deployment", "bare").CostPerMonth, 2*pod, 0.001)
	within(t, "a pod for a tenth of the time", got.of(t, "CronJob", "hourly").CostPerMonth, pod/10, 0.2)
	if model := got.of(t, "Deployment", "model"); model.CostPerMonth < 10*pod || model.Recommended.Replicas != 1 || model.SavingPerMonth < model.CostPerMonth/2 {
		t.Errorf("one of two GPUs is to be saved: %+v", model)
	}
	if starved := got.of(t, "Deployment", "starved"); starved.SavingPerMonth >= 0 || len(starved.UnderProvisioned) != 2 {
		t.Errorf("got %+v", starved)
	}
	if unwatched := got.of(t, "Deployment", "unwatched"); unwatched.Recommended != nil || unwatched.SavingPerMonth != 0 || unwatched.Evidence.Source != scan.SourceNone {
		t.Errorf("got %+v", unwatched)
	}
	contains(t, got.of(t, "Deployment", "bounded").Policy, "its ScalingPolicy mine")
	contains(t, fmt.Sprint(got.of(t, "Deployment", "worker").Findings), "MetricsAPIMissing")
}

func testTotals(t *testing.T, got *scanned) {
	var cost, saving float64
	for i, w := range got.Workloads {
		if leftOut := slices.Contains([]string{"dns", "managed", "private"}, w.Name); leftOut != (w.LeftOut != "") || leftOut && w.SavingPerMonth != 0 {
			t.Errorf("got %+v", w)
		} else if !leftOut {
			cost, saving = cost+w.CostPerMonth, saving+w.SavingPerMonth
		}
		if i > 0 && w.SavingPerMonth > got.Workloads[i-1].SavingPerMonth {
			t.Errorf("%s is ranked too low", w.Name)
		}
	}
	within(t, "the total cost", got.Total.CostPerMonth, cost, 1e-9)
	within(t, "the total saving", got.Total.SavingPerMonth, saving, 1e-9)
	groups := map[string]int{}
	for _, g := range got.Groups {
		groups[g.Name] = g.Workloads
	}
	if len(groups) != 3 || groups["storefront"] != 1 || groups["ruled-team"] != 1 || groups["shop-team"] != got.Total.Workloads-2 {
		t.Errorf("the groups are %v", groups)
	}
	if strings.Contains(fmt.Sprint(got.Warnings), "several clusters") {
		t.Error(got.Warnings)
	}
}

func (c *shopCluster) testFormats(t *testing.T) {
	given := []string{"scan", "--range", "3h", "--group-by", "namespace"}
	table, _ := c.run(t, given...)
	contains(t, table, "statefulset/bare", "Trimtab would save $", "Under-provisioned", "shop/starved: A pod requests 100m of CPU", "No estimate for shop/unwatched",
		`--set-json 'config.prometheus.servers=[{"name":"main","url":"http://kps.monitoring.svc:9090","namespaces":["*"],"history":{"labels":{"cluster":"prod"}}}]'`)
	text, _ := c.run(t, append(given, "-o", "csv")...)
	if rows, err := csv.NewReader(strings.NewReader(text)).ReadAll(); err != nil || len(rows) != 18 {
		t.Errorf("%v:\n%s", err, text)
	}
	policies, _ := c.run(t, append(given, "-o", "policies")...)
	apply := c.Command(t, "kubectl", "create", "--dry-run=server", "-o", "name", "-f", "-")
	apply.Stdin = strings.NewReader(policies)
	if out, err := apply.CombinedOutput(); err != nil || strings.Count(string(out), "scalingpolicy") != 13 {
		t.Errorf("%v: %s\n%s", err, out, policies)
	}
	contains(t, policies, "name: bare-statefulset\n")
}

func (c *shopCluster) testWithoutPrometheus(t *testing.T) {
	usage := map[string]map[string]corev1.ResourceList{}
	for i := range 2 {
		usage[app{name: "bare"}.podName(i)] = map[string]corev1.ResourceList{"app": {"cpu": resource.MustParse("350m"), "memory": resource.MustParse("100Mi")}}
	}
	metricsserver.Start(t, c.Cluster, metricsserver.Resource).Set("shop", metricsserver.Namespace{Usage: usage})
	got := c.scan(t, "-n", "shop")
	contains(t, got.stderr, "Found no Prometheus", "Weak evidence for 1 workload: one sample from metrics-server")
	bare := got.of(t, "Deployment", "bare")
	if bare.Evidence != (scan.Evidence{Source: scan.SourceMetricsServer, Strength: scan.Weak}) || bare.Recommended.CPU < 0.5 || bare.Recommended.CPU > 0.56 {
		t.Errorf("got %+v, recommended %+v", bare, bare.Recommended)
	}
	if status, _, stderr := runCommand(t.Context(), "", "backtest", "web", "-n", "shop", "--kubeconfig", c.Kubeconfig); status != exitFailed || !strings.Contains(stderr, "needs history") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func (c *shopCluster) testFinding(t *testing.T) {
	// Neither a Service that answers nothing nor one that points elsewhere is taken, though both rank higher.
	var strayed atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) }))
	defer elsewhere.Close()
	redirect := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer redirect.Close()
	empty := cluster.StartPrometheus(t, cluster.PrometheusOptions{})
	decoys := []client.Object{
		c.expose("shop", "redirects", map[string]string{"app": "thanos-query"}, redirect.Listener.Addr().String()),
		c.expose("shop", "empty", map[string]string{"app.kubernetes.io/name": "vmsingle"}, empty.Address),
	}
	before := c.queries.Load()
	got := c.scan(t, "-n", "ruled", "--range", "2d", "--as", "admin", "--as-group", "system:masters")
	contains(t, got.stderr, `Found Prometheus at Service monitoring/kps:9090, series {cluster="prod"}`)
	few := c.queries.Load() - before
	c.scan(t, "-n", "shop", "--range", "2d")
	if many := c.queries.Load() - before - few; many != few || strayed.Load()+c.credentials.Load() > 0 {
		t.Errorf("%d queries for one workload and %d for many; %d redirects followed, %d credentials sent", few, many, strayed.Load(), c.credentials.Load())
	}

	decoys = append(decoys, c.expose("monitoring", "mimir", map[string]string{"app.kubernetes.io/name": "mimir", "app.kubernetes.io/component": "query-frontend"}, c.front))
	_, stdout, stderr := runCommand(t.Context(), "", "doctor", "-n", "ruled", "--kubeconfig", c.Kubeconfig)
	contains(t, stderr, "Found Mimir at Service monitoring/mimir:9090")
	if strings.Contains(stdout, "These need Prometheus") || strings.Contains(stdout, "fails") {
		t.Error(stdout)
	}
	for _, decoy := range decoys {
		c.must(c.Client.Delete(t.Context(), decoy))
	}
	empty.Kill()
	if status, _, stderr := runCommand(t.Context(), "", "scan", "--prometheus", empty.URL, "--kubeconfig", c.Kubeconfig); status != exitFailed || !strings.Contains(stderr, "cannot be reached") {
		t.Errorf("a server that was named and is down gives status %d: %s", status, stderr)
	}
	given := c.scan(t, "-n", "shop", "--range", "3h", "--prometheus", c.prometheus.URL)
	if cpu := given.of(t, "Deployment", "bare").Recommended.CPU; cpu > 0.12 {
		t.Errorf("a server that was named is not narrowed to this cluster: %g cores", cpu)
	}
}

func (c *shopCluster) testConfinedUser(t *testing.T) {
	c.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: shop, name: reader}, rules: [
  {apiGroups: ["", apps, batch, autoscaling], resources: [pods, deployments, replicasets, statefulsets, jobs, cronjobs, horizontalpodautoscalers], verbs: [list]}]}`)
	const binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[2]s}, subjects: [{kind: User, name: dev}]}`
	c.create(binding, "shop", "reader")
	c.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: monitoring, name: finder}, rules: [{apiGroups: [""], resources: [services], verbs: [list]}]}`)
	c.create(binding, "monitoring", "finder")
	status, _, stderr := runCommand(t.Context(), "", "scan", "--as", "dev", "--kubeconfig", c.Kubeconfig)
	if status != exitFailed || !strings.Contains(stderr, "name one that you may read with -n") {
		t.Errorf("status %d: %s", status, stderr)
	}
	contains(t, c.scan(t, "--as", "dev", "-n", "shop").stderr, "you may not get services/proxy in namespace monitoring")

	c.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: monitoring, name: proxy}, rules: [{apiGroups: [""], resources: [services/proxy], verbs: [get]}]}`)
	c.create(binding, "monitoring", "proxy")
	got := c.scan(t, "--as", "dev", "-n", "shop", "--range", "3h")
	contains(t, strings.Join(got.Warnings, "\n"), "kind Node, so prices are the flat rates", "kind LimitRange or ResourceQuota", "kind DaemonSet, so they are left out")
	if bare := got.of(t, "Deployment", "bare"); bare.Evidence.Source != scan.SourcePrometheus || bare.SavingPerMonth <= 0 {
		t.Errorf("got %+v", bare)
	}
}

// A backtest by name once ran a policy that nobody would get: without the HPA's floor and target, and with sizing that
// migrate's policy did not have.
func (c *shopCluster) testBacktest(t *testing.T) {
	end := time.Now().Format(time.RFC3339)
	backtest := func(args ...string) (compared, string) {
		return runCompared(t, "", append([]string{"backtest", "-n", "shop", "--range", "8h", "--end", end, "--kubeconfig", c.Kubeconfig}, args...)...)
	}
	named, raw := backtest("web")
	contains(t, raw, "the policy that trimtab scan prints, which adopts HorizontalPodAutoscaler web (8 to 30 replicas, CPU at 50%, resize: Auto)")
	if pods := named.Results[0].MeanPods; pods < 8 {
		t.Errorf("%g pods are under the HPA's minimum", pods)
	}
	scanned, _ := backtest("--policy", c.printedPolicy(t, "scan", "-n", "shop", "--range", "1h", "-o", "policies"))
	within(t, "the cost by name and under scan's policy", named.Results[0].Cost, scanned.Results[0].Cost, 0.005)
	migrated, _ := backtest("--policy", c.printedPolicy(t, "migrate", "-n", "shop"))
	within(t, "the cost without sizing and under migrate's policy", named.CostWithoutSizing, migrated.Results[0].Cost, 0.005)

	// A LimitRange leaves a fifth of this workload's CPU to save.
	floored, _ := runCompared(t, "", "backtest", "-n", "ruled", "floored", "--kubeconfig", c.Kubeconfig)
	within(t, "the cost at the LimitRange's minimum", floored.Results[0].Cost/floored.Results[1].Cost, (0.8*corePerMonth+2*gibPerMonth)/(corePerMonth+2*gibPerMonth), 0.01)
}

func TestScanRefusesWrongUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"--range must":       {"--range", "1y"},
		"without its value":  {"--group-by", "team=shop"},
		"choose one of":      {"-o", "xml"},
		"the Prometheus URL": {"--prometheus", "localhost:9090"},
	} {
		if status, _, stderr := runCommand(t.Context(), "", append([]string{"scan"}, args...)...); status != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("%v: status %d, %q; want %q", args, status, stderr, want)
		}
	}
}
