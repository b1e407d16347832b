//! A pod that opens one numbered path after another, under a Trace in each output mode.

use crate::plugin::{Session, plugin};
use crate::*;

const PREFIX: &str = "/numbered/";

pub struct Numbered {
    node: &'static Node,
    pod: Pod,
    file: Trace,
    stream: Trace,
    status: Trace,
    follower: Session,
}

/// What each Trace has shown, and its final status.
pub struct Results {
    /// How many paths the pod says that it opened.
    pub opened: u64,
    pub file: (String, Value),
    pub stream: (String, Value),
    pub status: (String, Value),
}

/// The numbers in lines of opensnoop, in order of size. Each must be under the pod's name.
#[track_caller]
pub fn numbers_in(lines: &str, pod: &str) -> Vec<u64> {
    let number = |event: Value| {
        let number: u64 = event["path"].as_str()?.strip_prefix(PREFIX)?.parse().unwrap();
        assert_eq!(event["k8s"]["podName"], pod, "{event}");
        Some(number)
    };
    let mut numbers: Vec<u64> = json_lines(lines).into_iter().filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}

impl Numbered {
    pub const POD: &str = "numbered";

    #[track_caller]
    pub fn start(namespace: &Namespace, node: &'static Node, pause_ms: u32) -> Self {
        let filter = json!({"namespace": namespace.name, "podname": Self::POD});
        let trace =
            |mode: &str| Trace::of("opensnoop").on(node).filter(filter.clone()).spec(json!({"outputMode": mode}));
        let [file, stream, status] = ["File", "Stream", "Status"].map(|mode| trace(mode).start());
        let follower = Session::start(plugin(&format!("show --follow {} -n {ADMIN_NAMESPACE} -o json", stream.name)));
        let pod =
            namespace.pod(Self::POD).on(node).crun().command(&["/bin/workload", "numbered", &pause_ms.to_string()]);
        let numbered = Self { node, pod: pod.start(), file, stream, status, follower };
        numbered.wait_for_more();
        numbered
    }

    fn outputs(&self) -> [(&'static str, String); 3] {
        let mut file = self.node.sh(&format!("cat /var/log/tracelet/{ADMIN_NAMESPACE}/{}", self.file.name));
        file.truncate(file.rfind('\n').map_or(0, |end| end + 1));
        [("file", file), ("stream", self.follower.whole_lines()), ("status", self.status.output())]
    }

    /// Waits until each output has a path that the pod has opened since, and gives their numbers.
    #[track_caller]
    pub fn wait_for_more(&self) -> [(&'static str, Vec<u64>); 3] {
        let numbers = || self.outputs().map(|(mode, lines)| (mode, numbers_in(&lines, Self::POD)));
        let newest = |all: &[(&str, Vec<u64>); 3]| all.each_ref().map(|(_, numbers)| numbers.last().copied());
        let so_far: Option<u64> = newest(&numbers()).into_iter().max().flatten();
        eventually("more numbered paths in each output", || {
            let all = numbers();
            if newest(&all).iter().all(|&own| own > so_far) { Ok(all) } else { Err(format!("{:?}", newest(&all))) }
        })
    }

    /// No output has missed a path so far, or has one twice. The status has room only for the newest.
    #[track_caller]
    pub fn assert_whole_so_far(&self) {
        for (mode, numbers) in self.wait_for_more() {
            let odd: Vec<&[u64]> = numbers.windows(2).filter(|pair| pair[1] != pair[0] + 1).take(10).collect();
            assert!(odd.is_empty() && (mode == "status" || numbers[0] == 0), "{mode}, from {}: {odd:?}", numbers[0]);
        }
    }

    /// Ends the pod and stops the Traces.
    #[track_caller]
    pub fn finish(self) -> Results {
        let root: u32 = self.node.try_container_pid(&self.pod.container_id()).unwrap();
        self.node.sh(&format!("touch /proc/{root}/root/tmp/enough"));
        self.pod.wait_ended();
        let [file, stream, status] = [&self.file, &self.stream, &self.status].map(Trace::stop);
        let [(_, in_file), _, (_, in_status)] = self.outputs();
        let streamed: String = self.follower.finish().expect_success("following the stream");
        self.node.sh(&format!("rm /var/log/tracelet/{ADMIN_NAMESPACE}/{}", self.file.name));
        [&self.file, &self.stream, &self.status].into_iter().for_each(Trace::delete);
        let opened: u64 = self.pod.logs().trim().parse().unwrap();
        Results { opened, file: (in_file, file), stream: (streamed, stream), status: (in_status, status) }
    }
}

impl Results {
    /// Every path is there once, each account is the same as the pod's, and no Trace reports a gap.
    #[track_caller]
    pub fn assert_whole(&self) {
        // The Rust runtime reads /proc/self/maps as the workload starts.
        let seen: u64 = self.opened + 1;
        for (mode, (lines, status)) in [("file", &self.file), ("stream", &self.stream), ("status", &self.status)] {
            let (numbers, kept) = (numbers_in(lines, Numbered::POD), lines.lines().count() as u64);
            let first: u64 = if mode == "status" { self.opened - numbers.len() as u64 } else { 0 };
            let (count, others) = (numbers.len(), Vec::from_iter(lines.lines().filter(|line| !line.contains(PREFIX))));
            assert!(
                numbers.into_iter().eq(first..self.opened),
                "{mode} has {count} of {}, and {others:?}",
                self.opened
            );
            let events = json!({"seen": seen, "kept": kept, "omitted": seen - kept, "lost": 0});
            assert_includes(status, json!({"events": events, "operationWarning": null}));
            assert_eq!(status["run"]["gaps"].as_u64().unwrap_or_default(), 0);
        }
    }
}
