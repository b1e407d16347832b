- name: reports drops with their reasons
  except: ["5.10", "6.1", arm64-6.1]
  action: workload network deaf-sender 127.0.0.1 7104
  expect: [{dst: {port: 7104}, reason: TCP_OLD_DATA}, {src: {port: 7104}, reason: SOCKET_FILTER}]

- name: finds the socket that discards a segment, which the kernel does not name
  only: ["6.1", arm64-6.1]
  action: workload network deaf-sender 127.0.0.1 7104
  expect: [{dst: {port: 7104}, reason: TCP_OLD_DATA}]

# Only a pod's network namespace would lead to this packet's owner, and the guest has no pods.
- name: reports a drop that comes before the socket is known
  only: ["6.1", arm64-6.1]
  whole_node: true
  action: workload network deaf-sender 127.0.0.1 7104
  expect: [{src: {port: 7104}, reason: SOCKET_FILTER}]

- name: reports drops without a reason, and says so
  only: ["5.10"]
  whole_node: true
  action: workload network deaf-sender 127.0.0.1 7104 + connect 127.0.0.1 7106
  expect: [{src: {port: 7104}, reason: null}, {dst: {port: 7106}, tcpflags: [SYN], reason: null}]
  warnings: [gives no drop reasons]
