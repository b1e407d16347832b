- name: reports what is written to a terminal, and nothing that goes elsewhere
  action: /bin/printf 'one\033two\n' >/dev/tty1; echo other >/dev/null
  expect: [{terminal: tty1, text: "one\etwo\n", comm: printf}]
  seen: 1
