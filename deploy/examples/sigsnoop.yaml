# Who sends SIGKILL in the default namespace. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: sigsnoop
  namespace: gadget
spec:
  gadget: sigsnoop
  filter:
    namespace: default
  parameters:
    signal: SIGKILL
