- name: counts a request of one disk
  flags: -p disk=loop0
  action: workload summary disk mark /dev/loop0 1 0
  expect: [{intervals: [{count: 1}]}]
