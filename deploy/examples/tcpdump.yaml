# The start of each DNS packet.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: tcpdump
  namespace: gadget
spec:
  gadget: tcpdump
  filter:
    namespace: default
  parameters:
    port: "53"
    snaplen: "256"
