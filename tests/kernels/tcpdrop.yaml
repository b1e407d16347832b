- name: reports drops with their reasons
  except: ["5.10"]
  action: workload network deaf-sender 127.0.0.1 7104
  expect: [{dst: {port: 7104}, reason: TCP_OLD_DATA}, {src: {port: 7104}, reason: SOCKET_FILTER}]

- name: reports drops without a reason, and says so
  only: ["5.10"]
  whole_node: true
  action: workload network deaf-sender 127.0.0.1 7104 + connect 127.0.0.1 7106
  expect: [{src: {port: 7104}, reason: null}, {dst: {port: 7106}, tcpflags: [SYN], reason: null}]
  warnings: [gives no drop reasons]
