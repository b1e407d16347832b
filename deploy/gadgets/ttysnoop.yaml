# For admins only: a terminal shows passwords that are echoed, and whatever `cat` prints. Give it no namespaces.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: ttysnoop
spec:
  summary: What programs write to their terminals.
  probes:
    - function: n_tty_write
      fields:
        terminal: {from: tty.name, help: "Such as pts0; what is typed into one goes to its ptm"}
        text: {from: buf, as: string, length: nr, size: 2048, help: What is written}
