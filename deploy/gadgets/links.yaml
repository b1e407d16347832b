# Before Linux 5.15, these functions take the names from the process itself.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: links
spec:
  summary: Hard and symbolic links as they are created, failed attempts included.
  probes:
    - name: hard
      function: do_linkat | filename_linkat
      at: entry
      fields:
        path: {from: new | newname.(__user), relativeTo: newdfd, help: The new link}
        target: {from: old | oldname.(__user), relativeTo: olddfd, help: What it leads to; a symbolic link's is as given}
        err: {from: return, as: errno, help: "0, or the errno"}
    - name: symbolic
      function: do_symlinkat | filename_symlinkat
      at: entry
      fields:
        path: {from: to | newname.(__user), relativeTo: newdfd}
        target: from | oldname.(__user)
        err: {from: return, as: errno}
