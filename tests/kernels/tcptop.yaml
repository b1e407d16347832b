- name: counts bytes by every route, but not those that are peeked at
  flags: -p interval=600
  action: workload summary traffic mark 127.0.0.1
  expect: [{comm: mark, sent: 3000, received: 50}, {comm: mark, sent: 50, received: 3000}]

- name: misses no bytes while others are preempted in its probes
  only: [preemptible]
  flags: -p interval=600
  load: send
  action: exec workload paced send 100
  expect: [{sent: 300}, {received: 300}]
  seen: 200

- name: counts bytes over MPTCP
  except: ["5.10"]
  flags: -p interval=600
  action: workload network multipath 7110
  expect: [{dst: {port: 7110}, sent: 4321}, {src: {port: 7110}, received: 4321}]
