- name: lists the cgroup's processes and no others
  expect: [{comm: workload, uid: 0}]
  never: [{comm: tracelet}, {pid: 1}]
