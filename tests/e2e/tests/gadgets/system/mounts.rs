use tracelet_e2e::*;

use super::{Action, assert_sequence, finish, tenant_pod, tenant_trace};

#[test]
fn mountsnoop_decodes_the_old_and_the_new_calls() {
    on_each_node(|node| {
        let trace = tenant_trace("mountsnoop", node).start();
        let action = Action::run_with_neighbour(node, "mounts", &[]);
        let events = action.among(&finish(&trace, tenant_pod(node)));

        let target = format!("/tmp/{}", action.mark);
        let [context, mount] = action.numbers()[..] else { panic!("{}", action.printed) };
        let mut expected = vec![
            json!({
                "operation": "mount", "ret": 0, "fs": "tmpfs", "source": "scratch", "target": target, "data": "size=1m",
                "flags": ["MS_NOSUID", "MS_NOATIME"], "flagsRaw": 1026, "truncated": null,
            }),
            json!({"operation": "mount", "source": target, "fs": null, "flags": ["MS_BIND", "MS_REC"]}),
            json!({"operation": "umount", "ret": 0, "target": target, "flags": ["MNT_DETACH"]}),
            json!({"ret": -libc::ENOENT, "source": "x".repeat(511), "target": "/absent", "truncated": true}),
            json!({"operation": "fsopen", "ret": 0, "fs": "tmpfs", "fd": context, "flags": ["FSOPEN_CLOEXEC"]}),
            json!({"operation": "fsconfig", "fromFd": context, "command": "FSCONFIG_SET_STRING", "data": "size=2m"}),
            json!({"operation": "fsconfig", "command": "FSCONFIG_CMD_CREATE", "data": null, "truncated": null}),
            json!({"operation": "fsmount", "fromFd": context, "fd": mount, "attributes": ["MOUNT_ATTR_NODEV"]}),
            json!({"operation": "move_mount", "fromFd": mount, "target": target, "flags": ["MOVE_MOUNT_F_EMPTY_PATH"]}),
            json!({
                "operation": "mount_setattr", "target": target, "flags": ["AT_RECURSIVE"], "fromFd": null,
                "attributes": ["MOUNT_ATTR_RDONLY"], "clearedAttributes": ["MOUNT_ATTR_NODEV"],
            }),
            json!({"operation": "open_tree", "ret": 0, "source": target, "flags": ["OPEN_TREE_CLONE"]}),
            json!({"operation": "fspick", "ret": 0, "target": target, "flags": ["FSPICK_CLOEXEC"]}),
        ];
        // That kernel has no such call.
        expected.retain(|event| node.kernel != "5.10" || event["operation"] != "mount_setattr");
        assert_sequence(&events, &expected);
        assert!(events.iter().all(|event| event["latency"].as_u64() > Some(0)), "{events:?}");
    });
}
