# Each capability that a container in the default namespace needs, once. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: capabilities
  namespace: gadget
spec:
  gadget: capabilities
  filter:
    namespace: default
  parameters:
    unique: "true"
