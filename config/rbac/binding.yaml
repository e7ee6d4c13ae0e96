# The controller's identity, with the rights in role.yaml.
apiVersion: v1
kind: ServiceAccount
metadata: {name: trimtab, namespace: trimtab-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: trimtab}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab}
subjects:
- {kind: ServiceAccount, name: trimtab, namespace: trimtab-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: trimtab, namespace: trimtab-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab}
subjects:
- {kind: ServiceAccount, name: trimtab, namespace: trimtab-system}
