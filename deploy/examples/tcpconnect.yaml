# Where pods connect to, and how each attempt ends.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: tcpconnect
  namespace: gadget
spec:
  gadget: tcpconnect
  filter:
    namespace: default
