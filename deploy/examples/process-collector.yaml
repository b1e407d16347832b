# The processes of pods in the default namespace. Operation: collect.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: process-collector
  namespace: gadget
spec:
  gadget: process-collector
  filter:
    namespace: default
