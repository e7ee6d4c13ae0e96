package doctor

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/trimtab-autoscaler/trimtab/internal/kube/manifest"
	"github.com/trimtab-autoscaler/trimtab/test/fixture/cluster"
)

// cases have the findings that some objects must give. A near miss wants none.
type cases map[string]struct {
	objects []string
	want    string
}

func (all cases) run(t *testing.T) {
	t.Parallel()
	for name, c := range all {
		t.Run(name, func(t *testing.T) { expect(t, examine(t, Options{}, c.objects...), c.want) })
	}
}

func of(objects ...string) []string { return objects }

func TestEveryLayerThatManifestsShowIsReportedAtOnceAndEndsWithItsFix(t *testing.T) {
	objects := of(edit(antiAffine, requests, "", "replicas: 2", "replicas: 1"), pinned, sticky, node("a"))
	report := examine(t, Options{}, objects...)
	expect(t, report, "MissingCPURequest! NoRoomToScale! AntiAffinityBlocksScaling! SessionAffinitySkew",
		"maxReplicas: 4", "These need Prometheus", "SerialBottleneck")

	schemas := []runtime.Object{&appsv1.Deployment{}, &autoscalingv2.HorizontalPodAutoscaler{}, &corev1.Service{}}
	for _, f := range report.Findings {
		kind := regexp.MustCompile(`# Merge into (\w+)`).FindStringSubmatch(f.Fix)[1]
		i := slices.Index(of("Deployment", "HorizontalPodAutoscaler", "Service"), kind)
		object, objectErr := yaml.YAMLToJSON([]byte(objects[i]))
		patch, patchErr := yaml.YAMLToJSON([]byte(f.Fix))
		merged, err := strategicpatch.StrategicMergePatch(object, patch, schemas[i])
		if err := errors.Join(objectErr, patchErr, err); err != nil {
			t.Fatal(err)
		}
		objects[i] = string(merged)
	}
	expect(t, examine(t, Options{}, objects...), "")
}

func TestPodThatOnlySharesLabelsIsItsOwnOwners(t *testing.T) {
	stuck := status(edit(pod("a"), "nodeName: a, ", "", "kind: ReplicaSet", "kind: Job"), `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`)
	expect(t, examine(t, Options{}, web, stuck), "PodsPending!", "PodsPending  Job default/")
}

func TestMissingRequests(t *testing.T) {
	const sidecar = "containers: [{name: proxy, image: proxy}, "
	cases{
		"healthy":                 {of(web, hpa, service, node("a")), ""},
		"utilisation":             {of(bare, hpa), "MissingCPURequest!"},
		"the default metric":      {of(bare, edit(hpa, cpuTarget, "")), "MissingCPURequest!"},
		"autoscaling/v1":          {of(bare, edit(hpa, "/v2", "/v1", "metrics: ["+cpuTarget+"]", "targetCPUUtilizationPercentage: 50")), "MissingCPURequest!"},
		"a KEDA cpu trigger":      {of(bare, edit(scaled, "type: kafka", "type: cpu, metricType: Utilization")), "MissingCPURequest!"},
		"a request of zero":       {of(edit(web, "500m", "0"), hpa), "MissingCPURequest!"},
		"a sidecar":               {of(edit(web, "containers: [", sidecar), hpa), "MissingCPURequest!"},
		"a native sidecar":        {of(podSpec(web, "initContainers: [{name: proxy, restartPolicy: Always}]"), hpa), "MissingCPURequest!"},
		"an injected sidecar":     {of(web, hpa, edit(pod("a"), "containers: [", sidecar)), "MissingCPURequest!"},
		"a policy, which goes on": {of(bare, policy), "MissingCPURequest"},
		"memory":                  {of(bare, edit(hpa, "name: cpu", "name: memory")), "MissingMemoryRequest!"},
		"no autoscaler":           {of(bare), ""},
		"a limit alone":           {of(edit(web, "requests:", "limits:"), hpa), ""},
		"an absolute target":      {of(bare, edit(hpa, "Utilization, averageUtilization: 70", "AverageValue, averageValue: 300m")), ""},
		"a queue":                 {of(bare, scaled), ""},
		"a one-off init":          {of(podSpec(web, "initContainers: [{name: setup}]"), hpa), ""},
		"pod-level resources":     {of(podSpec(bare, requests), hpa), ""},
		"a webhook's request":     {of(bare, hpa, pod("a")), ""},
		"a LimitRange":            {of(bare, hpa, `{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}`), ""},
		"a LimitRange's limit":    {of(bare, hpa, `{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}`), ""},
		"another container":       {of(edit(web, "containers: [", sidecar), edit(hpa, "Resource, resource: {", "ContainerResource, containerResource: {container: app, ")), ""},
		"another namespace":       {of(metadata(bare, "namespace: a"), metadata(hpa, "namespace: b")), ""},
	}.run(t)
}

