- name: reports the name in a hello that is split
  action: workload network hello 127.0.0.1 7000 c.example split
  expect: [{name: c.example, comm: workload, dst: {port: 7000}}]

- name: reports a name that is in the second segment
  action: workload network hello 127.0.0.1 7000 d.example late
  expect: [{name: d.example, comm: workload}]
