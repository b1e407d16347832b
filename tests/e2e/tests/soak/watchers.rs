//! The gadgets that keep much state of their own. Five run throughout, and the others take turns at starting within a fault.

use tracelet_e2e::*;

const REQUESTS: usize = 5;
const ECHOES: usize = 10;
const VISITORS: [&str; 3] = ["memleak", "offcpu", "file-collector"];

pub struct Watchers<'a> {
    namespace: &'a Namespace,
    pod: Pod,
    blackbox: Trace,
    requests: Trace,
    packets: Trace,
    processes: Trace,
    waits: Trace,
    visitor: Option<Trace>,
    /// One for each round.
    failing: Vec<Pod>,
}

impl<'a> Watchers<'a> {
    pub fn start(namespace: &'a Namespace, pod: &Pod) -> Self {
        let trace = |gadget: &str| Trace::of(gadget).on(any_node()).pod(pod);
        let failing = json!({"namespace": namespace.name, "labels": {"role": "failing"}});
        Self {
            namespace,
            pod: pod.clone(),
            blackbox: Trace::of("blackbox").on(any_node()).filter(failing).start(),
            requests: trace("requests").param("where", "side==server").start(),
            packets: trace("tcpdump").param("port", "7000").param("snaplen", "128").start(),
            processes: trace("processtop").param("interval", "3").param("where", "comm==workload").start(),
            waits: trace("walltime").param("interval", "3").param("where", "level==container").start(),
            visitor: None,
            failing: Vec::new(),
        }
    }

    /// Asks for a pod that fails and for a further Trace, and waits for neither.
    pub fn stir(&mut self, round: usize) {
        let pod = self.namespace.pod(&format!("failing-{round}")).crun().label("role", "failing");
        self.failing.push(pod.script(&format!("true </absent/{round}; exit 3")).create());
        let visitor = Trace::of(VISITORS[round % VISITORS.len()]).on(any_node()).pod(&self.pod);
        self.visitor = Some(visitor.spec(json!({"runMode": "Auto"})).create());
    }

    pub fn check(&mut self, round: usize) {
        self.check_incidents();
        self.check_traffic(round);
        self.check_threads();
        self.check_visitor(VISITORS[round % VISITORS.len()]);
    }

    /// Each pod that has come as far as its exit has one incident, also those of earlier rounds.
    fn check_incidents(&self) {
        for (round, pod) in self.failing.iter().enumerate() {
            if pod.wait_ended()["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3 {
                let incident = self.blackbox.wait_for_event(json!({"k8s": {"podName": pod.name}}));
                let summary = format!("sh could not open /absent/{round} (ENOENT)");
                assert_includes(&incident, json!({"cause": "file", "summary": summary, "exitCode": 3, "count": 1}));
            }
        }
    }

    fn check_traffic(&self, round: usize) {
        // They record only while an agent runs, and are back once it is ready.
        any_node().agent().wait_ready();
        let echoes = ["echo 127.0.0.1 7000"; ECHOES].join(" + ");
        self.pod.sh(&format!(
            "for page in $(seq {REQUESTS}); do wget -q http://127.0.0.1:8080/round/{round} 2>/dev/null; done; workload network {echoes}"
        ));
        for (trace, each) in [(&self.requests, REQUESTS), (&self.packets, 2 * ECHOES)] {
            trace.wait_for_status(json!({"events": {"seen": each * (round + 1), "kept": each * (round + 1)}}));
        }
        let own = json!({"path": format!("/round/{round}"), "status": 404});
        assert_eq!(self.requests.events().iter().filter(|event| includes(event, &own)).count(), REQUESTS);
    }

    /// An interval that ends from now on has as many threads as the kernel lists.
    fn check_threads(&self) {
        let node = any_node();
        let cgroup = node.cgroup_of(node.try_container_pid(&self.pod.container_id()).unwrap());
        let listed = node.sh(&format!(
            "cd '{cgroup}'; date +%s%N; wc -l <cgroup.threads
             ls /proc/$(pidof workload | tr ' ' '\\n' | grep -xFf cgroup.procs)/task | wc -l"
        ));
        let [now, of_container, of_server] = Vec::from_iter(listed.lines().map(|it| it.parse::<u64>().unwrap()))[..]
        else {
            panic!("{listed}");
        };
        for (trace, threads) in [(&self.processes, of_server), (&self.waits, of_container)] {
            trace.wait_for(&format!("{threads} threads"), |status| {
                let newest = json_lines(status["output"].as_str().unwrap_or_default()).pop().unwrap_or_default();
                newest["timestamp"].as_u64() > Some(now) && newest["stats"][0]["threads"] == threads
            });
        }
    }

    fn check_visitor(&mut self, gadget: &str) {
        let trace = self.visitor.take().unwrap();
        trace.wait_for_status(json!({"state": if gadget == "file-collector" { "Completed" } else { "Started" }}));
        let sum = |function: &str| -> u64 {
            trace.stop();
            let stacks = trace.document().as_array().cloned().unwrap().into_iter();
            stacks
                .filter(|it| it["userStack"].to_string().contains(function))
                .map(|it| it["count"].as_u64().unwrap())
                .sum()
        };
        match gadget {
            "memleak" => {
                let script = "workload summary leak leaker >/tmp/leak 2>&1 & until [ -s /tmp/leak ]; do sleep 0.1; done; echo $!";
                let leaker = self.pod.sh(script);
                assert_eq!(sum("leak::forget"), 1_000_000);
                self.pod.sh(&format!("rm /tmp/leak; kill {leaker}"));
            }
            "offcpu" => {
                self.pod.workload(&["summary", "wait", "waiter", "peer", "2"]);
                assert!(sum("waits::ask_peer") > 0);
            }
            _ => {
                let sockets = self.pod.sh("ls -l /proc/$(pidof httpd)/fd | grep -o 'socket:.*'");
                assert!(trace.output().contains(sockets.trim()), "{sockets}");
            }
        }
        trace.delete();
    }
}
