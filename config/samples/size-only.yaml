# Resizes a StatefulSet's running pods. Never writes its replicas or its pod template.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata:
  name: search
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: search}
  mode: Apply
  resize: InPlace
  containers:
  - name: search
    memory: {min: 2Gi, max: 16Gi}
  - name: "*"
    cpu: {max: 500m}
    memory: {max: 512Mi}
