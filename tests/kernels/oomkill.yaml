- name: names the victim and its limit
  action: workload system exhaust mark
  expect: [{kcomm: mark, pages: 16384, limit: 67108864, chosen: true}]
