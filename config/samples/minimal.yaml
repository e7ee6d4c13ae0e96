# Shows in status what size the Deployment "web" needs, and changes nothing.
apiVersion: autoscaling.trimtab.dev/v1alpha1
kind: ScalingPolicy
metadata:
  name: web
spec:
  targetRef: {name: web}
