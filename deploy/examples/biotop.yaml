# Every five seconds, the containers that keep the disks busy.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: biotop
  namespace: gadget
spec:
  gadget: biotop
  parameters:
    interval: "5"
    sort_by: -bytes
