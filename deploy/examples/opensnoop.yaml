# Files that pods in the default namespace open, with their full paths. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: opensnoop
  namespace: gadget
spec:
  gadget: opensnoop
  filter:
    namespace: default
  parameters:
    paths: "true"
