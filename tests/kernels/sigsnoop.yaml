- name: reports signals that are sent and that fail, also of 32-bit programs
  action: workload system signals mark; /32/busybox kill -HUP 5000001
  expect:
    - {comm: mark, signal: SIGUSR1, ret: 0}
    - {signal: SIGUSR2, syscall: kill, tpid: 5000000, ret: -3}
    - {signal: SIGHUP, syscall: kill, tpid: 5000001, ret: -3}

- name: misses no signal while others are preempted in its probes
  only: [preemptible]
  load: kill
  action: exec workload paced kill 100
  count: {of: {signal: SIGHUP, ret: -3}, distinct: tpid, is: 100}