func TestBoundsAndPauses(t *testing.T) {
	const limited = `desiredReplicas: 3, conditions: [{type: ScalingLimited, status: "True", reason: TooManyReplicas}]`
	const failing = `conditions: [{type: ScalingActive, status: "False", reason: FailedGetExternalMetric, message: no such metric}]`
	cases{
		"a pinned HPA":            {of(web, pinned), "NoRoomToScale!"},
		"with its target unseen":  {of(pinned), "NoRoomToScale!"},
		"a default minimum":       {of(web, edit(hpa, "minReplicas: 2, maxReplicas: 3", "maxReplicas: 1")), "NoRoomToScale!"},
		"a pinned ScaledObject":   {of(web, spec(scaled, "minReplicaCount: 5, maxReplicaCount: 5")), "NoRoomToScale!"},
		"a policy that can size":  {of(web, edit(policy, "max: 3", "max: 1")), "NoRoomToScale"},
		"growth disabled":         {of(web, spec(hpa, "behavior: {scaleUp: {selectPolicy: Disabled}}")), "NoRoomToScale!"},
		"shrinking disabled":      {of(web, spec(hpa, "behavior: {scaleDown: {selectPolicy: Disabled}}")), ""},
		"zero to one":             {of(web, spec(scaled, "maxReplicaCount: 1"), metadata(pinned, "labels: {scaledobject.keda.sh/name: web}")), ""},
		"an idle count":           {of(web, spec(scaled, "idleReplicaCount: 0, minReplicaCount: 2, maxReplicaCount: 2")), ""},
		"sizes only":              {of(web, edit(policy, ", replicas: {max: 3}", "")), ""},
		"held at the maximum":     {of(web, status(hpa, limited)), "AtMaximum"},
		"held at the minimum":     {of(web, status(hpa, edit(limited, "TooMany", "TooFew"))), ""},
		"content at the maximum":  {of(web, status(hpa, "desiredReplicas: 3")), ""},
		"paused":                  {of(web, metadata(scaled, `annotations: {autoscaling.keda.sh/paused-replicas: "0"}`)), "Paused"},
		"not paused":              {of(web, metadata(scaled, `annotations: {autoscaling.keda.sh/paused: "false"}`)), ""},
		"switched off by zero":    {of(edit(web, "replicas: 2", "replicas: 0"), hpa), "Paused"},
		"a failing metric":        {of(web, status(hpa, failing)), "AutoscalerFailing!"},
		"a failure with a cause":  {of(bare, status(hpa, failing)), "MissingCPURequest!"},
		"an idle queue's own HPA": {of(web, scaled, status(metadata(hpa, "labels: {scaledobject.keda.sh/name: web}"), edit(failing, "FailedGetExternalMetric", "ScalingDisabled"))), ""},
	}.run(t)
}

