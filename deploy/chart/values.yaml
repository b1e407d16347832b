image:
  # `cargo xtask image` builds this image. Name your registry's copy here.
  repository: localhost/tracelet
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Record every container of the cluster, so that `kubectl tracelet why POD` can explain a failure afterwards.
blackbox: false

# The Secrets of this namespace that an Exporter may name. The agents can read no others.
exporterSecrets: [tracelet-otlp]

# Have the Prometheus Operator scrape the agents' own metrics, and those of the Traces that export to Prometheus.
podMonitor:
  enabled: false
  interval: 30s
  # Those by which your Prometheus selects its PodMonitors.
  labels: {}

# Further arguments and environment variables for `tracelet agent`.
extraArgs: []
extraEnv: []

# Further volumes of the agent's pod, and where its container mounts them.
extraVolumes: []
extraVolumeMounts: []

# The requests are the agent's share of a node that is overloaded.
# The agent starts only as many Traces as fit its memory limit when all are flooded.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi

nodeSelector:
  kubernetes.io/os: linux
# A node with a taint may be the very one that needs tracing.
tolerations:
  - operator: Exists
# Fargate and virtual nodes run no privileged pod.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
            - {key: type, operator: NotIn, values: [virtual-kubelet]}
# Makes room for the agent on a full node, and keeps the kubelet from evicting it there.
priorityClassName: system-node-critical
podAnnotations: {}

# Render the SecurityContextConstraints. For `helm template`; `helm install` finds out by itself.
openshift: false
# Render the Namespace too. For `helm template`; `helm install` has --create-namespace.
createNamespace: false
