- name: names the hot function
  action: workload summary spin mark 2000
  expect: [{comm: mark, userStack: ["workload::summary::spin::hot_loop"]}]
