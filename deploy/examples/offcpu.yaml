# Where the pods in `default` are blocked in the 30 seconds after `start`.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: offcpu
  namespace: gadget
spec:
  gadget: offcpu
  filter:
    namespace: default
  duration: 30s
