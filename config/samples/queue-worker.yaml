# Takes every message within a minute, and keeps no pods while the queue is empty.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata:
  name: orders-worker
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: orders-worker}
  mode: Apply
  replicas: {min: 0, max: 30}
  slo:
    queueDelay: 60s
  signals:
    prometheus:
      queues:
      - name: orders
        backlog: sum(rabbitmq_queue_messages_ready{queue="orders"})
        inFlight: sum(rabbitmq_queue_messages_unacked{queue="orders"})