func TestOverlappingAutoscalers(t *testing.T) {
	adopter := edit(policy, "mode: Apply", "mode: Apply, adopt: true")
	heldHPA := metadata(spec(hpa, "behavior: {scaleUp: {selectPolicy: Disabled}, scaleDown: {selectPolicy: Disabled}}"),
		`annotations: {autoscaling.trimtab.dev/adopted: '{"policy":"web"}'}`)
	controls := func(entry string) string { return spec(vpa, "resourcePolicy: {containerPolicies: ["+entry+"]}") }
	cases{
		"HPA and VPA on CPU":         {of(web, hpa, vpa), "DenominatorCollapse!"},
		"on memory":                  {of(web, edit(hpa, "name: cpu", "name: memory"), controls(`{containerName: "*", controlledResources: [memory]}`)), "DenominatorCollapse!"},
		"through KEDA":               {of(web, edit(scaled, "type: kafka", "type: cpu"), vpa), "DenominatorCollapse!"},
		"an exception to the rest":   {of(web, hpa, controls(`{containerName: "*", mode: "Off"}, {containerName: app}`)), "DenominatorCollapse!"},
		"a VPA that recommends":      {of(web, hpa, spec(vpa, `updatePolicy: {updateMode: "Off"}`)), ""},
		"a VPA for memory":           {of(web, hpa, controls(`{containerName: "*", controlledResources: [memory]}`)), ""},
		"its one container off":      {of(web, hpa, controls(`{containerName: app, mode: "Off"}`)), ""},
		"a VPA beside a queue":       {of(web, scaled, vpa), ""},
		"HPA and KEDA":               {of(web, hpa, scaled), "CompetingAutoscalers!"},
		"two HPAs":                   {of(web, hpa, edit(hpa, "name: web", "name: old")), "CompetingAutoscalers!"},
		"two VPAs":                   {of(web, vpa, edit(vpa, "name: web", "name: old")), "CompetingAutoscalers!"},
		"a policy adopts an HPA":     {of(web, adopter, heldHPA), ""},
		"a policy adopts two":        {of(web, adopter, hpa, scaled), "CompetingAutoscalers!"},
		"a hold outlives its policy": {of(web, heldHPA), "NoRoomToScale!"},
		"a policy and a VPA":         {of(web, policy, vpa), "CompetingAutoscalers!"},
		"KEDA and its own HPA":       {of(web, scaled, metadata(hpa, `ownerReferences: [{kind: ScaledObject, name: web}]`)), ""},
		"a policy that recommends":   {of(web, hpa, edit(policy, "Apply", "Recommend")), ""},
		"two kinds of one name":      {of(web, scaled, edit(hpa, "kind: Deployment", "kind: StatefulSet")), ""},
		"one HPA in two files":       {of(web, hpa, hpa), ""},
		"the workload and its owner": {of(metadata(web, owned+", "+managedBy("operator", "Apply", "template")), scaled, edit(hpa, "apps/v1, kind: Deployment, name: web", "example.com/v1, kind: Pool, name: main")), "CompetingAutoscalers!"},
	}.run(t)
}

func TestGitOpsEngines(t *testing.T) {
	const ignore = `ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}]`
	argo, fluxed, released := metadata(web, byArgo), metadata(web, byFlux), metadata(web, byRelease)
	respecting := edit(application, "syncPolicy: {", "syncPolicy: {syncOptions: [RespectIgnoreDifferences=true], ")
	lastApplied := func(spec string) string {
		return edit(argo, "annotations: {", `uid: a, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{`+spec+`}}', `)
	}
	cases{
		"self-heal":                        {of(argo, hpa, application), "GitOpsRevertsScaling!"},
		"of a policy's count":              {of(argo, policy, application), "GitOpsRevertsScaling!"},
		"by the old label":                 {of(metadata(web, "labels: {app.kubernetes.io/instance: shop}"), hpa, application), "GitOpsRevertsScaling!"},
		"by the status":                    {of(web, hpa, status(application, "resources: [{kind: Deployment, namespace: default, name: web}]")), "GitOpsRevertsScaling!"},
		"by the namespace alone":           {of(web, hpa, application), "GitOpsRevertsScaling"},
		"an unseen Application":            {of(argo, hpa), "GitOpsRevertsScaling"},
		"a rule that only hides":           {of(argo, hpa, spec(application, ignore)), "GitOpsRevertsScaling"},
		"a rule for another":               {of(argo, hpa, spec(respecting, edit(ignore, "kind:", "name: api, kind:"))), "GitOpsRevertsScaling!"},
		"recorded as applied":              {of(lastApplied(`"replicas":2`), hpa, application), "GitOpsRevertsScaling!"},
		"manual syncs":                     {of(argo, hpa, edit(application, "automated: {selfHeal: true}", "")), "ReleaseWouldReset"},
		"a respected rule":                 {of(argo, hpa, spec(respecting, ignore)), ""},
		"a rule by manager":                {of(argo, hpa, spec(respecting, `ignoreDifferences: [{group: "*", kind: "*", managedFieldsManagers: [kube-controller-manager]}]`)), ""},
		"a system-wide rule":               {of(argo, hpa, respecting, `{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {resource.customizations.ignoreDifferences.apps_Deployment: "jqPathExpressions: [.spec.replicas]"}}`), ""},
		"no count in Git":                  {of(edit(argo, "replicas: 2, ", ""), hpa, application), ""},
		"none recorded as applied":         {of(lastApplied(""), hpa, application), ""},
		"no autoscaler":                    {of(argo, application), ""},
		"another namespace's":              {of(metadata(web, "namespace: a"), hpa, spec(application, "destination: {namespace: b}")), ""},
		"Helm's label alone":               {of(metadata(web, "labels: {app.kubernetes.io/instance: shop}"), hpa), ""},
		"Flux":                             {of(fluxed, hpa, flux), "GitOpsRevertsScaling!"},
		"Flux holding the count":           {of(metadata(fluxed, managedBy("kustomize-controller", "Apply", "replicas")), hpa, flux), "GitOpsRevertsScaling!"},
		"Flux holding all else":            {of(metadata(fluxed, managedBy("kustomize-controller", "Apply", "template")), hpa, flux), ""},
		"Flux with a rule":                 {of(fluxed, hpa, spec(flux, "ignore: [{target: {kind: Deployment, name: w.*}, paths: [/spec/replicas]}]")), ""},
		"Flux with a patch":                {of(fluxed, hpa, spec(flux, "patches: [{target: {name: web}, patch: '[{op: remove, path: /spec/replicas}]'}]")), ""},
		"Flux suspended":                   {of(fluxed, hpa, spec(flux, "suspend: true")), ""},
		"Flux creating only":               {of(metadata(fluxed, "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}"), hpa, flux), ""},
		"drift detection":                  {of(released, hpa, release), "GitOpsRevertsScaling!"},
		"drift rules, which upgrades pass": {of(released, hpa, edit(release, "mode:", "ignore: [{paths: [/spec/replicas]}], mode:")), "ReleaseWouldReset"},
	}.run(t)
}

