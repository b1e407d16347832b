# TCP segments that had to be sent again.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: tcpretrans
  namespace: gadget
spec:
  gadget: tcpretrans
  filter:
    namespace: default
