# Prometheus rules for the Traces in prometheus.yaml. For the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: tracelet
    rules:
      - alert: PodFailsRequests
        expr: >
          sum by (namespace, pod) (rate(tracelet_requests_errors_total{trace="served-requests"}[5m]))
          / sum by (namespace, pod) (rate(tracelet_requests_events_total{trace="served-requests"}[5m])) > 0.05
        for: 30s
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} fails {{ $value | humanizePercentage }} of its requests"
      - alert: ContainerFailed
        # A series begins with the first failure, which increase() alone would miss.
        expr: >
          increase(tracelet_blackbox_events_total{trace="failures"}[10m]) > 0
          or (tracelet_blackbox_events_total{trace="failures"} unless tracelet_blackbox_events_total offset 10m)
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has failed, with the cause {{ $labels.cause }}"
