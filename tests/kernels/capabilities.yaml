- name: reports verdicts with their syscall, also of 32-bit programs
  action: workload system capabilities mark; /32/busybox chroot /32 /busybox true
  expect:
    - {syscall: acct, capName: SYS_PACCT, verdict: Allow}
    - {syscall: acct, capName: SYS_PACCT, verdict: Deny}
    - {syscall: chroot, capName: SYS_CHROOT, verdict: Allow}

- name: misses no check while others are preempted in its probe
  only: [preemptible]
  load: chroot
  action: exec workload paced chroot 100
  count: {of: {capName: SYS_CHROOT}, is: 100}
