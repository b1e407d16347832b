- name: reports opens with their flags and results, also of 32-bit programs
  action: /bin/ls /tmp; /32/busybox ls /32; workload summary disk direct /dev/loop0 0 0; /bin/cat /absent
  expect:
    - {path: /tmp, fd: 3, flags: [O_DIRECTORY]}
    - {path: "/32", fd: 3, flags: [O_DIRECTORY]}
    - {path: /dev/loop0, flags: [O_RDWR, O_DIRECT]}
    - {path: /absent, err: 2}

- name: reports openat2, io_uring and handles
  only: [amd64]
  flags: -p paths
  action: mkdir -p /dev/shm; workload process opens routes; workload process handle by-handle
  expect:
    - {path: routes/creat, fullPath: /tmp/routes/creat, fd: 3, flags: [O_WRONLY, O_APPEND]}
    - {path: /tmp/routes/openat2, fd: 3, flags: [O_RDWR, O_CREAT, O_CLOEXEC]}
    - {path: /tmp/routes/ring, fullPath: /tmp/routes/ring, fd: 4, flags: [O_WRONLY, O_CREAT]}
    - {fullPath: /dev/shm/by-handle, fd: 4, flags: [O_RDWR]}

- name: misses none of 1,000 opens while three other processes open files flat out
  load: open
  action: exec workload paced numbered-open 1000
  count: {of: {err: 2}, distinct: path, is: 1000}
  # The Rust runtime reads /proc/self/maps as the workload starts.
  seen: 1001

- name: follows more blocked calls than a kretprobe does by default
  action: |
    mkfifo /tmp/fifo
    for reader in $(seq 40); do /bin/cat /tmp/fifo & done
    until [ "$(grep -l '(cat) S' /proc/[0-9]*/stat | wc -l)" = 40 ]; do sleep 0.1; done
    : >/tmp/fifo
    wait
  count: {of: {comm: cat, path: /tmp/fifo, fd: 3}, distinct: pid, is: 40}

- name: warns when the kernel skips its probes
  only: [preemptible]
  load: map-lookup
  action: workload bench open 1 && exec workload paced numbered-open 300
  warnings: [the kernel skipped this Trace's probes]

- name: resolves the path of a failed open
  flags: -p paths
  action: cd /dev; /bin/cat nope ../tmp/./nope /proc/nope
  expect:
    - {path: nope, fullPath: /dev/nope, err: 2}
    - {path: ../tmp/./nope, fullPath: /tmp/nope}
    - {path: /proc/nope, fullPath: /proc/nope}

- name: tests numbers, processes and prefixes
  flags: -F 'err!=0,comm==cat,path^=/dev/'
  action: /bin/cat /dev/null /dev/nope /tmp/nope; /bin/head /dev/nope
  expect: [{path: /dev/nope, comm: cat}]
  seen: 1

- name: names stacks and ancestors that have exited
  flags: -F 'path==/dev/late' -p stack -p ancestry
  action: |
    mkfifo /tmp/go /tmp/done
    /bin/ash -c '(read go </tmp/go; workload summary disk late /dev/late 0 0; : >/tmp/done) &'
    echo >/tmp/go; : </tmp/done
  expect: [{comm: late, ancestors: [{comm: ash}], kernelStack: [do_syscall_64]}]
  only: [amd64]
  except: ["5.10"]

- name: gives a histogram of a field
  flags: -p histogram=err -p interval=1h -F path^=/histogram
  before: touch /histogram
  action: /bin/cat /histogram /histogram-a /histogram-b /histogram/below
  expect: [{count: 4, buckets: [{start: 0, end: 0, count: 1}, {start: 2, end: 3, count: 2}, {start: 16, end: 31, count: 1}]}]
