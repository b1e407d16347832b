# Generated from deploy/chart and crds/ by `cargo xtask generate`.
---
apiVersion: v1
kind: Namespace
metadata:
  name: gadget
  labels:
    pod-security.kubernetes.io/enforce: privileged

---
# GKE admits a pod of a system priority class only where a quota covers that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tracelet-agent
  namespace: gadget
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical"]}

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gadget
  namespace: gadget
---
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
---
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
---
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
---
# Generated from agent/crates/core/src/api by `tracelet generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: traces.gadget.kinvolk.io
spec:
  group: gadget.kinvolk.io
  names:
    kind: Trace
    plural: traces
    singular: trace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.gadget
      name: Gadget
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.events.seen
      name: Events
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.operationError
      name: Error
      type: string
    - jsonPath: .status.containers
      name: Containers
      priority: 1
      type: integer
    - jsonPath: .status.events.lost
      name: Lost
      priority: 1
      type: integer
    - jsonPath: .status.operationWarning
      name: Warning
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Trace runs one gadget. Annotate it with gadget.kinvolk.io/operation=start,
          stop, collect, generate or delete, and read its status.
        properties:
          spec:
            default: {}
            description: Which gadget to run, where, and on which containers.
            properties:
              duration:
                description: "Ends each run after this long: 30s, 5m, 1h30m, or a number of seconds."
                nullable: true
                x-kubernetes-int-or-string: true
              filter:
                description: >-
                  The containers to trace; without it, all that this Trace's namespace may see.
                  An edit takes effect on a running Trace.
                nullable: true
                properties:
                  containerName:
                    description: The container's name, as in the pod's spec.
                    nullable: true
                    type: string
                  labelExpressions:
                    description: Requirements on the pod's labels, as in matchExpressions.
                    items:
                      description: A requirement on one of a pod's labels.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: Needed by In and NotIn, and refused by the others.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  labels:
                    additionalProperties:
                      nullable: true
                      type: string
                    description: Labels that the pod must have.
                    nullable: true
                    type: object
                  namespace:
                    description: The pod's namespace, or a comma-separated list.
                    nullable: true
                    type: string
                  podName:
                    description: Another spelling of podname.
                    nullable: true
                    type: string
                  podname:
                    description: The pod's name.
                    nullable: true
                    type: string
                  workload:
                    description: Any owner of the pod, such as its Deployment.
                    nullable: true
                    properties:
                      kind:
                        description: The owner's kind, plural or short name, in any letter case.
                        type: string
                      name:
                        description: The owner's name.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              gadget:
                description: The gadget's name, such as execsnoop. `kubectl tracelet gadgets` lists them.
                type: string
              node:
                description: The node that serves this Trace. Leave it out to trace across the cluster.
                type: string
              nodeSelector:
                additionalProperties:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                description: Labels of the nodes that a Trace without `node` runs on.
                type: object
              output:
                description: "File mode: the file's name below `/var/log/tracelet/<namespace>`. ExternalResource mode: `[namespace/]name` of the object."
                type: string
              outputMode:
                default: Status
                description: "Where results go: status.output, a stream, a file on the node, or an object that the gadget creates."
                enum:
                - Status
                - Stream
                - File
                - ExternalResource
                type: string
              parameters:
                additionalProperties:
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                description: The gadget's options. An edit takes effect on a running Trace.
                nullable: true
                type: object
              runMode:
                default: Manual
                description: Manual waits for the operation annotation. Auto starts or collects by itself.
                enum:
                - Auto
                - Manual
                type: string
              ttlSecondsAfterFinished:
                description: Deletes the Trace this long after its run has ended.
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The Trace's state and results.
            nullable: true
            properties:
              conditions:
                description: Valid, Running and Complete.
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
              containers:
                description: How many containers match the filter.
                minimum: 0.0
                nullable: true
                type: integer
              events:
                description: "What became of the run's events: seen = kept + omitted + lost."
                nullable: true
                properties:
                  kept:
                    default: 0
                    description: Events in the output.
                    minimum: 0.0
                    type: integer
                  lost:
                    default: 0
                    description: Events that overflowed a kernel or reader buffer, or could not be written.
                    minimum: 0.0
                    type: integer
                  omitted:
                    default: 0
                    description: Events that did not fit the output.
                    minimum: 0.0
                    type: integer
                  seen:
                    default: 0
                    description: Events of the selected containers. Summaries count samples.
                    minimum: 0.0
                    type: integer
                  unattributed:
                    default: 0
                    description: >-
                      Events whose container was not identified in time. They may not be this
                      Trace's, so they stand outside the sum.
                    minimum: 0.0
                    type: integer
                type: object
              finishedAt:
                description: When the newest run ended, or failed to begin.
                format: date-time
                nullable: true
                type: string
              lastOperation:
                description: >-
                  The newest operation that has been carried out, written together with its
                  result.
                nullable: true
                properties:
                  count:
                    description: Rises by one with each operation on this Trace.
                    minimum: 0.0
                    type: integer
                  name:
                    description: As it stood in the annotation.
                    type: string
                  time:
                    description: When it was carried out.
                    format: date-time
                    type: string
                required:
                - count
                - name
                - time
                type: object
              nodes:
                description: "On a cluster-wide Trace: how its nodes are doing."
                nullable: true
                properties:
                  failed:
                    description: Nodes that report an error.
                    items:
                      description: A node that reports an error.
                      properties:
                        error:
                          description: What its agent reports.
                          type: string
                        name:
                          description: The node's name.
                          type: string
                      required:
                      - error
                      - name
                      type: object
                    type: array
                  ready:
                    default: 0
                    description: Nodes that have answered the newest operation and spec.
                    minimum: 0.0
                    type: integer
                  silent:
                    description: Nodes that do not answer.
                    items:
                      type: string
                    type: array
                  started:
                    default: 0
                    description: Nodes that are recording.
                    minimum: 0.0
                    type: integer
                  total:
                    default: 0
                    description: Nodes that the Trace is meant to run on.
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                description: The metadata.generation that this status describes.
                nullable: true
                type: integer
              operationError:
                description: What is wrong with the spec, or why the last operation or the run failed.
                nullable: true
                type: string
              operationWarning:
                description: Remarks that do not stop the Trace.
                nullable: true
                type: string
              output:
                description: The result, as JSON or JSON Lines.
                nullable: true
                type: string
              run:
                description: The settings of the newest run, from which an agent resumes it.
                nullable: true
                properties:
                  gaps:
                    default: 0
                    description: How often the run was resumed after its agent had been away.
                    minimum: 0.0
                    type: integer
                  parameters:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: From the annotations of the operation that began the run.
                    type: object
                  spec:
                    description: The last good spec.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - spec
                type: object
              startedAt:
                description: When the newest run began.
                format: date-time
                nullable: true
                type: string
              state:
                description: Started means attached and recording. Absent until the first run.
                enum:
                - Started
                - Stopped
                - Completed
                - null
                nullable: true
                type: string
              suspended:
                description: >-
                  True from a stop until the next start. While it holds, runMode Auto starts
                  nothing.
                type: boolean
            type: object
        required:
        - spec
        title: Trace
        type: object
    selectableFields:
    - jsonPath: .spec.node
    - jsonPath: .spec.gadget
    served: true
    storage: true
    subresources:
      status: {}


