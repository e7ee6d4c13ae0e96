# Only the app's requests are sized. Its limits, and every other container, stay as declared.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: indexer}
spec:
  targetRef: {name: indexer}
  containers:
  - name: app
    controlledResources: [cpu, memory]
    controlledValues: RequestsOnly
    memory: {min: 256Mi}
  - name: "*"
    mode: "Off"
