# The busiest processes in `default`, and whether their containers are throttled.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: processtop
  namespace: gadget
spec:
  gadget: processtop
  filter:
    namespace: default
  parameters:
    interval: 5s
