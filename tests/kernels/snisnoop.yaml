- name: reports the name in a hello that is split
  action: workload network hello 127.0.0.1 7000 c.example split
  expect: [{name: c.example, comm: workload, dst: {port: 7000}}]
