# A load that gets as far as the module's own code has two events: `loading` with its name, and the call with its result.
# A module that the kernel asks for by itself is loaded by the node's modprobe, which `host=true` shows.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: modules
spec:
  summary: Kernel modules as they are loaded and removed, refused attempts included.
  probes:
    - name: loading
      tracepoint: module_load
      fields:
        module: {from: mod.name, help: The module's name}
    - name: from-file
      syscall: finit_module
      fields:
        file: {from: arg0, as: path, help: The file that holds it}
        parameters: {from: arg1, as: string, help: What it is given}
        err: {from: return, as: errno, help: "0, or the errno"}
    - name: from-memory
      syscall: init_module
      fields:
        size: {from: arg1, as: size, help: The size of its image}
        parameters: {from: arg2, as: string}
        err: {from: return, as: errno}
    - name: removal
      syscall: delete_module
      fields:
        module: {from: arg0, as: string}
        err: {from: return, as: errno}
