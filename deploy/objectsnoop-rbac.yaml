# Optional: lets objectsnoop watch the built-in kinds, all but Secrets.
#
# objectsnoop asks for metadata only, but RBAC cannot grant that alone: with this role, the agent's
# ServiceAccount could read these objects whole, ConfigMaps included. Add a rule for each custom API group.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tracelet-objectsnoop
rules:
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - events
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [list, watch]
  - apiGroups:
      - admissionregistration.k8s.io
      - apiextensions.k8s.io
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - certificates.k8s.io
      - coordination.k8s.io
      - discovery.k8s.io
      - flowcontrol.apiserver.k8s.io
      - networking.k8s.io
      - node.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - resource.k8s.io
      - scheduling.k8s.io
      - storage.k8s.io
    resources: ["*"]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tracelet-objectsnoop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tracelet-objectsnoop
subjects:
  - kind: ServiceAccount
    name: gadget
    namespace: gadget
