# File calls on ext4 that take pods in the default namespace over 10 ms. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: fsslower
  namespace: gadget
spec:
  gadget: fsslower
  filter:
    namespace: default
  parameters:
    filesystem: ext4
    minlatency: "10"
