- name: reports logged and fatal verdicts
  action: workload system filtered mark
  expect: [{syscall: getppid, code: log}, {syscall: getsid, code: kill_process}]
