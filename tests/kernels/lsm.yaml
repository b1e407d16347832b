- name: reports checks with their subjects and their verdicts
  before: mkdir /tmp/lsm
  action: >-
    /bin/touch /tmp/lsm/file; /bin/rm /tmp/lsm/file; /bin/mount -t tmpfs none /tmp/lsm; /bin/umount /tmp/lsm;
    workload network bind tcp 127.0.0.1 7411 - + connect ::1 7412; /bin/kill -s CONT $$; workload system capabilities mark
  expect:
    - {probe: bprm_check, path: /bin/workload, err: 0}
    - {probe: inode_create, path: /lsm/file, comm: touch}
    - {probe: file_open, path: /tmp/lsm/file, comm: touch}
    - {probe: inode_unlink, path: /lsm/file, comm: rm}
    - {probe: sb_mount, path: /tmp/lsm}
    - {probe: socket_create, number: 10}
    - {probe: socket_bind, address: {family: inet, addr: 127.0.0.1, port: 7411}}
    - {probe: socket_connect, address: {family: inet6, addr: "::1", port: 7412}}
    - {probe: task_kill, name: sh, number: 18}
    - {probe: capable, comm: mark, number: 20, err: 1}
