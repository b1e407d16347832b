# A packet belongs to its socket. It loses that when the node routes it on, so the node's own queues
# show only for pods on the host's network.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: qdisc-latency
spec:
  summary: How long packets wait in the queues of network devices.
  parameters:
    histogram: latency
  probes:
    - tracepoint: net_dev_start_xmit
      since: {tracepoint: net_dev_queue, key: skb}
      owner: skb.sk
      fields:
        latency: {from: duration, help: From entering the queue to reaching the driver}
        device: {from: dev.name, help: The network device}
        bytes: {from: skb.len, as: size, help: The packet's size}
