# These functions serve every syscall that deletes, from 32-bit programs and io_uring too.
# They free the name before they return, so it is read at their entry.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: deletes
spec:
  summary: Files and folders as they are deleted, failed attempts included.
  probes:
    - name: file
      function: do_unlinkat | filename_unlinkat
      at: entry
      fields:
        path: {from: name, relativeTo: dfd, help: What is deleted}
        err: {from: return, as: errno, help: "0, or the errno"}
    - name: folder
      function: do_rmdir | filename_rmdir
      at: entry
      fields:
        path: {from: name, relativeTo: dfd}
        err: {from: return, as: errno}
