{{- /* `helm upgrade --reuse-values` from a chart without this value leaves it unset. */}}
{{- if (.Values.podMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gadget
  namespace: {{ .Release.Namespace }}
  {{- with .Values.podMonitor.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    matchLabels:
      k8s-app: gadget
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.podMonitor.interval | default "30s" | quote }}
    - port: http
      path: /metrics/traces
      interval: {{ .Values.podMonitor.interval | default "30s" | quote }}
      # namespace, pod and container are those of the traced pod, and not the agent's.
      honorLabels: true
      # Otherwise both paths would write the same `up`.
      relabelings:
        - {targetLabel: job, replacement: tracelet-traces}
{{- end }}
