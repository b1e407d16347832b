# TCP packets that the kernel dropped, with its reason.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: tcpdrop
  namespace: gadget
spec:
  gadget: tcpdrop
  filter:
    namespace: default
