- name: lists the cgroup's descriptors, with a file that is deleted
  before: >-
    within subject 'printf 12345 >/tmp/held; exec 7>>/tmp/held 8</etc; rm /tmp/held; echo | sleep 600 & touch /tmp/holds';
    until [ -e /tmp/holds ]; do sleep 0.1; done
  after: killall sleep
  expect:
    - {fd: 7, path: /tmp/held, deleted: true, size: 5, fileType: regular, flags: [O_WRONLY, O_APPEND]}
    - {fd: 8, path: /etc, fileType: directory, deleted: null}
    - {fd: 0, fileType: pipe}
    - {comm: workload, fileType: socket}
  never: [{comm: tracelet}, {pid: 1}]
