# There is an event for each segment that an established connection receives. `-p histogram=` shows them one by one,
# and `-p by=socket.dst.addr` gives a histogram for each peer.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: tcprtt
spec:
  summary: The round-trip times of TCP connections, as the kernel has smoothed them.
  parameters:
    histogram: rtt
  probes:
    - function: tcp_rcv_established
      owner: sk
      fields:
        rtt: {from: sk.(tcp_sock).srtt_us >> 3, as: microseconds, help: The smoothed round-trip time}
        socket: sk
