{{- if hasPrefix "system-" (.Values.priorityClassName | default "") }}
# GKE admits a pod of a system priority class only where a quota covers that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tracelet-agent
  namespace: {{ .Release.Namespace }}
spec:
  hard:
    pods: 100k
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
