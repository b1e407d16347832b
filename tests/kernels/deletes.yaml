- name: reports files and folders by their whole paths, with the failures, from 32-bit programs too
  before: mkdir -p /tmp/del/sub && touch /tmp/del/one /tmp/del/two
  action: cd /tmp/del/sub; /bin/unlink ../one; /32/busybox unlink /tmp/del/two; /bin/unlink nope; /bin/rmdir /tmp/del/sub
  expect:
    - {probe: file, path: /tmp/del/one, err: 0, comm: unlink, uid: 0, unreadable: null}
    - {probe: file, path: /tmp/del/two, err: 0}
    - {probe: file, path: /tmp/del/sub/nope, err: 2}
    - {probe: folder, path: /tmp/del/sub, err: 0, comm: rmdir}
  seen: 4
