# No pods while the list is empty, at least two while there is work, and three if Redis cannot be read.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: thumbnails}
spec:
  targetRef: {name: thumbnails}
  replicas:
    min: 2
    max: 40
    idle: 0
    cooldown: 10m
    fallback: {failureThreshold: 3, replicas: 3, behavior: currentReplicasIfHigher}
  signals:
    triggers:
    - type: redis
      name: uploads
      metadata: {address: "redis.media:6379", listName: uploads, listLength: "20"}
