- name: reports a connection as it is made, accepted and closed
  action: workload network pair 127.0.0.1 7102
  expect:
    - {operation: connect, dst: {port: 7102}}
    - {operation: accept, src: {port: 7102}}
    - {operation: close, src: {port: 7102}}

- name: reports an MPTCP connection once at each end
  except: ["5.10"]
  flags: -F 'src.port==7111,src.addr==127.0.0.0/8'
  action: workload network multipath 7111
  expect: [{operation: accept}, {operation: close}]
  seen: 2

- name: has stacks, with the largest of all programs that unwind
  flags: -p stack
  action: workload network pair 127.0.0.1 7103
  expect: [{operation: connect, kernelStack: [tcp_connect], userStack: [_start]}]
