- name: reports a message with two files, and each of them as it arrives
  before: touch /tmp/passed
  action: workload system pass mark /tmp/passed
  told: 2
  expect: [{probe: sent, file: /tmp/passed, files: 2, comm: mark}]
  seen: 3
