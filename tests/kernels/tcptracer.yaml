- name: reports a connection as it is made, accepted and closed
  action: workload network pair 127.0.0.1 7102
  expect:
    - {operation: connect, dst: {port: 7102}}
    - {operation: accept, src: {port: 7102}}
    - {operation: close, src: {port: 7102}}
