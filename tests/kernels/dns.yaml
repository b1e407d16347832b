- name: reports answers over UDP and TCP, with their process
  action: workload network query udp 127.0.0.1 a.example 1 + query tcp ::1 b.example 28
  expect:
    - {qr: R, protocol: UDP, name: a.example., addresses: [192.0.2.7], comm: workload}
    - {qr: R, protocol: TCP, name: b.example., addresses: ["2001:db8::7"], comm: workload}

- name: follows the ports that it is given
  flags: -p ports=5353,5354 -p by=name,unanswered -p interval=600
  action: workload network query-at 127.0.0.1 5353 silent.a + query-at 127.0.0.1 5354 silent.b
  expect: [{name: silent.a., unanswered: true, count: 1}, {name: silent.b., unanswered: true, count: 1}]
