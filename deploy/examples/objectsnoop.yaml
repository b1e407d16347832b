# What changes in the cluster during the next five minutes. Apply ../objectsnoop-rbac.yaml first.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: objectsnoop
  namespace: gadget
spec:
  gadget: objectsnoop
  runMode: Auto
  duration: 5m
