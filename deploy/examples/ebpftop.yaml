# Every five seconds, the ten BPF programs that take the most CPU time.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: Trace
metadata:
  name: ebpftop
  namespace: gadget
spec:
  gadget: ebpftop
  parameters:
    interval: "5"
    max_rows: "10"
