# Programs that pods in the default namespace start. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: execsnoop
  namespace: gadget
spec:
  gadget: execsnoop
  filter:
    namespace: default
