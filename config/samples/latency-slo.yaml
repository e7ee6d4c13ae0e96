# Keeps the p95 under 250 ms in 99% of minutes, for the least cost.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata:
  name: checkout
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: checkout}
  mode: Apply
  replicas: {min: 2, max: 50}
  containers:
  - name: app
    cpu: {min: 100m, max: "4"}
    memory: {min: 128Mi, max: 4Gi}
  slo:
    latency: {percentile: 95, target: 250ms}
    compliance: "99%"
  signals:
    prometheus:
      requestRate: sum(rate(http_requests_total{job="checkout"}[1m]))
      latency: histogram_quantile(0.95, sum by (le) (rate(http_request_duration_seconds_bucket{job="checkout"}[1m])))
