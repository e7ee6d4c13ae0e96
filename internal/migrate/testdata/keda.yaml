# A ScaledObject with every field, one with the fewest, and one with only a cpu trigger.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: jobs}
spec:
  template:
    spec:
      containers:
      - name: logs
      - name: app
        env: [{name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: redis, key: password}}}]
        envFrom: [{configMapRef: {name: settings}}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker-scaler
  namespace: jobs
  finalizers: [finalizer.keda.sh]
  annotations:
    autoscaling.keda.sh/paused-scale-in: "true"
    scaledobject.keda.sh/transfer-hpa-ownership: "true"
spec:
  scaleTargetRef: {name: worker, envSourceContainerName: app}
  pollingInterval: 10
  cooldownPeriod: 90
  initialCooldownPeriod: 20
  idleReplicaCount: 0
  minReplicaCount: 2
  maxReplicaCount: 30
  fallback: {failureThreshold: 0, replicas: 6, behavior: currentReplicasIfHigher}
  advanced:
    restoreToOriginalReplicaCount: true
    scalingModifiers: {formula: (orders + mail) / 2, target: "10", activationTarget: "1", metricType: AverageValue}
    horizontalPodAutoscalerConfig:
      name: worker-hpa
      behavior:
        scaleDown: {stabilizationWindowSeconds: 120}
  triggers:
  - type: rabbitmq
    name: orders
    useCachedMetrics: true
    metadata: {queueName: orders, mode: QueueLength, value: 20.50}
    authenticationRef: {name: broker}
  - type: redis
    name: mail
    metricType: Value
    metadata: {address: "redis:6379", listName: mail, passwordFromEnv: REDIS_PASSWORD}
  - type: prometheus
    metadata:
      serverAddress: http://prometheus:9090
      threshold: "5"
      query: |
        sum(rate(jobs_total{queue="slow"}[2m]))
        # a comment within the query
    authenticationRef: {name: broker, kind: ClusterTriggerAuthentication}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker-hpa
  namespace: jobs
  ownerReferences: [{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: worker-scaler, uid: "1"}]
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  maxReplicas: 30
  metrics: [{type: External, external: {metric: {name: composite-metric}, target: {type: AverageValue, averageValue: 10}}}]
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: broker, namespace: jobs}
spec:
  secretTargetRef: [{parameter: host, name: rabbit, key: url}]
  configMapTargetRef: [{parameter: ca, name: roots, key: ca.crt}]
  env: [{parameter: vhostName, name: VHOST, containerName: app}]
  hashiCorpVault: {address: "https://vault:8200", credential: {token: made-up-vault-token}}
  boundServiceAccountToken: [{parameter: token, serviceAccountName: reader}]
---
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata: {name: broker}
spec:
  filePath: metrics.json
  podIdentity: {provider: aws, identityOwner: workload}
  oauth2:
    clientId: scaler
    tokenUrl: https://login.example.com/token
    clientSecret: {valueFrom: {secretKeyRef: {name: login, key: secret}}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: plain, namespace: jobs}
spec:
  scaleTargetRef: {name: plain}
  triggers:
  - type: mysql
    metadata: {host: db, username: app, password: made-up-password, query: SELECT 1, queryValue: "1"}
    authenticationRef: {name: elsewhere}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: busy, namespace: jobs}
spec:
  scaleTargetRef: {name: busy}
  maxReplicaCount: 5
  advanced: {scalingModifiers: {}}
  triggers: [{type: cpu, metadata: {type: Utilization, value: "60"}}]
