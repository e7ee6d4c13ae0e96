apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: search}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: search}
  mode: Apply
  replicas: {min: 2, max: 20}
  signals:
    prometheus:
      requestRate: sum(rate(http_requests_total{job="search"}[1m]))
      errorRatio: (sum(rate(http_requests_total{job="search",code=~"5.."}[1m])) or vector(0)) / sum(rate(http_requests_total{job="search"}[1m]))
status:
  observedGeneration: 1
  reason: Steady
  conditions:
  - {type: TrialReverted, status: "True", reason: TrialReverted, message: Errors rose with 200m CPU., observedGeneration: 1, lastTransitionTime: "2026-01-12T09:00:00Z"}
  applied:
    targetUID: 0c6f3b1a-52d7-4e19-8a44-6b2e9f7d1c05
    containers: [{name: app, requests: {cpu: 300m, memory: 256Mi}, limits: {cpu: "1", memory: 512Mi}}]
    template: [{name: app, requests: {cpu: 300m, memory: 256Mi}, limits: {cpu: "1", memory: 512Mi}}]
    declared: [{name: app, requests: {cpu: 500m, memory: "0"}, limits: {cpu: "1", memory: 512Mi}}]
    lastRolloutTime: "2026-01-10T03:00:00Z"
