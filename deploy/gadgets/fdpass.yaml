# A message is one event, which names the first of its files. Each file that arrives is one too.
# So is one that is taken with pidfd_getfd, unless the kernel has scm_recv_one_fd, as Linux 7.3 does.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: fdpass
spec:
  summary: Descriptors as they are sent over Unix sockets, and received.
  probes:
    - name: sent
      function: __scm_send
      at: return
      when: p.fp.count > 0
      fields:
        file: {from: "p.fp.fp[0]", help: The file that is passed}
        files: {from: p.fp.count, help: How many the message has}
    - name: received
      function: scm_recv_one_fd | __receive_fd | receive_fd
      at: entry
      fields:
        file: f | file
        fd: {from: return, help: "The new descriptor, or a negative errno"}
