---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: scalingcheckpoints.autoscaling.trimtab.dev
spec:
  group: autoscaling.trimtab.dev
  names:
    categories:
    - trimtab
    kind: ScalingCheckpoint
    listKind: ScalingCheckpointList
    plural: scalingcheckpoints
    singular: scalingcheckpoint
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ScalingCheckpoint stores what Trimtab has learned about the target of the ScalingPolicy with the
          same name, which owns it. Only the controller writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          state:
            description: The learned state, in a format that carries its own version
              and checksum.
            type: string
          targetRef:
            description: The workload that the state describes.
            properties:
              apiVersion:
                default: apps/v1
                type: string
              kind:
                default: Deployment
                type: string
              name:
                maxLength: 253
                minLength: 1
                type: string
            required:
            - name
            type: object
        required:
        - targetRef
        type: object
    served: true
    storage: true
