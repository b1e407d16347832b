# Generated from agent/crates/core/src/api by `tracelet generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: exporters.gadget.kinvolk.io
spec:
  group: gadget.kinvolk.io
  names:
    kind: Exporter
    plural: exporters
    singular: exporter
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .spec.otlp.endpoint
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.error
      name: Error
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Where the results of a Trace go that names it in its parameter export.
        properties:
          spec:
            default: {}
            description: One of `otlp` and `prometheus`, and who may use it.
            properties:
              maxSeries:
                description: "The most series that one Trace has on one node. Default: 10000."
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              namespaces:
                description: The namespaces that may use it, beside the admin namespaces. "*" stands for all.
                items:
                  type: string
                type: array
              otlp:
                description: Sends logs, metrics and spans to an OpenTelemetry collector.
                nullable: true
                properties:
                  endpoint:
                    description: >-
                      Such as `https://collector.observability:4317`. Over HTTP, /v1/logs and the
                      like are appended.
                    type: string
                  protocol:
                    description: "grpc or http. Default: grpc for port 4317, and else http."
                    type: string
                  secret:
                    description: >-
                      A Secret in the agents' namespace. Its ca.crt, tls.crt and tls.key are for TLS,
                      and each other key is a header.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              prometheus:
                description: >-
                  Serves the groups of `by` and `histogram` at /metrics/traces of each agent, to
                  whoever can reach its port.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: >-
              What the agents make of the spec. Whether a collector answers shows on each
              Trace.
            nullable: true
            properties:
              conditions:
                description: Valid.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              error:
                description: What is wrong with the spec.
                nullable: true
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Exporter
        type: object
    served: true
    storage: true
    subresources:
      status: {}
