# Burstable, without a CPU limit.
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
        image: localhost/node:lab
        resources:
          requests: {cpu: 500m, memory: 512Mi}
          limits: {memory: 512Mi}
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
          initialDelaySeconds: 5
          periodSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: 8080}
          initialDelaySeconds: 10
          periodSeconds: 5
        lifecycle:
          preStop:
            sleep: {seconds: 3}
