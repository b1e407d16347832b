- name: names the victim and its limit
  action: workload system exhaust mark
  expect: [{kcomm: mark, pages: 16384}]
