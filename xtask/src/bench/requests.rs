//! What `requests` costs: for each request to nginx, for traffic that it cannot use, and for idle connections.

use anyhow::{Result, ensure};

use super::counter::{Counter, Work};
use super::instructions::{Table, tracelet};
use super::{Targets, profile};

const REQUESTS: u32 = 10_000;
const IDLE_CONNECTIONS: u32 = 10_000;

pub fn run(counter: &Counter, targets: &mut Targets) -> Result<()> {
    let tracer: String = tracelet("requests");
    without_requests(counter, &tracer, targets)?;

    counter.start_program("selected", "exec nginx -e stderr -c /opt/shop.conf")?;
    // A client would be elsewhere, so it must not run into the breakpoints in the server's library.
    counter.number("cp /opt/programs/usr/lib/*/libssl.so.3 /opt/programs/tmp; echo 0")?;
    println!();
    for (name, url) in [("plain", "http://127.0.0.1:8080"), ("TLS", "https://127.0.0.1:8443")] {
        let script: String = format!("LD_LIBRARY_PATH=/tmp exec h2load --h1 -n {REQUESTS} -c 4 {url}/status/200/1");
        let job: [Work; 1] = [Work { selected: false, count: REQUESTS, ..counter.job(&script)? }];
        let (alone, serving): (f64, f64) = counter.serving(job[0])?;
        let traced = counter.measure(&tracer, 1, "/status/200/1", &job)?;
        ensure!(traced.lines == (REQUESTS..=REQUESTS), "{:?} of {REQUESTS} requests were reported", traced.lines);
        let added: f64 = traced.costs[0] - alone;
        println!("{:<52}{serving:>10.0}{added:>10.0}", format!("nginx, {name}: instructions to serve, and added"));
        targets.at_most(&format!("Request to nginx, {name}, percent added"), 100.0 * added / serving, 10.0);
        profile::print(counter, "requests", "requests", &format!("{name} request"), job[0])?;
    }
    idle_connections(counter, &tracer, targets)
}

fn without_requests(counter: &Counter, tracer: &str, targets: &mut Targets) -> Result<()> {
    let [works @ .., opens] = [(true, "send"), (false, "send"), (false, "peek"), (false, "open")]
        .map(|(selected, operation)| Work { selected, operation, count: 50_000 });
    let headings: [&str; 3] = ["foreign message", "unselected one", "unselected read"];
    let read: f64 = Table::new(counter, &headings, "-", &works)?.silent_row("requests", tracer)?[2];
    let open: f64 =
        Table::new(counter, &["unselected open"], "-", &[opens])?.silent_row("opensnoop", &tracelet("opensnoop"))?[0];
    targets.at_most("Unselected read, times an unselected open", read / open, 1.0);
    Ok(())
}

/// Each has had one request. The tracer's cgroup is charged its maps and rings too.
fn idle_connections(counter: &Counter, tracer: &str, targets: &mut Targets) -> Result<()> {
    let client: String = format!(
        "import socket, time
held = []
for _ in range({IDLE_CONNECTIONS}):
    held.append(socket.create_connection((\"127.0.0.1\", 8080)))
    held[-1].sendall(b\"GET /status/404/1 HTTP/1.1\\r\\nHost: shop\\r\\n\\r\\n\")
    held[-1].recv(999)
time.sleep(3600)"
    );
    let memory =
        || counter.number("awk '/^(anon|kernel) / { sum += $2 } END { print sum }' /sys/fs/cgroup/tracer/memory.stat");
    counter.number(&format!(
        "cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir tracer; cd /var/tmp; PATH=/opt/bench:$PATH
         (echo 0 >/sys/fs/cgroup/tracer/cgroup.procs; exec {tracer}) >idle.out 2>idle.err </dev/null &
         until grep -q Tracing idle.err; do sleep 1; done; echo 0"
    ))?;
    let before: f64 = memory()?;
    counter.start_program("other", &format!("ulimit -n 20000; exec python3 -c '{client}'"))?;
    counter.number(&format!("until [ $(wc -l </var/tmp/idle.out) = {IDLE_CONNECTIONS} ]; do sleep 1; done; echo 0"))?;
    let (after, mebibyte): (f64, f64) = (memory()?, f64::from(1 << 20));
    println!("{:<52}{:>10.2}", "The tracer with no connection, MiB", before / mebibyte);
    targets.at_most("With 10,000 idle connections, MiB", after / mebibyte, 32.0);
    Ok(())
}
