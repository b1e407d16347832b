- name: puts a planted delay in its bucket
  flags: -p by=device -F bytes==1042
  action: workload network delayed 7431 1100
  expect: [{device: lo, count: 1, bytes: 1042, buckets: [{start: 1073741824, end: 2147483647, count: 1}]}]
  seen: 1
