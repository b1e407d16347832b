# DNS queries and responses, and queries that wait over 5 seconds.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: dns
  namespace: gadget
spec:
  gadget: dns
  filter:
    namespace: default
  parameters:
    timeout: "5"
