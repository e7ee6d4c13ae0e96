# Guaranteed. Only the image says that the heap is a share of the memory limit.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      dnsPolicy: Default # The lab has no cluster DNS.
      containers:
      - name: app
        image: localhost/jvm:lab
        resources:
          requests: {cpu: 2, memory: 2Gi}
          limits: {cpu: 2, memory: 2Gi}
        startupProbe:
          httpGet: {path: /healthz, port: 8080}
          periodSeconds: 3
          failureThreshold: 15
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: 8080}
          periodSeconds: 5
        lifecycle:
          preStop:
            sleep: {seconds: 3}
