- name: has the stack of a wait for a peer, and of a server that has slept since before the run
  action: workload summary wait mark peer 2
  expect:
    - {comm: worker, userStack: ["workload::summary::waits::ask_peer"], state: network, kernelStack: [tcp_recvmsg]}
    - {comm: workload, userStack: ["workload::network::run", _start], state: sleep}
