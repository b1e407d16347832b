- name: names the hot function, and unwinds the C library to the program's start
  action: workload summary spin mark 2000
  expect:
    - {comm: mark, userStack: ["workload::summary::spin::hot_loop", "_start"]}
    - {comm: mark, userStack: ["workload::summary::spin::run", "_start"], kernelStack: [vfs_read]}
