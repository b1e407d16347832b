- name: reads a function's arguments through structs, with its result and its duration
  probes:
    - function: vfs_unlink
      fields:
        file: {from: dentry.d_name.name, as: string}
        folder: dentry.d_parent
        owner: dir.i_uid
        ret: {from: return, as: errno}
        latency: duration
        parent: task.real_parent.comm
  flags: -p stack=true -p ancestry=true -F 'file^=old,latency>0'
  before: mkdir /tmp/declared && touch /tmp/declared/old /tmp/declared/other && chown 77 /tmp/declared
  action: /bin/rm /tmp/declared/other /tmp/declared/old; true
  expect:
    - {file: old, folder: /declared, owner: 77, ret: 0, latency: {atLeast: 100, below: 10000000000}, parent: sh,
       comm: rm, kernelStack: [], userStack: [], ancestors: [{comm: sh}]}
  seen: 1

- name: reads a syscall's arguments, measures a sleep, and marks what is unreadable or cut
  probes:
    - syscall: write
      when: fd == 9
      fields:
        file: {from: fd, as: path}
        start: {from: buf, as: string, length: count, size: 4}
        raw: {from: buf, as: bytes, size: 2}
        wild: {from: count, as: string}
        written: return
    - {syscall: clock_nanosleep, fields: {slept: duration, seconds: "arg2[0]"}}
  action: exec 9>/tmp/nine; workload system write-nine mark abcdefg; /bin/sleep 1
  expect:
    - {probe: write, file: /tmp/nine, start: abcd, raw: "6162", wild: null, written: 7, unreadable: [wild], truncated: [start]}
    - {probe: clock_nanosleep, seconds: 1, slept: {atLeast: 1000000000, below: 5000000000}}
  seen: 2

- name: never reads the kernel's memory through a tenant's pointer
  namespaces: [shop]
  probes:
    - function: do_sys_openat2
      when: dfd == 99
      fields: {given: filename.(__user), mistaken: filename.(__kernel)}
    - {syscall: openat, when: dfd == 99, fields: {given: filename}}
  action: workload system open-at mark own; workload system open-at mark $(grep -m1 ' T _stext$' /proc/kallsyms | cut -c-16)
  expect:
    - {probe: do_sys_openat2, given: own, unreadable: [mistaken]}
    - {probe: openat, given: own}
    - {probe: do_sys_openat2, given: null, unreadable: [given]}
    - {probe: openat, given: null, unreadable: [given]}
  seen: 4

- name: names an enum's value at a tracepoint, and gives no task what an interrupt does
  probes:
    - {tracepoint: "sched:sched_process_exec", fields: {file: bprm.filename}}
    - {function: udp_rcv}
    - {tracepoint: hrtimer_expire_entry}
    - {function: udp_sendmsg, fields: {state: sk.sk_socket.state, peer: {from: msg.msg_name, as: sockaddr}}}
  action: workload network echo 127.0.0.1 7000; i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done
  expect:
    - {probe: sched_process_exec, file: /bin/workload}
    - {probe: udp_sendmsg, state: SS_UNCONNECTED, peer: {family: inet, addr: 127.0.0.1, port: 7000}}
  never: [{probe: udp_rcv}, {probe: hrtimer_expire_entry}]

- name: probes a module's function
  except: ["5.10"]
  probes: [{function: netem_enqueue, owner: skb.sk, fields: {bytes: skb.len, ret: return}}]
  flags: -F bytes==1042
  action: workload network delayed 7432 1
  expect: [{bytes: 1042, ret: 0}]
  seen: 1

- name: names the nearest function
  probes: [{function: vfs_unlnk}]
  refusal: 'no function "vfs_unlnk" (it may be inlined, or its module not loaded); did you mean "vfs_unlink"?'

- name: follows a C function to its returns, through recursion and a tail call
  probes:
    - uprobe: {path: /bin/greet-c, symbol: greet}
      fields:
        name: {from: arg0, as: string}
        depth: {from: arg1, as: int}
        ret: {from: return, as: int}
        latency: duration
  action: greet-c
  expect:
    - {name: world, depth: 0, ret: -5, latency: {atLeast: 200000000, below: 5000000000}}
    - {name: world, depth: 2, ret: -45}
    - {name: tail, depth: -1, ret: null, unreadable: [latency, ret]}
  seen: 4

- name: reads a Go function's string, while its stack moves and other goroutines call it
  only: ["6.12", newest, arm64]
  probes:
    - uprobe: {path: /bin/greet-go, symbol: main.greet}
      fields: {name: {from: arg0, as: go-string}, number: arg2, ret: return, latency: duration}
  action: greet-go
  expect: [{name: guest-17, number: 17, ret: 34, latency: {atLeast: 100000000}}]
  count: {of: {unreadable: null, comm: greet-go}, distinct: name, is: 50}
  seen: 50

- name: names the nearest symbol
  probes: [{uprobe: {path: /bin/greet-c, symbol: greeet}}]
  warnings: ['there is no function "greeet", which may be inlined or stripped; did you mean "greet"?', No running container has]
