//! Traces of one gadget in one loaded object.

use tracelet_e2e::*;

/// More than one object has seats, and more than a function's trampoline could take if each had its own programs.
const TRACES: usize = 20;

#[test]
fn twenty_traces_share_two_sets_of_programs_and_each_sees_only_its_own() {
    on_each_node(|node| {
        let (agent, pods, mark) = (node.agent(), [node.target(), node.neighbour()], unique("slow"));
        let idle = agent.bpf_ids("prog").len();
        // The pod alternates with each Trace, and the filesystem with each pair.
        let start = |index: usize| {
            let trace = Trace::of("fsslower").on(node).pod(pods[index % 2]).param("minlatency", "0");
            trace.param("filesystem", ["tmpfs", "ext4"][index / 2 % 2]).start()
        };
        let first = start(0);
        let of_one = agent.bpf_ids("prog").len() - idle;
        let mut traces = Vec::from_iter((1..TRACES).map(start));
        assert_eq!(agent.bpf_ids("prog").len() - idle, 2 * of_one);
        // The Trace that loaded the programs leaves, and another takes its seat.
        first.delete();
        traces.insert(0, start(0));

        for (index, pod) in pods.iter().enumerate() {
            pod.sh(&format!(
                "echo >/dev/shm/{mark}-{index}; echo >/tmp/{mark}-{}; rm /dev/shm/{mark}* /tmp/{mark}*",
                index + 2
            ));
        }
        for (index, trace) in traces.iter().enumerate() {
            trace.stop();
            let is_marked = |event: &Value| event["op"] == "W" && event["file"].to_string().contains(&mark);
            let files =
                Vec::from_iter(trace.events().into_iter().filter(is_marked).map(|mut event| event["file"].take()));
            assert_eq!(files, [format!("{mark}-{}", index % 4)], "Trace {index}");
        }
        assert_eq!(agent.bpf_ids("prog").len(), idle);
    });
}

#[test]
fn a_parameter_of_one_trace_changes_nothing_in_another() {
    on_each_node(|node| {
        let (pod, mark) = (node.target(), unique("paths"));
        for (gadget, field) in [("opensnoop", "fullPath"), ("execsnoop", "cwd")] {
            let traces = ["false", "true", "false"]
                .map(|paths| Trace::of(gadget).on(node).pod(pod).param("paths", paths).start());
            pod.sh(&format!("cd /tmp; /bin/touch {mark}; /bin/cat {mark}; rm {mark}"));
            let with_field = traces.map(|trace| {
                trace.stop();
                assert!(trace.output().contains(&mark), "{}", trace.output());
                trace.events().iter().any(|event| event[field].is_string())
            });
            assert_eq!(with_field, [false, true, false], "{gadget}");
        }
    });
}
