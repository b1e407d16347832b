//! One pod's failed opens, as logs over OTLP and as a counter for Prometheus. The Exporters are edited as the faults strike.

use tracelet_e2e::*;

const OPENS: usize = 50;

pub struct Exports {
    logs: Trace,
    counter: Trace,
    exporters: [Exporter; 2],
    collector: Pod,
    pod: Pod,
}

impl Exports {
    pub fn start(namespace: &Namespace, pod: &Pod) -> Self {
        let collector =
            namespace.pod("collector").crun().script("exec workload network collect 4318 >/tmp/paths").start();
        let specs =
            [json!({"otlp": {"endpoint": format!("http://{}:4318", collector.ipv4())}}), json!({"prometheus": {}})];
        let exporters = specs.map(Exporter::create);
        let trace = |exporter: &Exporter| exporter.trace("opensnoop", pod).param("where", "path^=/round/");
        let (logs, counter) = (trace(&exporters[0]).start(), trace(&exporters[1]).param("by", "path").start());
        Self { logs, counter, exporters, collector, pod: pod.clone() }
    }

    pub fn edit(&self, random: &mut fastrand::Rng) {
        api::patch(
            &self.exporters[random.usize(..2)].object.0,
            &json!({"spec": {"maxSeries": random.u32(1000..9000)}}),
        );
    }

    /// The collector has each open of this round once, and the counter has their number.
    pub fn check(&self, round: usize) {
        let path = format!("/round/{round}");
        self.pod.sh(&format!("for try in $(seq {OPENS}); do true <{path}; done 2>/dev/null; true"));
        let count = |text: String| if text == OPENS.to_string() { Ok(()) } else { Err(text) };
        eventually("the collector to have the opens", || {
            count(
                self.collector
                    .exec(&["/bin/cat", "/tmp/paths"])
                    .lines()
                    .filter(|line| *line == path)
                    .count()
                    .to_string(),
            )
        });
        eventually("the counter to have the opens", || {
            let page = any_node().agent().http("/metrics/traces");
            let series =
                page.lines().find(|line| line.contains(&self.counter.name) && line.contains(&format!("{path:?}")));
            count(series.and_then(|line| line.rsplit(' ').next()).unwrap_or(&page).into())
        });
        self.logs.wait_for_status(json!({"events": {"seen": OPENS * (round + 1), "lost": 0}}));
    }
}
