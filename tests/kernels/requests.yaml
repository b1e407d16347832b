- name: pairs requests on both sides, with a body that is sent from a file and is longer than a packet
  before: mkdir /tmp/www && head -c 3000000 /dev/zero >/tmp/www/1234.bin
  action: >-
    httpd -p 8099 -h /tmp/www; wget -qO /dev/null 'http://127.0.0.1:8099/1234.bin?key=secret';
    wget -qO /dev/null 'http://[::1]:8099/nope'; killall httpd
  expect:
    - {side: client, protocol: http, method: GET, path: /1234.bin, route: "/{id}.bin", status: 200, comm: wget,
       peer: 127.0.0.1, dst: {port: 8099}, tls: false, unfinished: null}
    - {side: server, path: /1234.bin, status: 200, comm: httpd, src: {port: 8099}, unfinished: null}
    - {side: client, path: /nope, status: 404, ipversion: 6}
    - {side: server, path: /nope, status: 404, error: null}
  seen: 4

- name: reports a request that gets no response, and names a connection that it cannot read
  flags: -p payload=4
  action: >-
    timeout 5 wget -qO /dev/null http://127.0.0.1:7000/silent; workload network query tcp 127.0.0.1 a.example 1
  expect:
    - {side: client, path: /silent, unanswered: true, error: closed, request: "GET "}
    - {side: server, path: /silent, unanswered: true, error: closed}
  warnings: ['such as "workload" on port 53, "workload" to 127.0.0.1:53']

- name: gives the stack that has sent a request
  flags: -p stack=true -F side==client
  action: httpd -p 8098 -h /tmp; wget -qO /dev/null http://127.0.0.1:8098/nope; killall httpd
  expect: [{status: 404, kernelStack: [tcp_sendmsg]}]

- name: reads through OpenSSL in a program that links it statically
  action: shop-c & until [ -e /tmp/shop-c ]; do sleep 0.1; done; sleep 3; rm /tmp/shop-c; wait
  expect:
    - {side: client, tls: true, method: GET, path: /cart/17, status: 418, comm: shop-c, dst: {port: 8444}}
    - {side: server, tls: true, method: GET, path: /cart/17, status: 418, src: {port: 8444}}
  seen: 2

- name: reads through Go's TLS
  only: [newest, arm64]
  flags: -F 'side==server,status==503'
  action: shop-go serve & sleep 5; shop-go ask https 127.0.0.1:8443; kill $!
  count: {of: {tls: true, method: POST, route: "/status/{id}/{id}"}, distinct: path, is: 78}
