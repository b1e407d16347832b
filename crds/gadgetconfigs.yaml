# Generated from agent/crates/core/src/api by `tracelet generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgetconfigs.gadget.kinvolk.io
spec:
  group: gadget.kinvolk.io
  names:
    kind: GadgetConfig
    plural: gadgetconfigs
    singular: gadgetconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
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
        description: >-
          The settings of every Tracelet agent. There is one, named default, and changes
          need no restart.
        properties:
          spec:
            default: {}
            description: What Traces may do. A field that is left out has its default.
            properties:
              adminNamespaces:
                description: "Namespaces whose Traces see the whole node. Default: the agent's own."
                items:
                  type: string
                nullable: true
                type: array
              defaultParameters:
                additionalProperties:
                  additionalProperties:
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  type: object
                description: For each gadget, the parameters of Traces that do not set them.
                nullable: true
                type: object
              disabledGadgets:
                description: Gadgets that may not run. Their running Traces stop.
                items:
                  type: string
                nullable: true
                type: array
              excludedKinds:
                description: "Kinds that objectsnoop does not watch. Default: Secret, Event, Lease and Trace."
                items:
                  type: string
                nullable: true
                type: array
              limits:
                description: Bounds on what Traces may use.
                nullable: true
                properties:
                  maxDuration:
                    description: "The longest run, such as 1h. Default: no limit."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  ringBufferBytes:
                    description: "Each run's kernel buffer: a power of two from 64Ki. Times tracesPerNode, at most 256Mi. Default: 4Mi."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  statusOutputBytes:
                    description: "The most that status.output holds, from 4Ki to 1Mi. Default: 256Ki."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  tracesPerNamespace:
                    description: "Traces of one namespace running at once on a node. Admin namespaces are exempt. Default: 8."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  tracesPerNode:
                    description: "Traces running at once on a node, up to 32. Default: 32."
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              enforcedParameters:
                additionalProperties:
                  additionalProperties:
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  type: object
                description: For each gadget, or for "*", the parameters that no Trace can override.
                nullable: true
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Whether the spec is in force.
            nullable: true
            properties:
              applied:
                description: The last good spec, which is the one in force.
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        title: GadgetConfig
        type: object
        x-kubernetes-validations:
        - rule: self.metadata.name == 'default'
          message: the only GadgetConfig is the one named default
    served: true
    storage: true
    subresources:
      status: {}
