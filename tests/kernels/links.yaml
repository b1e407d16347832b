- name: reports both kinds, and a failure
  before: mkdir /tmp/lin && touch /tmp/lin/file
  action: cd /tmp/lin; /bin/ln file hard; /bin/ln -s ../anywhere soft; /bin/ln -s file hard
  expect:
    - {probe: hard, path: /tmp/lin/hard, target: /tmp/lin/file, err: 0, comm: ln}
    - {probe: symbolic, path: /tmp/lin/soft, target: ../anywhere, err: 0}
    - {probe: symbolic, path: /tmp/lin/hard, err: 17}
  seen: 3
