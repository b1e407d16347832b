- name: gives the time that the socket itself reports
  flags: -p histogram= -F socket.dst.port==7421
  action: workload network round-trip 7421
  told: 1
  expect: [{socket: {dst: {addr: 127.0.0.1, port: 7421}}, pid: null}]
  never: [{socket: {src: {port: 7421}}}]
