# Sends a settled size to Git as a pull request, and writes nothing to the workload. It needs a token:
#   kubectl create secret generic git --from-file=token=./token
#   kubectl label secret git trimtab.dev/credentials=true
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata:
  name: cart
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: cart}
  mode: Propose
  gitops:
    repository: https://github.com/acme/shop.git
    path: apps/cart/production
    secretRef: {name: git}
