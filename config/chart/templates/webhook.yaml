{{- if include "trimtab.hasWebhook" . }}
{{- $name := include "trimtab.webhookName" . }}
{{- $metadata := include "trimtab.metadata" (list . "trimtab-webhook" "trimtab") | nindent 2 }}
# The leader writes the caBundle, and one more match condition that lists the namespaces with a policy.
# Both are left out here, and every default is spelled out, so that no deploy tool sees a difference.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote $name }}
webhooks:
- name: size.autoscaling.trimtab.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: trimtab-webhook, namespace: {{ quote .Release.Namespace }}, path: /size, port: 443}
  failurePolicy: Ignore
  timeoutSeconds: 2
  sideEffects: None
  matchPolicy: Equivalent
  # A sidecar may be injected after the first call.
  reinvocationPolicy: IfNeeded
  rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
  # A release that declares fewer replicas than Trimtab has set would delete pods.
  - {operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets], scope: Namespaced}
  - {operations: [UPDATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts], scope: Namespaced}
  # By a dry run of this, the controller finds out whether the API server reaches it.
  - {operations: [CREATE], apiGroups: [autoscaling.trimtab.dev], apiVersions: [v1alpha1], resources: [scalingcheckpoints], scope: Namespaced}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease]}
    {{- with .Values.namespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    {{- range (.Values.webhook | default dict).namespaceExpressions }}
    - {{ toJson . }}
    {{- end }}
  objectSelector:
    matchExpressions:
    - {key: app.kubernetes.io/name, operator: NotIn, values: [trimtab, trimtab-hand-back, trimtab-triggers, trimtab-triggers-identity]}
  matchConditions:
  - name: pod-scale-down-or-probe
    expression: >-
      request.operation == 'UPDATE'
      ? has(request.options.fieldManager) && request.options.fieldManager != 'trimtab' && object.spec.?replicas.orValue(1) < oldObject.spec.?replicas.orValue(1)
      : request.resource.resource == 'pods'
      ? has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind != 'Node')
      : request.dryRun && has(object.metadata.labels) && 'autoscaling.trimtab.dev/webhook-probe' in object.metadata.labels
---
# The default shard answers for all, its standbys too.
apiVersion: v1
kind: Service
metadata: {{- $metadata }}
spec:
  selector: {app.kubernetes.io/name: trimtab, autoscaling.trimtab.dev/shard: ""}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
# The leader puts a certificate in it. Rendering one would change it at every sync.
apiVersion: v1
kind: Secret
metadata: {{- $metadata }}
{{- $to := dict "root" . "account" "trimtab" }}
{{- $secret := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list "trimtab-webhook") "verbs" (list "list" "update" "watch") }}
{{- include "trimtab.grant" (merge (dict "name" "trimtab-webhook" "rules" (list $secret) "namespaces" (list .Release.Namespace)) $to) }}
{{- $own := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations") "resourceNames" (list $name) "verbs" (list "list" "patch" "update" "watch") }}
{{- include "trimtab.grant" (merge (dict "name" (print (include "trimtab.clusterName" .) ":webhook") "rules" (list $own)) $to) }}
---
# RBAC cannot narrow a right to fields. Without this, the controller could turn its webhook on any object in the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ print $name "-webhook" | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - operations: [UPDATE]
      apiGroups: [admissionregistration.k8s.io]
      apiVersions: [v1]
      resources: [mutatingwebhookconfigurations]
      resourceNames: [{{ quote $name }}]
      scope: Cluster
  matchConditions:
  - name: by-the-controller
    expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:trimtab$')
  validations:
  - message: The controller may change only its webhook's caBundle and matchConditions.
    expression: >-
      has(object.webhooks) && size(object.webhooks) == 1 &&
      ['name', 'rules', 'namespaceSelector', 'objectSelector', 'failurePolicy', 'timeoutSeconds', 'sideEffects', 'matchPolicy', 'reinvocationPolicy']
      .all(field, dyn(object.webhooks[0])[field] == dyn(oldObject.webhooks[0])[field]) &&
      object.webhooks[0].clientConfig.?service == oldObject.webhooks[0].clientConfig.?service &&
      object.webhooks[0].clientConfig.?url == oldObject.webhooks[0].clientConfig.?url
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ print $name "-webhook" | quote }}
spec:
  policyName: {{ print $name "-webhook" | quote }}
  validationActions: [Deny]
{{- end }}
