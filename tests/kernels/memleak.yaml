- name: counts what is never freed, and nothing else
  flags: -p sample=1
  action: workload summary leak mark >/tmp/leak & until [ -s /tmp/leak ]; do sleep 0.1; done
  expect: [{comm: mark, userStack: ["workload::summary::leak::forget"], count: 1000000}]
  never: [{userStack: ["workload::summary::leak::tidy"]}]
