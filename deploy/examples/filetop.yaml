# Every five seconds, the ten files that the pods in `default` write most to.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: filetop
  namespace: gadget
spec:
  gadget: filetop
  filter:
    namespace: default
  parameters:
    interval: "5"
    max_rows: "10"
    sort_by: -wbytes
