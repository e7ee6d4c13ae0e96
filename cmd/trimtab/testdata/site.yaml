---
{apiVersion: v1, kind: Namespace, metadata: {name: trimtab-system}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: bank}}
---
apiVersion: v1
kind: Node
metadata: {name: node}
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "100"}
  allocatable: {cpu: "4", memory: 16Gi, pods: "100"}
  conditions: [{type: Ready, status: "True"}]
---
{apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, metadata: {name: node}, usage: {cpu: 500m, memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {nodeName: node, containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: web, namespace: shop}
spec: {targetRef: {name: web}, mode: Apply, replicas: {min: 2, max: 5}, resize: Never}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vault, namespace: bank}
spec:
  replicas: 1
  selector: {matchLabels: {app: vault}}
  template:
    metadata: {labels: {app: vault}}
    spec: {nodeName: node, containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata: {name: vault, namespace: bank}
spec: {targetRef: {name: vault}, replicas: {max: 5}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: shop}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: policy-reader}
rules: [{apiGroups: [autoscaling.trimtab.dev], resources: [scalingpolicies], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: web-reader}
rules: [{apiGroups: [autoscaling.trimtab.dev], resources: [scalingpolicies], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ann, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: web-reader}
subjects: [{kind: User, name: ann}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: robot, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-reader}
subjects: [{kind: ServiceAccount, name: robot}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bob, namespace: bank}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-reader}
subjects: [{kind: User, name: bob}]
