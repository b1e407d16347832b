# How each container in `default` spends its time, every 10 seconds.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: walltime
  namespace: gadget
spec:
  gadget: walltime
  filter:
    namespace: default
  parameters:
    interval: 10s
    where: level==container
