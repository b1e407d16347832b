- name: lists a listener
  expect: [{protocol: TCP, src: {port: 7000}, status: LISTEN}]
