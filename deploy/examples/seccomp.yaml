# The seccomp profile of the pod default/web. Start this before the pod. Operations: start, generate, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: seccomp
  namespace: gadget
spec:
  gadget: seccomp
  filter:
    namespace: default
    podname: web
