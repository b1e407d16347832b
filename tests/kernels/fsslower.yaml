- name: reports each call with its size and place
  flags: -p filesystem=tmpfs -p minlatency=0 -p paths
  action: workload system files mark /tmp
  expect:
    - {file: mark, op: O, fullPath: /tmp/mark}
    - {file: mark, op: W, bytes: 3000, offset: 100}
    - {file: mark, op: R, bytes: 2000, offset: 1100}
    - {file: mark, op: R, bytes: 50, offset: 1100}
    - {file: mark, op: F}
    - {file: mark, op: S}

- name: misses no call while others are preempted in its probes
  only: [preemptible]
  flags: -p filesystem=tmpfs -p minlatency=0
  load: write
  action: exec workload paced write 100
  count: {of: {file: repeated, op: W, bytes: 3}, is: 100}
