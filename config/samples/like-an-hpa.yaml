# With no SLO and sizes left alone, Trimtab gives the HorizontalPodAutoscaler's answer.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: catalog}
spec:
  targetRef: {name: catalog}
  replicas: {min: 2, max: 30}
  resize: Never
  signals:
    metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
    - type: Pods
      pods: {metric: {name: open_connections}, target: {type: AverageValue, averageValue: 500}}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Percent, value: 25, periodSeconds: 60}]
