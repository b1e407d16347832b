- name: reports an exchange of datagrams
  action: workload network echo 192.0.2.1 7000
  expect: [{proto: UDP, port: 7000}]