func TestFluxBetweenTwoRevertsIsNotPassed(t *testing.T) {
	unscaled := metadata(web, byFlux+", "+managedBy("kustomize-controller", "Apply", "template"))
	between := edit(unscaled, "managedFields: [", `managedFields: [{manager: kube-controller-manager, operation: Update, subresource: scale, fieldsV1: {"f:spec": {"f:replicas": {}}}}, `)
	for name, c := range map[string]struct {
		objects []string
		doubted bool
	}{
		"the autoscaler holds the count": {of(between, hpa, flux), true},
		"an unseen Kustomization":        {of(between, hpa), true},
		"nobody has set the count":       {of(unscaled, hpa, flux), false},
		"a rule spares it":               {of(between, hpa, spec(flux, "ignore: [{paths: [/spec/replicas]}]")), false},
		"suspended":                      {of(between, hpa, spec(flux, "suspend: true")), false},
		"no autoscaler":                  {of(between, flux), false},
	} {
		t.Run(name, func(t *testing.T) {
			report := examine(t, Options{}, c.objects...)
			expect(t, report, "")
			if text := report.UncheckedText(); strings.Contains(text, "Flux deploys Deployment default/web") != c.doubted {
				t.Errorf("doubted should be %v, in:\n%s", c.doubted, text)
			}
		})
	}
}

func TestOwners(t *testing.T) {
	holding := metadata(web, owned+", "+managedBy("operator", "Update", "replicas"))
	cases{
		"an operator's workload":  {of(metadata(web, owned), hpa), "OwnerResetsReplicas"},
		"a count that was reset":  {of(holding, status(hpa, "desiredReplicas: 3")), "OwnerResetsReplicas!"},
		"one below the minimum":   {of(edit(holding, "replicas: 2", "replicas: 1"), hpa), "OwnerResetsReplicas!"},
		"the owner is scaled":     {of(holding, edit(hpa, "apps/v1, kind: Deployment, name: web", "example.com/v1, kind: Pool, name: main")), ""},
		"the count is left alone": {of(metadata(web, owned+", "+managedBy("operator", "Apply", "template")), hpa), ""},
		"an owner for clean-up":   {of(metadata(web, edit(owned, ", controller: true", "")), hpa), ""},
		"no autoscaler":           {of(holding), ""},
	}.run(t)
}

