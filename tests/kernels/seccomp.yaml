- name: allows the calls that were made and no others
  action: workload recorder curious
  expect: [{syscalls: [{names: [getsid, execve]}]}]
  never: [{names: [acct]}]
  warnings: [it lacks what was called before the recording began]

- name: names arm64 as the architecture
  only: [arm64]
  action: workload recorder curious
  expect: [{architectures: [SCMP_ARCH_AARCH64]}]
  warnings: [it lacks what was called before the recording began]

- name: is not skipped while others are preempted in its probe
  only: [preemptible]
  load: getppid
  action: exec workload paced kill 200
  expect: [{syscalls: [{names: [kill]}]}]
  never: [{names: [getppid]}]
  warnings: [it lacks what was called before the recording began]

- name: marks a profile as partial when the kernel skips its probe
  only: [newest]
  load: map-lookup
  action: exec workload paced kill 300
  warnings: [and the kernel skipped the probe, the kernel skipped this Trace's probes]
