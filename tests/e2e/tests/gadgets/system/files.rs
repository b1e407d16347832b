use tracelet_e2e::*;

use super::{Action, assert_sequence, finish, set_parameters, tenant_pod, tenant_trace};

/// The container's own files, which overlay the node's ext4.
const ON_EXT4: &str = "/tmp";
const ON_TMPFS: &str = "/dev/shm";

#[test]
fn fsslower_times_each_operation_on_the_chosen_filesystem() {
    on_each_node(|node| {
        let trace = tenant_trace("fsslower", node).param("filesystem", "tmpfs").param("minlatency", "1000").start();
        let slow = Action::run(node, "slow-open", &[ON_TMPFS, "1100"]);
        let event = trace.wait_for_event(json!({"op": "O", "file": slow.mark, "err": 0}));
        assert!(event["latency"].as_u64() > Some(1_000_000), "{event}");
        let quick = Action::run(node, "files", &[ON_TMPFS]);

        set_parameters(&trace, json!({"filesystem": "tmpfs", "minlatency": "0"}));
        let direct = Action::run(node, "files", &[ON_TMPFS]);
        let elsewhere = Action::run(node, "files", &[ON_EXT4]);
        set_parameters(&trace, json!({"filesystem": "ext4", "minlatency": "0"}));
        let overlaid = Action::run_with_neighbour(node, "files", &[ON_EXT4]);
        let events = finish(&trace, tenant_pod(node));

        assert!(quick.among(&events).iter().all(|event| event["latency"].as_u64() >= Some(1_000_000)));
        assert_sequence(&elsewhere.among(&events), &[]);
        for action in [direct, overlaid] {
            let mut calls = action.among(&events);
            // Overlayfs asks for the figures of its upper folder, and may open the file beneath it again.
            calls.retain(|call| call["file"] == action.mark || call["op"] == "S");
            calls.dedup_by(|a, b| a["op"] == "O" && b["op"] == "O");
            let expected = [
                json!({"op": "O", "err": 0}),
                json!({"op": "W", "bytes": 3000, "offset": 100, "err": 0}),
                json!({"op": "F", "err": 0}),
                json!({"op": "R", "bytes": 2000, "offset": 1100}),
                json!({"op": "R", "bytes": 50, "offset": 1100}),
                json!({"op": "R", "bytes": 0, "offset": 200, "err": libc::EFAULT}),
                json!({"op": "S", "err": 0}),
            ];
            assert_sequence(&calls, &expected);
        }
    });
}
