# Every command that a Deployment runs, on whichever nodes, through its rollouts.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: workload
  namespace: default
spec:
  gadget: execsnoop
  filter:
    workload: {kind: Deployment, name: web}
