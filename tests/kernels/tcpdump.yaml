- name: captures what passes its filters, and a packet to itself once
  flags: -p protocol=udp -p port=7000 -p host=127.0.0.0/8
  action: workload network echo 127.0.0.1 7000 + echo ::1 7000 + query udp 127.0.0.1 a.example 1 + connect 127.0.0.1 7000
  expect: [{proto: UDP, bytes: 32, dst: {addr: 127.0.0.1, port: 7000}}, {proto: UDP, bytes: 32, src: {port: 7000}}]
  seen: 2

- name: sees what reaches no socket in a network of the container's own
  before: >-
    within subject 'exec unshare -n sh -c "ip link set lo up; echo \$\$ >/tmp/apart; exec sleep 600"' &
    until [ -s /tmp/apart ]; do sleep 0.1; done
  action: >-
    nsenter -t $(cat /tmp/apart) -n sh -c 'workload network connect 127.0.0.1 9; ping -c 1 -s 40000 127.0.0.1';
    kill $(cat /tmp/apart)
  expect:
    - {proto: TCP, dst: {port: 9}, tcpflags: [SYN]}
    - {proto: TCP, src: {port: 9}, tcpflags: [RST]}
    - {proto: ICMP, bytes: 40028}
  seen: 4
