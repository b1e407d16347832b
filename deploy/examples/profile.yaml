# Where the pods in `default` spend CPU time in the 30 seconds after `start`, as input for a flame graph.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: profile
  namespace: gadget
spec:
  gadget: profile
  filter:
    namespace: default
  duration: 30s
  parameters:
    format: folded
