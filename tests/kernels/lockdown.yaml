- name: tracing works under lockdown=integrity
  gadget: opensnoop
  before: echo integrity >/sys/kernel/security/lockdown
  action: /bin/cat /absent
  expect: [{path: /absent, err: 2}]
  except: ["6.1"]

- name: a kernel whose mode lockdown hides is taken as preemptible
  gadget: opensnoop
  only: ["6.1"]
  before: echo integrity >/sys/kernel/security/lockdown
  action: /bin/cat /absent
  expect: [{path: /absent, err: 2}]
  warnings: [can skip a probe without counting it]

- name: lockdown=confidentiality is named as the cause
  gadget: opensnoop
  before: echo confidentiality >/sys/kernel/security/lockdown
  refusal: the kernel is locked down
