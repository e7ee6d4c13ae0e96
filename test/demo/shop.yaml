# A service sized by guesswork, as most are.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: default}
spec:
  replicas: 4
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
      - name: app
        image: example.com/checkout
        resources:
          requests: {cpu: "1", memory: 512Mi}
          limits: {cpu: "1", memory: 512Mi}
---
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: checkout, namespace: default}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: checkout}
  mode: Apply
  resize: InPlace
  replicas: {min: 2, max: 20}
  containers:
  - name: app
    cpu: {max: "2"}
  slo:
    latency: {percentile: 95, target: 150ms}
  signals:
    prometheus:
      requestRate: sum(rate(http_requests_total{job="checkout"}[1m]))
      latency: histogram_quantile(0.95, sum by (le) (rate(http_request_duration_seconds_bucket{job="checkout"}[1m])))
