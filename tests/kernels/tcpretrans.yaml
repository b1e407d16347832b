- name: reports a segment that is sent again
  action: workload network deaf-sender 127.0.0.1 7103
  expect: [{dst: {port: 7103}, bytes: 100}]
