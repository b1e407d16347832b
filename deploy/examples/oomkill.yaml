# Processes in the default namespace that are killed for want of memory. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: oomkill
  namespace: gadget
spec:
  gadget: oomkill
  filter:
    namespace: default
