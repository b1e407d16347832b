- name: reports a bind with its options
  action: workload network bind tcp ::1 7100 R + bind udp 127.0.0.1 7105 rNTFd
  expect:
    - {proto: TCP, addr: "::1", port: 7100, opts: .R..., ret: 0}
    - {proto: UDP, addr: 127.0.0.1, port: 7105, opts: r.NTF, if: lo, ret: 0}
  seen: 2

- name: misses no bind while others are preempted in its probe
  only: [preemptible]
  load: bind
  action: exec workload paced bind 100
  count: {of: {proto: UDP, ret: 0}, is: 100}
