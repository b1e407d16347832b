- name: reports the old and the new calls, also of 32-bit programs
  action: workload system mounts mounted; /32/busybox mount -t tmpfs -o size=3m small /absent
  expect:
    - {operation: mount, source: scratch, data: size=1m, flags: [MS_NOSUID], ret: 0}
    - {operation: fsconfig, data: size=2m, ret: 0}
    - {operation: mount, source: small, target: /absent, data: size=3m, ret: -2}

- name: misses no call while others are preempted in its probes
  only: [preemptible]
  load: umount
  action: exec workload paced umount 100
  count: {of: {target: /absent, ret: -2}, is: 100}
  seen: 100

- name: resolves a relative mount point
  flags: -p paths
  action: cd /dev; /32/busybox mount -t tmpfs small nope
  expect: [{operation: mount, target: nope, fullPath: /dev/nope, ret: -2}]
