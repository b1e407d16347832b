# Failed requests, by route.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: requests
  namespace: gadget
spec:
  gadget: requests
  filter:
    namespace: default
  parameters:
    where: status>=500
    by: method,route,status
