# Generated from config/chart/templates/webhook.yaml by `make generate`. Do not edit.
---
# The leader puts a certificate in it. Rendering one would change it at every sync.
apiVersion: v1
kind: Secret
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/part-of: trimtab
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab:webhook
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - trimtab
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
  - patch
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab:webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "trimtab:webhook"}
subjects:
- {kind: ServiceAccount, name: trimtab, namespace: "trimtab-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-webhook
  namespace: trimtab-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - trimtab-webhook
  resources:
  - secrets
  verbs:
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-webhook
  namespace: trimtab-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "trimtab-webhook"}
subjects:
- {kind: ServiceAccount, name: trimtab, namespace: "trimtab-system"}
---
# The default shard answers for all, its standbys too.
apiVersion: v1
kind: Service
metadata:
  name: trimtab-webhook
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/part-of: trimtab
spec:
  selector: {app.kubernetes.io/name: trimtab, autoscaling.trimtab.dev/shard: ""}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
# The leader writes the caBundle, and one more match condition that lists the namespaces with a policy.
# Both are left out here, and every default is spelled out, so that no deploy tool sees a difference.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: "trimtab"
webhooks:
- name: size.autoscaling.trimtab.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: trimtab-webhook, namespace: "trimtab-system", path: /size, port: 443}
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
# RBAC cannot narrow a right to fields. Without this, the controller could turn its webhook on any object in the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "trimtab-webhook"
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
      resourceNames: ["trimtab"]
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
  name: "trimtab-webhook"
spec:
  policyName: "trimtab-webhook"
  validationActions: [Deny]
