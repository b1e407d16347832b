# The open files of pods in the default namespace. Operation: collect.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: file-collector
  namespace: gadget
spec:
  gadget: file-collector
  filter:
    namespace: default
