# Generated from agent/crates/core/src/api by `tracelet generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: customgadgets.gadget.kinvolk.io
spec:
  group: gadget.kinvolk.io
  names:
    kind: CustomGadget
    plural: customgadgets
    singular: customgadget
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
    - jsonPath: .spec.summary
      name: Summary
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A gadget that is declared in YAML. Its name is then a Trace's spec.gadget.
          Whoever may write one can read any node's memory.
        properties:
          spec:
            default: {}
            description: Where to probe, what to read there, and who may run it.
            properties:
              namespaces:
                description: >-
                  The namespaces that may run it on their own pods, beside the admin namespaces.
                  "*" stands for all.
                items:
                  type: string
                type: array
              parameters:
                additionalProperties:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                description: The parameters of Traces that do not set them, such as where or histogram.
                type: object
              probes:
                description: Up to 16. An edit of them ends the gadget's runs.
                items:
                  description: >-
                    One hook, and the fields of its events. `a|b` stands for the first of two that
                    the kernel has.
                  properties:
                    at:
                      description: "When the arguments are read: at entry or at return. Default: at return if a field needs that."
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    fields:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: "By name: where a value comes `from`, and the form `as` which it is shown."
                      type: object
                    function:
                      description: A function of the kernel or of a loaded module.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: "What its events have in the field `probe`. Default: the hook's name."
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    optional:
                      description: Whether the gadget runs without this probe on a kernel that lacks its hook.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    owner:
                      description: The socket that decides whose event it is, in the place of the current task.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    since:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: >-
                        An earlier `tracepoint` from which the duration counts, and the `key` that both
                        have in common.
                      nullable: true
                      type: object
                    syscall:
                      description: A system call of 64-bit programs.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    tracepoint:
                      description: A tracepoint, such as sched_process_exit.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    uprobe:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: "A function in a container's program or library: its `path` and `symbol`."
                      nullable: true
                      type: object
                    when:
                      description: A value that must not be 0, or its comparison with a number.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              summary:
                description: One sentence on what it shows.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the agents make of the spec.
            nullable: true
            properties:
              conditions:
                description: Valid, if it suits at least one of them.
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
                description: What is wrong with the spec, on any of the nodes' kernels.
                nullable: true
                type: string
              fields:
                additionalProperties:
                  type: string
                description: The form of each field.
                type: object
              kernels:
                additionalProperties:
                  type: string
                description: "For each kernel's release: `ok`, or what is wrong there."
                type: object
              observedGeneration:
                description: The metadata.generation that this status describes.
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: CustomGadget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
