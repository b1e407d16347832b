{{- if include "tracelet.openshift" . }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: tracelet-agent
users:
  - system:serviceaccount:{{ .Release.Namespace }}:gadget
allowPrivilegedContainer: true
allowPrivilegeEscalation: true
allowHostPID: true
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPorts: false
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
# Any, so that extraVolumes work. A privileged pod with host paths gains nothing by it.
volumes: ["*"]
{{- end }}
