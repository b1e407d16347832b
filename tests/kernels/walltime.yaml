- name: finds a thread waiting for a lock
  flags: -p interval=1h -F 'lock>=30'
  action: workload summary wait mark lock 2
  expect: [{stats: [{level: thread, comm: worker, network: 0, throttled: 0}]}]
  never: [{comm: pool}]
- name: finds an event loop waiting for its peer, and that one idle
  flags: -p interval=1h -F 'network>=30'
  action: workload summary wait mark epoll 2
  expect: [{stats: [{level: thread, comm: worker, throttled: 0}]}]
  never: [{comm: peer}]
- name: finds a thread throttled
  flags: -p interval=1h -F 'throttled>=50'
  action: >-
    cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; echo 10000 >subject/cpu.max;
    workload summary wait mark spin 2; echo max >subject/cpu.max; echo -cpu >cgroup.subtree_control
  expect: [{stats: [{level: thread, comm: worker, network: 0}]}]
