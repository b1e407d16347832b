# Serves the series on which alerts.yaml alerts, at /metrics/traces of each agent.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Exporter
metadata:
  name: prometheus
spec:
  prometheus: {}
---
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: served-requests
  namespace: gadget
spec:
  gadget: requests
  runMode: Auto
  filter:
    namespace: default
  parameters:
    where: side==server
    by: method,route
    export: prometheus
---
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: failures
  namespace: gadget
spec:
  gadget: blackbox
  runMode: Auto
  filter:
    namespace: default
  parameters:
    by: cause
    export: prometheus
