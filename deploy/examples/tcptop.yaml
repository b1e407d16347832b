# Every five seconds, the busiest TCP connections of the pods in `default`.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: tcptop
  namespace: gadget
spec:
  gadget: tcptop
  filter:
    namespace: default
  parameters:
    interval: "5"
    sort_by: -accepted,-received
