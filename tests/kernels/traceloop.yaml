- name: records calls with their content, also of 32-bit programs
  action: /32/busybox mkdir /absent/32; /bin/ls /absent/64
  expect:
    - {syscall: mkdir, parameters: [{content: '"/absent/32"'}]}
    - {syscall: newfstatat, parameters: [{content: '"/absent/64"'}]}

- name: gives each call of two busy processes a place of its own
  flags: -p syscall-filters=getppid
  action: /bin/taskset 1 workload bench getppid 20000 & /bin/taskset 2 workload bench getppid 20000; wait
  count: {of: {syscall: getppid, comm: workload}, is: 500}
  # The shell asks for its parent as it starts, before it joins the cgroup.
  seen: 40000

- name: counts each call of a cgroup that has no loop as lost once
  flags: -p syscall-filters=kill
  before: for n in $(seq 260); do mkdir /sys/fs/cgroup/subject/$n; done
  action: for n in $(seq 260); do echo $$ >/sys/fs/cgroup/subject/$n/cgroup.procs; kill -0 $$; done
  after: rmdir /sys/fs/cgroup/subject/[0-9]*
  count: {of: {syscall: kill}, is: 256}
  seen: 260
  lost: 4
  warnings: [at most 256 cgroups]

- name: misses no call while others are preempted in its probes
  only: [preemptible]
  flags: -p syscall-filters=kill
  load: getppid
  action: exec workload paced kill 200
  count: {of: {syscall: kill}, distinct: parameters, is: 200}
  seen: 200
