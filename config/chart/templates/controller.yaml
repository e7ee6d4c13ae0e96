{{- range $shard := prepend .Values.shards "" }}
{{- $name := ternary "trimtab" (print "trimtab-shard-" $shard) (empty $shard) }}
{{- $pods := dict "app.kubernetes.io/name" "trimtab" "autoscaling.trimtab.dev/shard" $shard }}
{{- $servesWebhook := and (include "trimtab.hasWebhook" $) (empty $shard) }}
{{- with $.Values }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trimtab.metadata" (list $ $name "trimtab") | nindent 2 }}
spec:
  replicas: {{ int .replicas }}
  # A release or a configuration that cannot start leaves the running pods alone.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- toYaml $pods | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml (merge (dict) .podLabels $pods) | nindent 8 }}
      annotations:
        {{- $annotations := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "true" }}
        {{- $_ := set $annotations "checksum/config" (list (include "trimtab.config" $) (include "trimtab.clusterPolicy" $) .configFiles | toJson | sha256sum) }}
        {{- toYaml (merge (dict) .podAnnotations $annotations) | nindent 8 }}
    spec:
      serviceAccountName: trimtab
      # Time to save what has been learned.
      terminationGracePeriodSeconds: 60
      {{- include "trimtab.pod" $ | nindent 6 }}
      {{- include "trimtab.spread" $pods | nindent 6 }}
      {{- if .triggers.enabled }}
      initContainers:
      - name: triggers-key
        args: [ensure-triggers-key, trimtab-triggers-key]
        {{- include "trimtab.container" (list $ .image) | nindent 8 }}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 256Mi}
      {{- end }}
      containers:
      - name: controller
        {{- include "trimtab.container" (list $ .image) | nindent 8 }}
        args:
        - controller
        - --config=/etc/trimtab/config/config.yaml
        - --leader-elect
        - --health-address=:8081
        {{- with include "trimtab.metrics" $ }}
        - --metrics-address=:8080
        - --metrics-auth={{ eq . "authenticated" }}
        {{- end }}
        - --recording-size={{ .recordingSize }}
        {{- if $servesWebhook }}
        {{- /* The firewalls of private clusters let the API server reach the kubelet's port, and few others. */}}
        - --webhook-address=:10250
        - --webhook-configuration={{ include "trimtab.webhookName" $ }}
        {{- else if include "trimtab.hasWebhook" $ }}
        - --use-webhook
        {{- end }}
        {{- if $shard }}
        - --shard={{ $shard }}
        {{- else if not .namespaces }}
        - --cluster-policy={{ ternary "none" "/etc/trimtab/config/cluster-policy.yaml" (empty .mode) }}
        {{- if include "trimtab.readOnly" $ }}
        - --revoke={{ include "trimtab.leavingName" $ }}
        {{- end }}
        {{- end }}
        {{- with .namespaces }}
        - --namespaces={{ join "," . }}
        {{- end }}
        {{- range .extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        {{- $given := list }}
        {{- range .extraEnv }}
        {{- $given = append $given .name }}
        - {{ toJson . }}
        {{- end }}
        {{- $limit := dig "limits" "memory" "" (.resources | default dict) }}
        {{- if and $limit (not (has "GOMEMLIMIT" $given)) }}
        - {name: GOMEMLIMIT, value: {{ div (mul (include "trimtab.mebibytes" $limit) 9) 10 }}MiB}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        {{- if $servesWebhook }}
        - {name: webhook, containerPort: 10250}
        {{- end }}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        resources: {{- toYaml .resources | nindent 10 }}
        volumeMounts:
        {{- if .triggers.enabled }}
        - {name: triggers-key, mountPath: /etc/trimtab/triggers, readOnly: true}
        {{- end }}
        - {name: config, mountPath: /etc/trimtab/config, readOnly: true}
        - {name: recording, mountPath: /tmp}
        {{- range $i, $secret := .secretMounts }}
        - {name: secret-{{ $i }}, mountPath: /etc/trimtab/secrets/{{ $secret }}, readOnly: true}
        {{- end }}
      volumes:
      {{- if .triggers.enabled }}
      - name: triggers-key
        secret: {secretName: trimtab-triggers-key, optional: true}
      {{- end }}
      - name: config
        configMap: {name: trimtab}
      # A pod that passes this limit is evicted, so it is above --recording-size.
      - name: recording
        emptyDir: {sizeLimit: {{ add (include "trimtab.mebibytes" (toString .recordingSize)) 64 }}Mi}
      {{- range $i, $secret := .secretMounts }}
      - name: secret-{{ $i }}
        secret: {secretName: {{ quote $secret }}}
      {{- end }}
---
{{ include "trimtab.disruptionBudget" (list $ $name $pods) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "trimtab.metadata" (list . "trimtab" "trimtab") | nindent 2 }}
spec:
  # Every pod has metrics of its own, so there is nothing to balance.
  clusterIP: None
  selector: {app.kubernetes.io/name: trimtab}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "trimtab.metadata" (list . "trimtab" "trimtab") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  policyTypes: [Ingress, Egress]
  ingress:
  # Not every network plugin lets the kubelet's probes through by itself.
  - ports:
    - {port: 8081, protocol: TCP}
  {{- if include "trimtab.hasWebhook" $ }}
  # No selector matches the API server in every cluster.
  - ports:
    - {port: 10250, protocol: TCP}
  {{- end }}
  {{- with .Values.networkPolicy.metricsFrom }}
  - from: {{- toYaml . | nindent 4 }}
    ports:
    - {port: 8080, protocol: TCP}
  {{- end }}
  egress: {{- include "trimtab.controllerEgress" . | nindent 2 }}
  {{- with include "trimtab.identityEgress" . }}{{ trim . | nindent 2 }}{{ end }}
{{- end }}
