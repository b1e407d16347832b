# Sixteen of the kernel's security hooks. `kubectl tracelet probes 'security_*'` lists the others.
# `-F 'err!=0'` shows only what is denied.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: lsm
spec:
  summary: The checks of security modules such as AppArmor and SELinux, with their verdicts.
  probes:
    - name: file_open
      function: security_file_open
      fields:
        path: {from: file, help: "The file; for an inode_ hook, within its file system"}
        err: {from: return, as: errno, help: "0 if it is allowed, or else the errno"}
    - name: bprm_check
      function: security_bprm_check
      fields:
        path: bprm.file
        err: {from: return, as: errno}
    - name: inode_create
      function: security_inode_create
      fields:
        path: dentry
        err: {from: return, as: errno}
    - name: inode_unlink
      function: security_inode_unlink
      fields:
        path: dentry
        err: {from: return, as: errno}
    - name: inode_setxattr
      function: security_inode_setxattr
      fields:
        path: dentry
        name: {from: name.(__kernel), help: "The attribute, the module or the other task"}
        err: {from: return, as: errno}
    - name: path_chroot
      function: security_path_chroot
      optional: true
      fields:
        path: path
        err: {from: return, as: errno}
    - name: sb_mount
      function: security_sb_mount
      fields:
        path: path
        err: {from: return, as: errno}
    - name: socket_create
      function: security_socket_create
      fields:
        number: {from: family, help: "The capability, the signal, the family of a socket, the command of bpf, or the new user id"}
        err: {from: return, as: errno}
    - name: socket_bind
      function: security_socket_bind
      fields:
        address: {from: address.(__kernel), length: addrlen, help: What a socket is bound or connected to}
        err: {from: return, as: errno}
    - name: socket_connect
      function: security_socket_connect
      fields:
        address: {from: address.(__kernel), length: addrlen}
        err: {from: return, as: errno}
    - name: task_kill
      function: security_task_kill
      fields:
        name: p.comm
        number: sig
        err: {from: return, as: errno}
    - name: task_fix_setuid
      function: security_task_fix_setuid
      fields:
        number: new.euid
        err: {from: return, as: errno}
    - name: ptrace_access_check
      function: security_ptrace_access_check
      fields:
        name: child.comm
        err: {from: return, as: errno}
    - name: capable
      function: security_capable
      fields:
        number: cap
        err: {from: return, as: errno}
    - name: bpf
      function: security_bpf
      optional: true
      fields:
        number: cmd
        err: {from: return, as: errno}
    - name: kernel_module_request
      function: security_kernel_module_request
      fields:
        name: kmod_name.(__kernel)
        err: {from: return, as: errno}
