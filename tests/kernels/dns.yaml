- name: reports answers over UDP and TCP, with their process
  action: workload network query udp 127.0.0.1 a.example 1 + query tcp ::1 b.example 28
  expect:
    - {qr: R, protocol: UDP, name: a.example., addresses: [192.0.2.7], comm: workload}
    - {qr: R, protocol: TCP, name: b.example., addresses: ["2001:db8::7"], comm: workload}
