# Each version of the HPA, alone on its workload.
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: first
  namespace: shop
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: '[{"type":"Pods","pods":{"metricName":"sessions","targetAverageValue":"40"}},{"type":"Object","object":{"target":{"kind":"Service","name":"gate","apiVersion":"v1"},"metricName":"hits","targetValue":"0","averageValue":"25"}}]'
    autoscaling.alpha.kubernetes.io/behavior: '{"ScaleUp":null,"ScaleDown":{"StabilizationWindowSeconds":600,"SelectPolicy":"Min","Policies":[{"Type":"Pods","Value":1,"PeriodSeconds":60}]}}'
    autoscaling.alpha.kubernetes.io/scale-up-tolerance: "0.05"
    autoscaling.alpha.kubernetes.io/conditions: '[]'
spec:
  scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment, name: first}
  maxReplicas: 8
  targetCPUUtilizationPercentage: 65
status: {currentReplicas: 3}
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata: {name: second, namespace: shop}
spec:
  scaleTargetRef: {kind: StatefulSet, name: second}
  minReplicas: 2
  maxReplicas: 6
  metrics:
  - {type: Resource, resource: {name: memory, targetAverageValue: 700Mi}}
  - {type: ContainerResource, containerResource: {name: cpu, container: app, targetAverageUtilization: 55}}
  - {type: External, external: {metricName: tickets, metricSelector: {matchLabels: {desk: billing}}, targetValue: 12}}
---
apiVersion: autoscaling/v2beta2
kind: HorizontalPodAutoscaler
metadata: {name: second-too, namespace: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: second}
  maxReplicas: 3
  behavior: {}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: third
  namespace: shop
  labels: {team: search, app.kubernetes.io/instance: shop}
  annotations:
    metric-config.external.depth.prometheus/query: sum(depth)
    example.com/on-call: search
  ownerReferences: [{apiVersion: example.com/v1, kind: Site, name: shop, uid: "1"}]
spec:
  scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: third}
  minReplicas: 0
  maxReplicas: 40
  selectionStrategy: OwnerReferences
  metrics:
  - type: External
    external:
      metric:
        name: depth
        selector:
          matchExpressions: [{key: zone, operator: In, values: [north, "no"]}]
      target: {type: AverageValue, averageValue: 0.5}
  behavior:
    scaleUp:
      tolerance: 0.02
      policies: [{type: Percent, value: 50, periodSeconds: 30}]
    scaleDown: {selectPolicy: Disabled}
