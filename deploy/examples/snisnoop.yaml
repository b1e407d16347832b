# The server names in TLS handshakes.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: snisnoop
  namespace: gadget
spec:
  gadget: snisnoop
  filter:
    namespace: default
