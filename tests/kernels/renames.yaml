- name: reports both paths, and a failure
  before: mkdir /tmp/ren && touch /tmp/ren/old
  action: cd /tmp/ren; /bin/mv old ../new; /bin/mv gone there
  expect:
    - {from: /tmp/ren/old, to: /tmp/new, err: 0, flags: [], comm: mv}
    - {from: /tmp/ren/gone, to: /tmp/ren/there, err: 2}
  seen: 2
