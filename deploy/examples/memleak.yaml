# What the pod `app` allocates in the 5 minutes after `start`, and does not free.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: memleak
  namespace: gadget
spec:
  gadget: memleak
  filter:
    namespace: default
    podname: app
  duration: 5m
