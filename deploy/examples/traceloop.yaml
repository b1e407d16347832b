# The latest syscalls of each container in the default namespace, kept after it has gone.
# Operations: start, collect, delete, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: traceloop
  namespace: gadget
spec:
  gadget: traceloop
  filter:
    namespace: default
