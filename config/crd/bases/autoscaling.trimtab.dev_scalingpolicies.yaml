---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: scalingpolicies.autoscaling.trimtab.dev
spec:
  group: autoscaling.trimtab.dev
  names:
    categories:
    - trimtab
    kind: ScalingPolicy
    listKind: ScalingPolicyList
    plural: scalingpolicies
    shortNames:
    - tsp
    singular: scalingpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.recommendation.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.recommendation.size
      name: Size
      type: string
    - jsonPath: .status.conditions[?(@.type=="SLOMet")].reason
      name: SLO
      type: string
    - jsonPath: .status.recommendation.costPerHour
      name: Cost/h
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ScalingPolicy has Trimtab choose one workload's replica count and pod size together, for the
          least cost that keeps its SLO.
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
          spec:
            description: ScalingPolicySpec says what to scale, within which bounds,
              and what service to keep.
            properties:
              containers:
                description: Bounds on each container's requests.
                items:
                  description: ContainerPolicy bounds one container's requests. Native
                    sidecars count as containers.
                  properties:
                    cpu:
                      description: ResourceBounds limits one request.
                      properties:
                        max:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        min:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      type: object
                    memory:
                      description: ResourceBounds limits one request.
                      properties:
                        max:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        min:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                      type: object
                    name:
                      description: The container's name, or "*" for every container
                        without an entry.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              mode:
                default: Recommend
                description: What Trimtab does with its decisions.
                enum:
                - Recommend
                - Apply
                type: string
              pause:
                description: Suspends scaling while set. Trimtab goes on learning.
                properties:
                  direction:
                    default: Both
                    description: Which changes are suspended.
                    enum:
                    - Both
                    - Up
                    - Down
                    type: string
                  replicas:
                    description: The count to hold while paused, even outside spec.replicas.
                      Left out, the current count is held.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              replicas:
                description: Bounds on the replica count. Left out, replicas are never
                  written.
                properties:
                  max:
                    description: The most replicas.
                    format: int32
                    minimum: 1
                    type: integer
                  min:
                    default: 1
                    description: The fewest replicas. Zero needs a queue signal, which
                      is what wakes the workload.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - max
                type: object
              resize:
                default: Auto
                description: How a new pod size reaches the pods.
                enum:
                - Auto
                - InPlace
                - Rollout
                - Never
                type: string
              signals:
                description: Where load and latency are read. CPU and memory always
                  come from the metrics API.
                properties:
                  prometheus:
                    description: |-
                      PrometheusSignals reads signals from one Prometheus server. An empty, NaN, stale or many-series
                      answer counts as unknown, never as zero.
                    properties:
                      latency:
                        description: Latency in seconds, at the SLO's percentile.
                        maxLength: 4096
                        type: string
                      queues:
                        description: The queues that the workload consumes.
                        items:
                          description: PrometheusQueue reads one queue from Prometheus.
                          properties:
                            arrivalRate:
                              description: Messages arriving a second. Left out, arrivals
                                are inferred from the backlog.
                              maxLength: 4096
                              type: string
                            backlog:
                              description: Messages waiting.
                              maxLength: 4096
                              type: string
                            inFlight:
                              description: Messages taken but not yet acknowledged.
                                While there are any, the last pod stays.
                              maxLength: 4096
                              type: string
                            name:
                              maxLength: 63
                              minLength: 1
                              type: string
                          required:
                          - backlog
                          - name
                          type: object
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      requestRate:
                        description: Requests a second, over all pods.
                        maxLength: 4096
                        type: string
                      server:
                        description: A server named in the controller's configuration.
                          Left out, the default one.
                        maxLength: 63
                        type: string
                    type: object
                type: object
              slo:
                description: The service to keep. Left out, the workload is sized
                  from CPU and memory with safe headroom.
                properties:
                  compliance:
                    default: 99%
                    description: The share of minutes in which the objectives must
                      hold, such as "99.5%".
                    type: string
                  latency:
                    description: LatencySLO bounds one percentile of request latency.
                    properties:
                      percentile:
                        anyOf:
                        - type: integer
                        - type: string
                        default: 95
                        description: 'The percentile that the latency signal reports:
                          95, or in quotes "99.9".'
                        x-kubernetes-int-or-string: true
                      target:
                        description: The latency that this percentile must stay under,
                          such as 250ms.
                        type: string
                    required:
                    - target
                    type: object
                  queueDelay:
                    description: The longest that a message may wait in a queue, such
                      as 60s.
                    type: string
                type: object
              targetRef:
                description: The workload to scale, in the policy's own namespace.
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
          status:
            description: ScalingPolicyStatus says what Trimtab recommends and why.
              It is written only on material change.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              reason:
                description: In one word, what keeps Trimtab from acting, or else
                  the reason for its latest decision.
                type: string
              recommendation:
                description: Recommendation is the shape that Trimtab is steering
                  toward, or in Recommend mode would.
                properties:
                  containers:
                    items:
                      description: ContainerSize is one container's CPU and memory.
                      properties:
                        limits:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: ResourceList is a set of (resource name, quantity)
                            pairs.
                          type: object
                        name:
                          type: string
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: ResourceList is a set of (resource name, quantity)
                            pairs.
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  costPerHour:
                    description: What all replicas' requests cost an hour, as a decimal
                      number in the prices' currency.
                    type: string
                  message:
                    description: The reason in a sentence, with the figures of the
                      moment when it was made.
                    type: string
                  nextBest:
                    description: The runner-up.
                    properties:
                      containers:
                        items:
                          description: ContainerSize is one container's CPU and memory.
                          properties:
                            limits:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: ResourceList is a set of (resource name,
                                quantity) pairs.
                              type: object
                            name:
                              type: string
                            requests:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: ResourceList is a set of (resource name,
                                quantity) pairs.
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      costPerHour:
                        description: What all replicas' requests cost an hour, as
                          a decimal number in the prices' currency.
                        type: string
                      replicas:
                        format: int32
                        type: integer
                      size:
                        description: One pod's requests in short, such as 500m/256Mi.
                        type: string
                    required:
                    - replicas
                    type: object
                  reason:
                    description: What bound the choice.
                    type: string
                  replicas:
                    format: int32
                    type: integer
                  size:
                    description: One pod's requests in short, such as 500m/256Mi.
                    type: string
                  time:
                    description: When the recommendation last changed.
                    format: date-time
                    type: string
                required:
                - reason
                - replicas
                - time
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
