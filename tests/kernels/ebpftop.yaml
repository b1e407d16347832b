- name: lists its own iterator
  flags: -p interval=600
  whole_node: true
  action: "true"
  expect: [{type: Tracing}]