func TestPlacement(t *testing.T) {
	pending := func(why string) string {
		return status(edit(pod("a"), "nodeName: a, ", ""), `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "`+why+`"}]`)
	}
	const karpenter = "labels: {karpenter.sh/nodepool: main, "
	quota := `{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {requests.cpu: 2}}, status: {used: {requests.cpu: 1600m}}}`
	cases{
		"every node taken":          {of(antiAffine, hpa, node("a"), node("b")), "AntiAffinityBlocksScaling!"},
		"a ceiling under the max":   {of(antiAffine, scaled, node("a"), node("b"), node("c")), "AntiAffinityBlocksScaling"},
		"a tainted node":            {of(antiAffine, hpa, node("a"), node("b"), spec(node("c"), "taints: [{key: gpu, effect: NoSchedule}]")), "AntiAffinityBlocksScaling!"},
		"tied to one node":          {of(podSpec(antiAffine, "nodeSelector: {kubernetes.io/hostname: a}"), hpa), "AntiAffinityBlocksScaling!"},
		"a host port":               {of(edit(web, "image: app", "ports: [{hostPort: 80}]"), hpa, node("a")), "AntiAffinityBlocksScaling!"},
		"the scheduler's word":      {of(antiAffine, hpa, pending("1 node(s) didn't match pod anti-affinity rules")), "AntiAffinityBlocksScaling!"},
		"the next wall, unmeasured": {of(antiAffine, pinned), "NoRoomToScale! AntiAffinityBlocksScaling"},
		"enough nodes":              {of(antiAffine, hpa, node("a"), node("b"), node("c")), ""},
		"unknown nodes":             {of(antiAffine, hpa), ""},
		"nodes on demand":           {of(antiAffine, hpa, edit(node("a"), "labels: {", karpenter)), ""},
		"apart from another app":    {of(edit(antiAffine, "labelSelector: {matchLabels: {app: web}}", "labelSelector: {matchLabels: {app: db}}"), hpa, node("a")), ""},
		"only preferred":            {of(edit(antiAffine, "required", "preferred", apart, "{weight: 1, podAffinityTerm: "+apart+"}"), hpa, node("a")), ""},
		"full nodes":                {of(web, pending("1 Insufficient cpu")), "PodsPending!"},
		"a node on its way":         {of(web, metadata(pending("1 Insufficient cpu"), `creationTimestamp: "2026-01-05T11:59:00Z"`), edit(node("a"), "labels: {", karpenter)), ""},
		"a quota ahead":             {of(web, hpa, quota), "QuotaReached"},
		"a quota that refuses":      {of(web, hpa, quota, pod("a")), "QuotaReached!"},
		"room for one more":         {of(web, hpa, edit(quota, "1600m", "1500m")), ""},
		"a quota for others":        {of(web, hpa, spec(quota, "scopes: [BestEffort]")), ""},
		"no wish to grow":           {of(web, quota), ""},
	}.run(t)
}

func TestSessionAffinity(t *testing.T) {
	cases{
		"unmeasured":     {of(web, hpa, sticky), "SessionAffinitySkew"},
		"skewed":         {of(web, hpa, sticky, pod("a"), pod("b"), uses("a", "400m", "1Mi"), uses("b", "5m", "1Mi")), "SessionAffinitySkew!"},
		"even":           {of(web, hpa, sticky, pod("a"), pod("b"), uses("a", "400m", "1Mi"), uses("b", "350m", "1Mi")), ""},
		"no autoscaler":  {of(web, sticky), ""},
		"headless":       {of(web, hpa, spec(sticky, "clusterIP: None")), ""},
		"for other pods": {of(web, hpa, edit(sticky, "app: web", "app: db")), ""},
	}.run(t)
}

func TestTheOptimizersVerdictOnLatencyNeedsNoHistoryAndAdvisesNoReplicas(t *testing.T) {
	const tried = `conditions: [{type: Limited, status: "True", reason: LatencyNotCPUBound}]`
	report := examine(t, Options{}, web, status(policy, tried))
	expect(t, report, "SerialBottleneck", "ScalingPolicy web added capacity")
	if fix := report.Findings[0].Fix; strings.Contains(fix, "replicas") {
		t.Errorf("the fix adds what the optimizer has tried in vain:\n%s", fix)
	}
	expect(t, examine(t, Options{}, web, status(policy, edit(tried, "LatencyNotCPUBound", "QuotaReached"))), "")
}

