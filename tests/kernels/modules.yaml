- name: reports a load with its file and its parameters, one that fails, and a removal
  before: echo nonsense >/tmp/bad.ko
  action: /bin/rmmod sch_netem; /bin/insmod /sch_netem.ko unheard=1; /bin/insmod /tmp/bad.ko
  expect:
    - {probe: removal, module: sch_netem, err: 0, comm: rmmod}
    - {probe: loading, module: sch_netem, comm: insmod}
    - {probe: from-file, file: /sch_netem.ko, parameters: "unheard=1 ", err: 0}
    - {probe: from-memory, size: 9, err: {atLeast: 1}}
