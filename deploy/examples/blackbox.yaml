# Why containers in the default namespace die. The chart's value `blackbox` keeps such a Trace for the whole cluster.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: blackbox-default
  namespace: gadget
spec:
  gadget: blackbox
  filter:
    namespace: default
