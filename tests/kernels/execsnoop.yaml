- name: reports execs that succeed and fail, also of 32-bit programs
  flags: -p paths
  action: cd /tmp; /bin/true a 'b c'; /bin/env /absent d; /32/busybox env /absent32 e f
  expect:
    - {args: [/bin/true, a, b c], ret: 0, cwd: /tmp, exepath: /bin/busybox, uid: 0, pcomm: sh}
    - {args: [/absent, d], ret: -2}
    - {args: [/32/busybox, env, /absent32, e, f], ret: 0}
    - {args: [/absent32, e, f], ret: -2}

- name: reports execveat, scripts and the caller's ids
  only: [amd64]
  action: workload process execs mark
  expect:
    - {args: [/bin/true, mark, plain], ret: 0, uid: 1234, gid: 5678}
    - {args: [/tmp/mark.sh, mark, script], ret: 0}
    - {args: [/missing, mark, execveat], ret: -2}
    - {args: [/bin/true, mark, execveat], ret: 0}

- name: tells a program that was added to an overlay from one of its image
  action: >-
    cd /tmp; mkdir lower upper work merged; cp /bin/busybox lower/true;
    mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged;
    cp /bin/busybox merged/env; merged/true image; merged/env sh -c : added; umount merged
  expect:
    - {args: [merged/true, image], upperlayer: false}
    - {args: [merged/env, sh, -c, ':', added], upperlayer: true}

- name: misses no exec while others are preempted in its probes
  only: [preemptible]
  load: exec
  action: exec workload paced exec 30
  count: {of: {args: [/proc/self/exe], ret: 0}, distinct: pid, is: 30}
  seen: 31

- name: resolves the path of a program, and masks its secrets
  flags: -p paths -p redact
  action: cd /bin; ./true --password hunter2; ./nope
  expect:
    - {fullPath: /bin/true, args: [--password, "***"]}
    - {fullPath: /bin/nope, ret: -2}

- name: knows ancestors that have exited
  flags: -F 'args==late' -p ancestry -p stack
  action: |
    mkfifo /tmp/exec-go /tmp/exec-done
    /bin/ash -c '(read go </tmp/exec-go; /bin/true late; : >/tmp/exec-done) &'
    echo >/tmp/exec-go; : </tmp/exec-done
  expect: [{comm: "true", ancestors: [{comm: ash}]}]
  seen: 1
