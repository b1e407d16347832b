apiVersion: v1
kind: ServiceAccount
metadata:
  name: gadget
  namespace: {{ .Release.Namespace }}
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
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tracelet-agent
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch]
  {{- /* A rule without names would allow every Secret. */}}
  {{- with .Values.exporterSecrets }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tracelet-agent
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tracelet-agent
subjects:
  - kind: ServiceAccount
    name: gadget
    namespace: {{ .Release.Namespace }}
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
