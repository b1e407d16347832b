# Sends each program that starts in the default namespace to an OpenTelemetry collector, as a log.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Exporter
metadata:
  name: otlp
spec:
  otlp:
    endpoint: https://collector.observability:4317
    # kubectl create secret generic tracelet-otlp -n gadget --from-file=ca.crt --from-literal=authorization='Bearer ...'
    secret: tracelet-otlp
---
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: programs
  namespace: gadget
spec:
  gadget: execsnoop
  runMode: Auto
  filter:
    namespace: default
  parameters:
    export: otlp
    redact: "true"
