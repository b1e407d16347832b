# The TCP sockets that pods have now. The operation is `collect`.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: socket-collector
  namespace: gadget
spec:
  gadget: socket-collector
  filter:
    namespace: default
  parameters:
    protocol: tcp
