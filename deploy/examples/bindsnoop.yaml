# Who binds the usual web ports, and whether it works.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: bindsnoop
  namespace: gadget
spec:
  gadget: bindsnoop
  filter:
    namespace: default
  parameters:
    ports: "80,443,8080"
