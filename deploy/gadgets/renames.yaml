# Early releases of Linux 5.10 take the names from the process itself.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: renames
spec:
  summary: Files and folders as they are renamed or moved, failed attempts included.
  probes:
    - function: do_renameat2 | filename_renameat2
      at: entry
      fields:
        from: {from: from | oldname.(__user), relativeTo: olddfd, help: The old path}
        to: {from: to | newname.(__user), relativeTo: newdfd, help: The new path}
        flags: {from: flags, as: flags, values: {NOREPLACE: 1, EXCHANGE: 2, WHITEOUT: 4}, help: Those of renameat2}
        err: {from: return, as: errno, help: "0, or the errno"}
