# TCP connections as they are made, accepted and closed.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: tcptracer
  namespace: gadget
spec:
  gadget: tcptracer
  filter:
    namespace: default
