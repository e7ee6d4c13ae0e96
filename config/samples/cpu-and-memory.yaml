# Replaces an HPA and a VPA. Needs only the metrics API.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata:
  name: api
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  mode: Apply
  replicas: {min: 2, max: 20}