func TestOOMLoops(t *testing.T) {
	killed := status(pod("a"), `containerStatuses: [{name: app, restartCount: 5, state: {running: {}},
lastState: {terminated: {reason: OOMKilled, exitCode: 137, finishedAt: "2026-01-05T11:58:00Z"}}}]`)
	cases{
		"again and again": {of(web, killed), "OOMLoop!"},
		"backing off":     {of(web, edit(killed, "running: {}", "waiting: {reason: CrashLoopBackOff}", "T11", "T01")), "OOMLoop!"},
		"once":            {of(web, edit(killed, "restartCount: 5", "restartCount: 1")), ""},
		"long ago":        {of(web, edit(killed, "T11", "T01")), ""},
		"another crash":   {of(web, edit(killed, "OOMKilled", "Error")), ""},
	}.run(t)
}

func TestClimbingGenerations(t *testing.T) {
	aged := func(object, generation, created string) string {
		return metadata(object, `uid: a, generation: `+generation+`, creationTimestamp: "`+created+`T09:00:00Z"`)
	}
	cases{
		"thousands in hours":     {of(aged(web, "48000", "2026-01-05"), hpa), "HotReconcileLoop"},
		"on the autoscaler":      {of(web, aged(scaled, "48000", "2026-01-05")), "HotReconcileLoop"},
		"between two saves":      {of(aged(web, "100", "2025-01-05"), aged(web, "400", "2025-01-05")), "HotReconcileLoop"},
		"a year of scaling":      {of(aged(web, "48000", "2025-01-05"), hpa), ""},
		"a morning of scaling":   {of(aged(web, "300", "2026-01-05"), hpa), ""},
		"as many releases":       {of(metadata(aged(web, "1500", "2026-01-01"), `annotations: {deployment.kubernetes.io/revision: "1400"}`)), ""},
		"saves around a release": {of(aged(web, "100", "2025-01-05"), aged(edit(web, "image: app", "image: new"), "400", "2025-01-05")), ""},
	}.run(t)
}

func TestInflatedRequests(t *testing.T) {
	large := func(object string) string { return edit(object, "500m", "1800m") }
	full := of(large(web), node("a"), large(pod("a")), large(pod("b")))
	idle := append(of(uses("a", "100m", "256Mi"), uses("b", "100m", "256Mi")), full...)
	// 3.4 idle cores for 730 hours at 0.0336.
	expect(t, examine(t, Options{}, idle...), "RequestsInflateNodes", "90% of their CPU is requested and 5% used", "cost $83.", "cpu: 200m", "web at stdin:6",
		"requests 3.6 cores of CPU and 512 MiB of memory, but uses 200m and 512 MiB")
	sized := examine(t, Options{}, append(of(policy), idle...)...)
	expect(t, sized, "RequestsInflateNodes", "ScalingPolicy web sets the requests")
	if fix := sized.Findings[0].Fix; strings.Contains(fix, "cpu:") {
		t.Errorf("the fix changes requests that a policy sets:\n%s", fix)
	}
	cases{
		"by the nodes' use":   {append(of(`{apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, metadata: {name: a}, usage: {cpu: 300m, memory: 1Gi}}`), full...), "RequestsInflateNodes"},
		"by a recommendation": {of(large(web), node("a"), status(spec(vpa, `updatePolicy: {updateMode: "Off"}`), "recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 100m, memory: 256Mi}}]}")), "RequestsInflateNodes"},
		"of pods alone":       {slices.Delete(slices.Clone(idle), 2, 3), "RequestsInflateNodes"},
		"full and busy":       {append(of(uses("a", "1200m", "256Mi"), uses("b", "1200m", "256Mi")), full...), ""},
		"needed for memory":   {append(of(uses("a", "100m", "7Gi"), uses("b", "100m", "7Gi")), full...), ""},
		"use that is unknown": {full, ""},
		"idle with much room": {of(web, node("a"), pod("a"), uses("a", "1m", "1Mi")), ""},
	}.run(t)
}

