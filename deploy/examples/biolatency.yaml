# How long the disks take, over the 30 seconds after `start`. Add a filter for some pods' requests alone.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: biolatency
  namespace: gadget
spec:
  gadget: biolatency
  duration: 30s
