apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  {{- with .Values.replicas }}
  replicas: {{ . }}
  {{- end }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {version: {{ quote .Values.version }}}
    spec:
      terminationGracePeriodSeconds: 5
      dnsPolicy: Default
      containers:
      - name: {{ .Values.container }}
        image: {{ quote .Values.image }}
        args: [serve, -startup=1s, "-memory={{ .Values.fill }}"]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
        resources:
          requests: {cpu: 20m, memory: {{ .Values.memory }}}
          limits: {memory: {{ .Values.memory }}}
