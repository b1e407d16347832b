# Whom pods talk to. After `start` and some traffic, `generate` writes NetworkPolicies to status.output.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: network-graph
  namespace: gadget
spec:
  gadget: network-graph
  filter:
    namespace: default
