{{- /*
Helm removes the agents before the CRDs, which would leave running Traces with finalizers that
nothing releases. This hook deletes the CRDs first.
*/}}
{{- define "tracelet.uninstallHook" -}}
name: tracelet-uninstall
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tracelet.uninstallHook" 0 | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "tracelet.uninstallHook" 0 | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - traces.gadget.kinvolk.io
      - gadgetconfigs.gadget.kinvolk.io
      - customgadgets.gadget.kinvolk.io
      - exporters.gadget.kinvolk.io
    verbs: [get, delete]
  - apiGroups: [gadget.kinvolk.io]
    resources: [traces]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "tracelet.uninstallHook" 1 | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tracelet-uninstall
subjects:
  - kind: ServiceAccount
    name: tracelet-uninstall
    namespace: {{ .Release.Namespace }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "tracelet.uninstallHook" 2 | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: tracelet-uninstall
      restartPolicy: Never
      {{- include "tracelet.placement" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "tracelet.image" . | nindent 10 }}
          command: [/bin/tracelet, undeploy, --crds-only]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            {{- /* OpenShift assigns a user, and refuses any other. */}}
            {{- if not (include "tracelet.openshift" .) }}
            runAsUser: 65534
            {{- end }}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
