- name: counts reads and writes
  flags: -p interval=600
  action: workload summary files mark
  expect: [{filename: mark, reads: 3, rbytes: 1030, writes: 4, wbytes: 3030}]

- name: misses no write while others are preempted in its probes
  only: [preemptible]
  flags: -p interval=600
  load: write
  action: exec workload paced write 300
  expect: [{filename: repeated, writes: 300, wbytes: 900}]

- name: counts sendfile, with the paths of deleted files
  flags: -p interval=600 -p paths
  action: workload summary copy copied
  expect:
    - {fullPath: /tmp/copied, reads: 1, bytesRead: 70000}
    - {fullPath: /tmp/copied.out, writes: 1, bytesWritten: 70000}
