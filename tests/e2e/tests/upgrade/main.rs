//! What users of the first release have keeps working. `cargo xtask upgrade` gives these tests a cluster without an
//! agent, whose node has both images.

use std::fs;

use tracelet_e2e::plugin::plugin_output;
use tracelet_e2e::*;

const IMAGE_OF_CHECKOUT: &str = "localhost/tracelet:dev";
const IMAGE_OF_RELEASE: &str = "localhost/tracelet:released";
const NODE_COPY: &str = "/var/lib/tracelet/gadgetconfig.json";

/// Applies a manifest, and waits until the agent runs `image`.
fn install(manifest: &str, image: &str) {
    let manifest = fs::read_to_string(checkout().join(manifest)).unwrap().replace(IMAGE_OF_CHECKOUT, image);
    try_kubectl(&["apply", "--filename=-"], &manifest).expect_success("applying the manifest");
    kubectl(&["rollout", "status", "daemonset/gadget", "--namespace=gadget", "--timeout=5m"]);
    assert_eq!(any_node().agent().wait_ready()["spec"]["containers"][0]["image"], image);
}

/// The last argument of each exec that has `mark`.
fn marked(events: &[Value], mark: &str) -> Vec<Value> {
    events.iter().filter(|event| event["args"][1] == mark).map(|event| event["args"][2].clone()).collect()
}

#[test]
fn traces_the_config_and_an_output_file_outlast_the_upgrade() {
    install("target/released/deploy/tracelet.yaml", IMAGE_OF_RELEASE);
    let (node, mark) = (any_node(), unique("upgrade"));
    let pod = node.target();
    let config = ConfigChange::new();
    let settings = json!({
        "disabledGadgets": ["oomkill"],
        "defaultParameters": {"execsnoop": {"paths": true}},
        "limits": {"statusOutputBytes": "64Ki", "maxDuration": "2h"},
    });
    assert_includes(&config.set(settings), json!({"error": null}));
    let (stored_config, stored_copy) = (api::get(CONFIG), node.sh(&format!("cat {NODE_COPY}")));

    let execs = || Trace::of("execsnoop").pod(pod);
    let on_node = execs().on(node).start();
    let cluster_wide = execs().spec(json!({"node": null})).start();
    let overridden = execs().on(node).create();
    overridden.try_operate("start", &[("paths", "false")]);
    let to_file = execs().on(node).spec(json!({"outputMode": "File"})).start();
    let stopped = execs().on(node).start();
    let snapshot = Trace::of("process-collector").on(node).pod(pod).create();
    snapshot.operate("collect");

    let (in_status, file) =
        ([&on_node, &cluster_wide, &overridden], format!("/var/log/tracelet/gadget/{}", to_file.name));
    pod.exec(&["/bin/true", &mark, "before"]);
    in_status.iter().for_each(|trace| drop(trace.wait_for_event(json!({"args": ["/bin/true", mark, "before"]}))));
    stopped.stop();
    let finished = [stopped.status(), snapshot.status()];
    let old_lines = eventually("the line in the file", || {
        let lines = node.sh(&format!("cat {file}"));
        if lines.contains(&mark) { Ok(lines) } else { Err(lines) }
    });

    install("deploy/tracelet.yaml", IMAGE_OF_CHECKOUT);

    pod.exec(&["/bin/true", &mark, "after"]);
    for (trace, has_paths) in in_status.into_iter().zip([true, true, false]) {
        let after = trace.wait_for_event(json!({"args": ["/bin/true", mark, "after"]}));
        assert_eq!(after["cwd"].is_string(), has_paths, "{after}");
        let (status, events) = (trace.stop(), trace.events());
        assert_eq!(marked(&events, &mark), ["before", "after"]);
        assert_includes(&status, json!({"events": {"seen": events.len(), "kept": events.len()}}));
        assert!(status["operationWarning"].as_str().unwrap().contains("The agent restarted"), "{status}");
    }
    let (status, lines) = (to_file.stop(), node.sh(&format!("cat {file}")));
    assert!(lines.starts_with(&old_lines), "{lines}");
    assert_eq!(marked(&json_lines(&lines), &mark), ["before", "after"]);
    assert_eq!(status["events"]["kept"], lines.lines().count());
    assert_eq!([stopped.status(), snapshot.status()], finished);
    assert!(plugin_output(&format!("show {} -n gadget", stopped.name)).contains(&format!("{mark} before")));
    assert_eq!(api::get(CONFIG), stored_config);
    assert!(Trace::of("oomkill").on(node).create().wait_for_error().contains("disabled by the GadgetConfig"));

    // With the object gone, the copy that the release wrote is all that the next agent has.
    let frozen = node.agent().freeze();
    node.sh(&format!("cat >{NODE_COPY} <<'END'\n{stored_copy}\nEND"));
    api::delete(CONFIG);
    node.agent().restart_with("KILL");
    drop(frozen);
    let restored = api::wait_for(CONFIG, "a new GadgetConfig", |config| config["spec"].is_object());
    assert_eq!(restored["spec"], stored_config["status"]["applied"]);
}

#[test]
fn a_program_written_against_the_released_library_runs_a_gadget_of_its_own() {
    let path = format!("/no/{}", unique("file"));
    let script = format!(
        "log=$(mktemp)
         {{ for _ in $(seq 600); do [ -s $log ] && break; sleep 0.2; done; cat {path} 2>/dev/null; true; }} |
           /opt/released_library 2>$log || {{ cat $log >&2; exit 1; }}"
    );
    let mut lines = json_lines(&any_node().sh(&script));
    let report = lines.pop().unwrap();
    lines.retain(|event| event["path"] == path);
    assert_eq!(lines.len(), 1, "{lines:?}");
    assert_includes(&lines[0], json!({"comm": "cat", "err": libc::ENOENT}));
    let records = ["kept", "omitted"].map(|key| report["events"][key].as_u64().unwrap()).iter().sum::<u64>();
    assert!(report["warnings"].as_array().unwrap().contains(&json!(format!("{records} records"))), "{report}");
}
