# Syscalls that seccomp filters in the default namespace log or kill. Operations: start, stop.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: audit-seccomp
  namespace: gadget
spec:
  gadget: audit-seccomp
  filter:
    namespace: default
