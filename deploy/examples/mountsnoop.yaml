# What pods in the default namespace mount and unmount. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: mountsnoop
  namespace: gadget
spec:
  gadget: mountsnoop
  filter:
    namespace: default
