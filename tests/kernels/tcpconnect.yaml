- name: reports how each attempt ended
  action: workload network connect 127.0.0.1 7000 + connect ::1 7101
  expect:
    - {dst: {addr: 127.0.0.1, port: 7000}, result: connected}
    - {dst: {addr: "::1", port: 7101}, result: refused}
  seen: 2

- name: misses no attempt while others are preempted
  only: [preemptible]
  load: bind
  action: exec workload paced connect 100
  count: {of: {dst: {port: 7999}, result: refused}, is: 100}
