//! The DaemonSet's memory while it profiles many different programs.

use std::collections::BTreeSet;

use tracelet_e2e::*;

use super::Targets;

/// Each keeps a CPU busy, alone or with the next.
const PROGRAMS: [&str; 20] = [
    "redis-server --save '' --dir /tmp",
    "sh -c 'while :; do redis-cli ping && redis-benchmark -l -q -c 2; done'",
    "nginx -e stderr -c /opt/nginx.conf",
    "sh -c 'while :; do wrk -t1 -c2 -d1h http://127.0.0.1:8080/leak.c; done'",
    "python3.11 /opt/hot.py",
    "/opt/python3.9/bin/python3.9 -S /opt/hot.py",
    "/opt/python3.10/bin/python3.10 -S /opt/hot.py",
    "/opt/python3.12/bin/python3.12 -S /opt/hot.py",
    "/opt/python3.13/bin/python3.13 -S /opt/hot.py",
    "node --perf-basic-prof /opt/hot.js",
    "java -XX:+PreserveFramePointer /opt/Hot.java",
    "/opt/hot-go",
    "perl -e 'my %h; $h{$_ % 999}++ for 1 .. 1e15'",
    "gawk 'BEGIN { for (;;) n = sprintf(\"%d\", n + 1) }'",
    "xz -1 </dev/urandom",
    "/usr/bin/zstd </dev/urandom",
    "openssl dgst -sha512 /dev/zero",
    "/bin/bzip2 </dev/urandom",
    "/bin/workload bench open 100000000000",
    "/bin/md5sum /dev/zero",
];

#[test]
fn the_agent_stays_small_with_twenty_programs() {
    let (namespace, node) = (Namespace::new("programs"), any_node());
    node.agent().restart_with("TERM");
    let trace =
        Trace::of("profile").on(node).filter(json!({"namespace": namespace.name})).param("format", "folded").start();
    let script: String = PROGRAMS.iter().map(|program| format!("{program} >/dev/null 2>&1 & ")).collect();
    let pod = namespace.pod("all").on(node).crun().with_programs().script(&format!("cd /tmp; {script} wait")).start();
    eventually_within(600, "a minute and a half of samples", || {
        let seen = trace.status()["events"]["seen"].as_u64().unwrap_or_default();
        if seen >= 2 * 49 * 90 { Ok(()) } else { Err(seen.to_string()) }
    });
    pod.delete();
    trace.stop();
    let output = trace.output();
    let names: BTreeSet<&str> = output.lines().filter_map(|line| line.split(';').nth(1)).collect();
    assert!(names.len() >= PROGRAMS.len(), "{names:?}");

    let mut targets = Targets::default();
    println!();
    targets.at_most(
        "Peak RSS with a profile of 20 programs, MiB",
        node.agent().memory_kib("VmHWM") as f64 / 1024.0,
        100.0,
    );
    targets.assert_met();
}
