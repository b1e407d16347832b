//! A Trace under test, with what its status must say.

use tracelet_e2e::*;

const SIGNED: &str = "signed-by";

/// A command that names the pod that runs it, so that an event's attribution can be checked.
pub fn signature<'a>(pod: &'a str, mark: &'a str) -> [&'a str; 4] {
    ["/bin/true", SIGNED, pod, mark]
}

pub struct Subject {
    pub trace: Trace,
    role: &'static str,
    /// A lasting pod with that role.
    pod: &'static Pod,
    last_operation: &'static str,
    operations: u64,
}

impl Subject {
    pub fn start(trace: TraceBuilder, role: &'static str, pod: &'static Pod) -> Self {
        let trace = trace.filter(json!({"labels": {"role": role}})).start();
        Self { trace, role, pod, last_operation: "start", operations: 1 }
    }

    /// Perhaps asks for an operation, without waiting for it.
    pub fn ask(&mut self, random: &mut fastrand::Rng) {
        self.last_operation = match (self.last_operation, random.u8(..3)) {
            ("start", 0) => return,
            ("start", 1) => "stop",
            _ => "start",
        };
        self.operations += 1;
        self.trace.patch(json!({"metadata": {"annotations": {"gadget.kinvolk.io/operation": self.last_operation}}}));
    }

    /// Each operation took effect once, the state is true, and each event is the right pod's.
    pub fn check(&self) {
        let running = self.last_operation == "start";
        let expected = json!({
            "lastOperation": {"name": self.last_operation, "count": self.operations},
            "state": if running { "Started" } else { "Stopped" },
        });
        let condition = json!({"type": "Running", "status": if running { "True" } else { "False" }});
        let settled = self.trace.wait_for(&format!("{expected} and {condition} from every node"), |status| {
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            // After 30 s, a cluster-wide Trace acknowledges an operation that a restarting agent has yet to carry out.
            let all_have_answered = status["nodes"]["ready"] == status["nodes"]["total"];
            includes(status, &expected) && conditions.any(|each| includes(each, &condition)) && all_have_answered
        });
        assert_eq!(settled["operationError"].as_str().unwrap_or_default(), "");

        let mark = unique("mark");
        let command = signature(&self.pod.name, &mark);
        eventually("the kubelet to serve an exec", || {
            let outcome = self.pod.try_exec(&command);
            if outcome.succeeded() { Ok(()) } else { Err(outcome.stderr) }
        });
        if running {
            self.trace.wait_for_event(json!({"args": command}));
        }

        let status = self.trace.status();
        let events = json_lines(status["output"].as_str().unwrap_or_default());
        assert!(running || status["events"] == settled["events"], "a stopped Trace went on counting");
        assert_counts_add_up(&status);
        assert_eq!(status["events"]["kept"].as_u64().unwrap_or_default(), events.len() as u64);
        for event in &events {
            assert_eq!(event["k8s"]["podLabels"]["role"], self.role, "{event}");
            assert!(event["args"][1] != SIGNED || event["args"][2] == event["k8s"]["podName"], "{event}");
            assert_eq!(events.iter().filter(|&other| other == event).count(), 1, "{event}");
        }
    }
}

/// A Trace of a pod that does nothing but what it is told here, so that its true count is known.
pub struct Counter {
    pub trace: Trace,
    pod: Pod,
    opens: u64,
}

impl Counter {
    pub fn start(pod: Pod) -> Self {
        Self { trace: Trace::of("opensnoop").on(any_node()).pod(&pod).start(), pod, opens: 0 }
    }

    /// After `opens` more, `seen` is the pod's own count, and the outcomes add up to it.
    pub fn check(&mut self, opens: u64) {
        self.pod.workload(&["bench", "open", &opens.to_string()]);
        // The Rust runtime reads /proc/self/maps as the workload starts.
        self.opens += opens + 1;
        let status = self.trace.wait_for("the opens", |status| status["events"]["seen"].as_u64() >= Some(self.opens));
        assert_includes(&status["events"], json!({"seen": self.opens, "lost": 0}));
        assert_counts_add_up(&status);
    }
}

pub fn assert_counts_add_up(status: &Value) {
    let count = |name: &str| status["events"][name].as_u64().unwrap_or_default();
    assert_eq!(count("seen"), count("kept") + count("omitted") + count("lost"), "{}", status["events"]);
}
