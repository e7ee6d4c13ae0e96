apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  mode: Apply
  replicas: {min: 2, max: 4}