func TestManualHasEveryCode(t *testing.T) {
	manual, err := os.ReadFile(cluster.Path("docs", "troubleshooting.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, findings, _ := strings.Cut(string(manual), "## Doctor's findings")
	for _, c := range append(checks(), check{code: CheckNotPermitted}) {
		if !strings.Contains(findings, "| `"+string(c.code)+"` |") {
			t.Errorf("docs/troubleshooting.md has no row for %s", c.code)
		}
	}
}

func TestFlaggersPrimaryIsJudgedAndItsTargetFixed(t *testing.T) {
	const canary = `{apiVersion: flagger.app/v1beta1, kind: Canary, metadata: {name: shop}, spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	copied := func(object string) string {
		return metadata(strings.ReplaceAll(object, "name: web", "name: web-primary"), "ownerReferences: [{apiVersion: flagger.app/v1beta1, kind: Canary, name: shop, uid: u, controller: true}]")
	}
	parked := edit(web, "replicas: 2", "replicas: 0")
	expect(t, examine(t, Options{}, canary, parked, hpa), "")
	expect(t, examine(t, Options{}, parked, hpa, copied(web), copied(hpa)), "")
	report := examine(t, Options{}, parked, pinned, copied(web), copied(pinned))
	expect(t, report, "NoRoomToScale!")
	if fix := report.Findings[0].Fix; strings.Contains(fix, "primary") {
		t.Errorf("Flagger would undo this fix: %s", fix)
	}
	onPrimary := edit(policy, "targetRef: {name: web}", "targetRef: {name: web-primary}")
	expect(t, examine(t, Options{}, parked, hpa, copied(web), copied(hpa), onPrimary), "CompetingAutoscalers!", "Keep HorizontalPodAutoscaler", "mode: Recommend")
}

func TestTheSystemsWorkloadsAreJudgedOnlyWhenAskedFor(t *testing.T) {
	other := strings.ReplaceAll(web, "web", "other")
	inSystem := func(object string) string { return metadata(object, "namespace: kube-system") }
	cases{
		"in a system namespace": {of(metadata(other, "namespace: shop"), inSystem(web), inSystem(pinned)), ""},
		"critical":              {of(other, podSpec(web, "priorityClassName: system-cluster-critical"), pinned), ""},
		"Trimtab":               {of(other, metadata(web, "labels: {app.kubernetes.io/part-of: trimtab}"), pinned), ""},
		"alone in the files":    {of(inSystem(web), inSystem(pinned)), "NoRoomToScale!"},
		"with a policy":         {of(metadata(other, "namespace: shop"), inSystem(bare), inSystem(policy)), "MissingCPURequest"},
	}.run(t)
	expect(t, examine(t, Options{Namespace: "kube-system"}, other, web, pinned), "NoRoomToScale!")
}

func TestAnUnreadableObjectStopsNoOther(t *testing.T) {
	other := strings.ReplaceAll(web, "web", "other")
	cases{
		"a variable":      {of(bare, hpa, edit(other, "replicas: 2", `replicas: "${count:=2}"`)), "MissingCPURequest! ManifestUnreadable"},
		"a mistake":       {of(bare, hpa, edit(other, "replicas: 2", "replicas: two")), "MissingCPURequest! ManifestUnreadable!"},
		"a misspelt kind": {of(web, pinned, edit(other, "kind: Deployment", "kind: deployment")), "NoRoomToScale! ManifestUnreadable!"},
	}.run(t)
}

func TestABadFileIsNamedInItsHeadingAndItsEffectIsSaidOnce(t *testing.T) {
	text := strings.Join([]string{"", edit(web, "replicas: 2", "replicas: two"), edit(hpa, "maxReplicas: 3", "maxReplicas: three"), "{broken"}, "\n---\n")
	set, err := manifest.Read([]string{manifest.Stdin}, strings.NewReader(text))
	badFiles, _ := manifest.BadFiles(err)
	snapshot, err := FromManifests(t.Context(), set, Options{BadFiles: badFiles})
	if err != nil {
		t.Fatal(err)
	}
	report := snapshot.Check()
	expect(t, report, "ManifestUnreadable! ManifestUnreadable! ManifestUnreadable!", "ERROR ManifestUnreadable  File <stdin>\n")
	said := slices.DeleteFunc(report.Unchecked, func(u Unchecked) bool { return u.Reason != "Not every manifest could be read." })
	// The first needs only workloads, and the second only autoscalers.
	if len(said) != 1 || !slices.Contains(said[0].Codes, OOMLoop) || !slices.Contains(said[0].Codes, NoRoomToScale) {
		t.Errorf("got %+v", said)
	}
}
