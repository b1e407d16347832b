//! The DaemonSet's memory, loss, latency and API traffic, with default settings.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tracelet_e2e::*;

use super::Targets;

const MIB: f64 = 1024.0 * 1024.0;

/// One test, since each figure must be taken with nothing else going on.
#[test]
fn the_agent_meets_its_targets() {
    let node = any_node();
    node.target();
    // A process with no history, whatever ran on this cluster before.
    node.agent().restart_with("TERM");
    let mut targets = Targets::default();

    println!();
    targets.at_most("RSS when idle, MiB", idle_rss(node), 15.0);
    let first = median_start(node);
    targets.at_most("Annotation to Started, median, s", first, 1.5);
    let running = opensnoop(node).start();
    targets.at_most("The same for a gadget's second Trace, times that", median_start(node) / first, 0.3);
    running.delete();
    targets.at_most("API writes in 30 s with a quiet Trace", quiet_writes(node), 0.0);
    targets.at_most("Of 500,000 opens in File mode, not kept", flood_losses(node), 0.0);
    let storm = storm(node);
    println!("{:<52}{:>10.2}", "Memory while 5 Traces start, peak, MiB", storm.starting);
    targets.at_most("Memory with 5 Traces in a storm, peak, MiB", storm.earlier.max(storm.later), 64.0);
    targets.at_most("Its growth from one 30 s to the next, MiB", storm.later - storm.earlier, 2.0);
    targets.at_most("RSS after the Traces have ended, MiB", idle_rss(node), 18.0);
    sleep(Duration::from_secs(180));
    println!("{:<52}{:>10.2}", "The same after 3 minutes more, MiB", idle_rss(node));
    targets.assert_met();
}

fn opensnoop(node: &Node) -> TraceBuilder {
    Trace::of("opensnoop").on(node).pod(node.target())
}

fn idle_rss(node: &Node) -> f64 {
    sleep(Duration::from_secs(10));
    let [all, anonymous] = ["VmRSS", "RssAnon"].map(|field| node.agent().memory_kib(field) as f64 / 1024.0);
    println!("{:<52}{anonymous:>10.2}", "Anonymous part of the next figure, MiB");
    all
}

fn median_start(node: &Node) -> f64 {
    let trace = opensnoop(node).create();
    let mut seconds = [(); 9].map(|()| {
        let asked = Instant::now();
        trace.patch(json!({"metadata": {"annotations": {"gadget.kinvolk.io/operation": "start"}}}));
        // Finer than the harness's polling, which would add to the figure.
        while trace.status()["state"] != "Started" {
            assert!(asked.elapsed().as_secs() < 120, "the Trace does not start");
            sleep(Duration::from_millis(20));
        }
        let took = asked.elapsed().as_secs_f64();
        trace.stop();
        took
    });
    trace.delete();
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// By the API server's own count, for every group that the agent may write but for Leases.
fn quiet_writes(node: &Node) -> f64 {
    let writes = || -> f64 {
        let metrics = api::admin().send_for_text("GET", "/metrics", None).unwrap();
        let has = |line: &str, label, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
        };
        metrics
            .lines()
            .filter(|line| {
                line.starts_with("apiserver_request_total{") && !has(line, "verb", &["GET", "LIST", "WATCH"])
            })
            .filter(|line| {
                has(line, "group", &["gadget.kinvolk.io", "events.k8s.io", "security-profiles-operator.x-k8s.io"])
            })
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    let trace = opensnoop(node).start();
    sleep(Duration::from_secs(5));
    let before = writes();
    assert!(before > 0.0, "starting the Trace was not counted");
    sleep(Duration::from_secs(30));
    let during = writes() - before;
    trace.delete();
    during
}

fn flood_losses(node: &Node) -> f64 {
    let trace = opensnoop(node).spec(json!({"outputMode": "File"})).start();
    node.target().workload(&["bench", "open", "500000"]);
    let events = trace.stop()["events"].take();
    trace.delete();
    node.sh(&format!("rm /var/log/tracelet/gadget/{}*", trace.name));
    let count = |name: &str| events[name].as_f64().unwrap_or_default();
    assert!(count("seen") >= 500_000.0, "{events}");
    count("seen") - count("kept")
}

/// Peaks of anonymous plus kernel memory, in MiB.
struct Storm {
    starting: f64,
    earlier: f64,
    later: f64,
}

fn storm(node: &Node) -> Storm {
    let (pid, cgroup) = (node.agent().pid(), node.agent().cgroup());
    let peak_within = |seconds: u32| {
        let script = format!(
            r#"stat={cgroup}/memory.stat peak=0
            exec 3<> <(:)
            while ((SECONDS < {seconds})); do
              # In one read, since the kernel writes the file anew after a seek.
              read -r -d '' _ anon _ _ name kernel _ <"$stat" || true
              [ "$name" = kernel ]
              peak=$((anon + kernel > peak ? anon + kernel : peak))
              read -r -t 0.05 -u 3 || true
            done
            echo $peak"#
        );
        node.sh(&script).trim().parse::<f64>().unwrap() / MIB
    };

    let (traces, starting) = std::thread::scope(|scope| {
        let sampler = scope.spawn(|| peak_within(20));
        sleep(Duration::from_secs(2));
        let traces = [(); 5].map(|()| opensnoop(node).spec(json!({"runMode": "Auto"})).create());
        traces.iter().for_each(|trace| drop(trace.wait_for_status(json!({"state": "Started"}))));
        (traces, sampler.join().unwrap())
    });
    let (earlier, later) = std::thread::scope(|scope| {
        scope.spawn(|| node.target().try_exec(&["/bin/timeout", "70", "/bin/workload", "bench", "open", "1000000000"]));
        sleep(Duration::from_secs(10));
        (peak_within(30), peak_within(30))
    });
    for trace in traces {
        assert!(trace.stop()["events"]["seen"].as_u64() > Some(100_000), "there was no storm");
        trace.delete();
    }
    assert_eq!(node.agent().pid(), pid, "the agent was restarted");
    Storm { starting, earlier, later }
}
