- name: reports what both kinds of watcher are told
  before: mkdir /tmp/watched
  action: workload system watch mark /tmp/watched
  expect:
    - {probe: inotify, name: mark, events: [CREATE], watch: 1, comm: mark}
    - {probe: fanotify, events: [CLOSE_WRITE], comm: mark}
    - {probe: inotify, events: [IGNORED], watch: 1, unreadable: [name]}
  seen: 3
