package doctor

import (
	"slices"
	"testing"
)

const (
	jobSpec   = `{template: {spec: {containers: [{name: app, image: app, env: [{name: QUEUE, value: videos}], ` + requests + `}]}}}`
	redisList = `triggers: [{type: redis, metadata: {address: "redis:6379", listName: videos, listLength: "1"}}]`
	scaledJob = `{apiVersion: keda.sh/v1alpha1, kind: ScaledJob, metadata: {name: web}, spec: {rollout: {strategy: gradual}, jobTargetRef: ` + jobSpec + `, ` + redisList + `}}`
	job       = `{apiVersion: autoscaling.trimtab.dev/v1alpha1, kind: ScalingJob, metadata: {name: web}, spec: {mode: Apply, jobTemplate: {spec: ` + jobSpec + `}, signals: {` + redisList + `}}}`

	pausedByKEDA = `annotations: {autoscaling.keda.sh/paused: "true"}`
	tookOver     = `annotations: {autoscaling.trimtab.dev/took-over: "true"}`
)

func TestJobs(t *testing.T) {
	other, recommending := edit(scaledJob, "name: web", "name: old"), edit(job, "Apply", "Recommend")
	fromEnv := func(object string) string { return edit(object, "listName: videos", "listNameFromEnv: QUEUE") }
	reports := func(object, condition string) string { return status(object, "conditions: [{"+condition+"}]") }
	unauthenticated := edit(redisList, "type: redis", "type: redis, authenticationRef: {name: login}")
	for name, c := range map[string]struct {
		objects    []string
		want, says string
	}{
		"a ScalingJob":                     {of(job), "", ""},
		"a ScaledJob":                      {of(scaledJob), "", ""},
		"KEDA's default rollout":           {of(edit(scaledJob, "rollout: {strategy: gradual}, ", "")), "RolloutKillsJobs", "strategy: gradual"},
		"the deprecated field wins":        {of(spec(scaledJob, "rolloutStrategy: immediate")), "RolloutKillsJobs", "rolloutStrategy: gradual"},
		"both of one name":                 {of(job, scaledJob), "CompetingAutoscalers!", "migrate takeover"},
		"one only recommends":              {of(recommending, scaledJob), "", ""},
		"KEDA is paused for Trimtab":       {of(job, metadata(scaledJob, pausedByKEDA)), "", ""},
		"KEDA is paused":                   {of(metadata(scaledJob, pausedByKEDA)), "Paused", "autoscaling.keda.sh/paused"},
		"Trimtab is paused":                {of(spec(job, "pause: {}")), "Paused", "spec.pause"},
		"one queue at two thresholds":      {of(job, edit(other, `"1"`, `"5"`)), "CompetingAutoscalers", "a Job from both"},
		"two ScalingJobs on one queue":     {of(job, edit(job, "name: web", "name: new")), "CompetingAutoscalers", "pause: {}"},
		"another queue":                    {of(job, edit(other, "listName: videos", "listName: songs")), "", ""},
		"another namespace":                {of(metadata(job, "namespace: a"), metadata(scaledJob, "namespace: b")), "", ""},
		"one queue in a variable":          {of(fromEnv(job), fromEnv(other)), "CompetingAutoscalers", ""},
		"two queues in a variable":         {of(fromEnv(job), edit(fromEnv(other), "value: videos", "value: songs")), "", ""},
		"no request":                       {of(edit(job, "cpu: 500m, ", "")), "MissingCPURequest", "jobTemplate:"},
		"no request under KEDA":            {of(edit(scaledJob, "cpu: 500m, ", "")), "MissingCPURequest", "give it a cpu request of 100m"},
		"a misspelt field":                 {of(edit(job, "image: app", "image: app, comand: [run]")), "JobsNotPermitted!", "comand"},
		"Jobs are off":                     {of(reports(job, `type: JobsPermitted, status: "False", reason: JobsNotEnabled`)), "JobsNotPermitted!", "jobs.enabled=true"},
		"Jobs are off, and not yet needed": {of(reports(recommending, `type: JobsPermitted, status: "False", reason: JobsNotEnabled`)), "JobsNotPermitted", ""},
		"Jobs fail":                        {of(reports(job, `type: Limited, status: "True", reason: JobsFailing`)), "AutoscalerFailing!", "logs"},
		"at the maximum":                   {of(reports(job, `type: Limited, status: "True", reason: AtMaximum`)), "AtMaximum", "maxJobs: 200"},
		"KEDA fails":                       {of(reports(scaledJob, `type: Ready, status: "False", reason: ScaledJobCheckFailed`)), "AutoscalerFailing!", "ScaledJob web"},
		"a trigger fails": {
			of(reports(job, `type: SignalsHealthy, status: "False", reason: SourceUnreachable, message: "spec.signals.triggers[0]: no answer"`)), "AutoscalerFailing", "No Job is started for the work",
		},
		"no metrics-server": {
			of(reports(job, `type: SignalsHealthy, status: "False", reason: MetricsAPIMissing, message: "pod metrics: install metrics-server"`)), "AutoscalerFailing", "Jobs are still started",
		},
		"the mode was set back":              {of(metadata(recommending, tookOver)), "NoRoomToScale!", "mode: Apply"},
		"a type that is none":                {of(edit(job, "type: redis", "type: reddis")), "TriggerRefused!", "reddis"},
		"KEDA's authentication":              {of(edit(job, redisList, unauthenticated)), "TriggerRefused!", "reads no TriggerAuthentication"},
		"KEDA's authentication, in a policy": {of(web, spec(policy, "signals: {"+unauthenticated+"}")), "TriggerRefused!", "ScalingPolicy"},
		"the pods of many Jobs are one finding": {
			of(job, outOfMemory("a"), outOfMemory("b")), "OOMLoop!", "in 2 of 2 pods",
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, examine(t, Options{}, c.objects...), c.want, c.says) })
	}
}

func outOfMemory(suffix string) string {
	return status(edit(pod(suffix), "app: web", "autoscaling.trimtab.dev/scalingjob: web", "kind: ReplicaSet, name: web-", "kind: Job, name: "+suffix),
		`containerStatuses: [{name: app, restartCount: 5, state: {waiting: {}}, lastState: {terminated: {reason: OOMKilled}}}]`)
}

func TestPastedFixesEndTheFindingsOfJobs(t *testing.T) {
	t.Parallel()
	w := newTestNamespace(t)
	queue := func(name string, objects ...string) (renamed []string) {
		for _, object := range objects {
			renamed = append(renamed, edit(object, "name: web", "name: "+name, "listName: videos", "listName: "+name))
		}
		return renamed
	}
	w.create("someone", slices.Concat(
		queue("both", job, scaledJob),
		queue("bare", edit(job, "cpu: 500m, ", "")),
		queue("killing", edit(scaledJob, "gradual", "immediate")),
		queue("left", metadata(edit(job, "Apply", "Recommend"), tookOver)),
		queue("resting", spec(job, "pause: {}")),
	)...)
	report := w.examine(w.Config)
	expect(t, report, "NoRoomToScale! CompetingAutoscalers! MissingCPURequest RolloutKillsJobs Paused")
	w.paste(report)
	expect(t, w.examine(w.Config), "")
}
