- name: counts a process's threads and its CPU time
  flags: -F 'cpu>=100'
  action: workload summary wait mark spin 3
  expect: [{stats: [{comm: mark, threads: 42}]}]
