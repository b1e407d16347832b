image:
  # `cargo xtask image` builds this image. Name your registry's copy here.
  repository: localhost/tracelet
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Further arguments and environment variables for `tracelet agent`.
extraArgs: []
extraEnv: []

# The agent starts only as many Traces as fit its memory limit when all are flooded.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 1Gi

nodeSelector:
  kubernetes.io/os: linux
# A node with a taint may be the very one that needs tracing.
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}

# Render the Namespace too. For `helm template`; `helm install` has --create-namespace.
createNamespace: false