---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tracelet-agent
rules:
  # The leader creates a cluster-wide Trace's children, and deletes expired Traces.
  - apiGroups: [gadget.kinvolk.io]
    resources: [traces]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [gadget.kinvolk.io]
    resources: [gadgetconfigs]
    verbs: [get, list, watch, create]
  - apiGroups: [gadget.kinvolk.io]
    resources: [customgadgets, exporters]
    verbs: [get, list, watch]
  - apiGroups: [gadget.kinvolk.io]
    resources: [traces/status, gadgetconfigs/status, customgadgets/status, exporters/status]
    verbs: [get, patch]
  - apiGroups: [gadget.kinvolk.io]
    resources: [traces/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list, watch]
  # To name the peers in a network graph.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list]
  - apiGroups: [networking.k8s.io]
    resources: [ipaddresses]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # To follow a pod's owners up to its workload.
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get]
  - apiGroups: [security-profiles-operator.x-k8s.io]
    resources: [seccompprofiles]
    verbs: [get, list, create]
---
# Bind this with a RoleBinding to let a team trace the pods of its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tracelet-tenant
rules:
  - apiGroups: [gadget.kinvolk.io]
    resources: [traces]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tracelet-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tracelet-agent
subjects:
  - kind: ServiceAccount
    name: gadget
    namespace: gadget
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tracelet-agent
  namespace: gadget
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["tracelet-otlp"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tracelet-agent
  namespace: gadget
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tracelet-agent
subjects:
  - kind: ServiceAccount
    name: gadget
    namespace: gadget
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gadget
  namespace: gadget
  labels:
    k8s-app: gadget
spec:
  selector:
    matchLabels:
      k8s-app: gadget
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        k8s-app: gadget
    spec:
      serviceAccountName: gadget
      # Events carry the node's process ids, and gadgets look them up in /proc.
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      priorityClassName: "system-node-critical"
      containers:
        - name: gadget
          image: "localhost/tracelet:dev"
          imagePullPolicy: IfNotPresent
          command: [/bin/tracelet, agent, --host-root, /host]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          # Patient, because a restart interrupts every Trace just when the node is struggling.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # The folder rather than the socket, which a restarted runtime creates anew.
            - {name: host-run, mountPath: /host/run, readOnly: true, mountPropagation: HostToContainer}
            - {name: host-cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: output, mountPath: /var/log/tracelet, mountPropagation: HostToContainer}
            - {name: state, mountPath: /var/lib/tracelet}
            - {name: sockets, mountPath: /run/tracelet}
      volumes:
        - name: host-run
          hostPath: {path: /run, type: Directory}
        - name: host-cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: output
          hostPath: {path: /var/log/tracelet, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/tracelet, type: DirectoryOrCreate}
        - name: sockets
          emptyDir: {}
