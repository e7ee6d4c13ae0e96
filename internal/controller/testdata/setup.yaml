apiVersion: v1
kind: Namespace
metadata: {name: trimtab-system}
---
apiVersion: v1
kind: Node
metadata: {name: node}
status:
  capacity: {cpu: "64", memory: 256Gi, pods: "1000"}
  allocatable: {cpu: "64", memory: 256Gi, pods: "1000"}
  nodeInfo: {kubeletVersion: v1.34.3, operatingSystem: linux}
  conditions: [{type: Ready, status: "True"}]
---
# What an administrator adds for custom kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: trimtab-custom-kinds}
rules:
- {apiGroups: [example.com], resources: [gateways, herds], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: trimtab-custom-kinds}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-custom-kinds}
subjects:
- {kind: ServiceAccount, name: trimtab, namespace: trimtab-system}
