- name: counts a request for its process and disk
  flags: -p interval=600
  action: workload summary disk mark /dev/loop0 1 0
  expect: [{comm: mark, disk: loop0, major: 7, ops: 1, bytes: 4096}]
