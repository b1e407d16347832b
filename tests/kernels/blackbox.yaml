- name: has the failures before an exit
  action: >
    workload network query udp 127.0.0.1 missing.example 1 + abandon 127.0.0.1 9 + abandon ::1 9 + abandon 203.0.113.1 80;
    workload system capabilities mark; workload system filtered mark; /absent/program;
    sleep 60 & sleep 0.5; kill $!; wait $!; for try in 1 2 3 4 5; do true </absent/file; done; exit 3
  expect:
    - cause: seccomp
      guess: true
      exitCode: 3
      timeline:
        - {kind: exec, subject: workload system filtered mark}
        - {kind: dns, subject: missing.example, result: Non-Existent Domain, comm: workload}
        - {kind: connect, subject: "127.0.0.1:9", result: ECONNREFUSED}
        - {kind: connect, subject: "[::1]:9", result: ECONNREFUSED}
        - {kind: connect, subject: "203.0.113.1:80", result: ENETUNREACH}
        - {kind: capability, subject: CAP_SYS_PACCT, comm: mark}
        - {kind: syscall, subject: getpgid, result: errno}
        - {kind: exec, subject: /absent/program, result: ENOENT}
        - {kind: signal, result: SIGTERM, comm: sleep}
        - {kind: exit, result: SIGTERM, comm: sleep}
        - {kind: open, subject: /absent/file, result: ENOENT, count: 5}

- name: has the stack of a crash
  action: exec workload system crash mark
  expect:
    - {cause: crash, guess: null, exitCode: 139, signal: SIGSEGV, stack: ["workload::system::follow_wild_pointer", _start]}

- name: has each process's memory at an OOM kill
  action: exec workload system exhaust mark
  expect:
    - {cause: oom, exitCode: 137, memoryLimit: 67108864, processes: [{comm: mark, rss: {atLeast: 50000000, below: 75000000}}]}
