//! `outputMode: File`.

use tracelet_e2e::{Trace, TraceBuilder, any_node, assert_includes, json, json_lines, unique};

use super::{count, execs, leave_mark, pod};

const FOLDER: &str = "/var/log/tracelet/gadget";

fn to_file(trace: TraceBuilder, output: &str) -> TraceBuilder {
    trace.spec(json!({"outputMode": "File", "output": output}))
}

#[test]
fn events_go_to_a_file_that_only_one_trace_writes() {
    let trace = to_file(execs(), "").start();
    let mark = leave_mark(pod());
    let rival = to_file(execs(), &format!("{FOLDER}/{}", trace.name)).create();
    let refusal = rival.try_operate("start", &[]);
    assert!(refusal["operationError"].as_str().unwrap().contains("is writing to the same file"), "{refusal}");
    let status = trace.stop();

    let file = format!("{FOLDER}/{}", trace.name);
    let events = json_lines(&any_node().sh(&format!("cat {file}; rm {file}")));
    assert_eq!(count(&events, &mark), 1);
    assert_includes(&status, json!({"output": null, "events": {"seen": events.len(), "kept": events.len()}}));
}

#[test]
fn an_output_outside_the_traces_folder_is_refused() {
    for output in ["../other/events", "/tmp/events", "a/../../events", "/var/log/tracelet/other/events"] {
        let error = to_file(execs(), output).create().wait_for_error();
        assert!(error.starts_with(&format!("spec.output {output:?} would leave")), "{error}");
    }
}

struct SmallDisk(String);

impl Drop for SmallDisk {
    fn drop(&mut self) {
        any_node().try_sh(&format!("umount -l {FOLDER}/{0}; rmdir {FOLDER}/{0}", self.0));
    }
}

#[test]
fn a_full_disk_is_reported_and_counted_as_loss() {
    let disk = SmallDisk(unique("small"));
    let folder = format!("{FOLDER}/{}", disk.0);
    any_node().sh(&format!("mkdir -p {folder}; mount -t tmpfs -o size=16k tmpfs {folder}"));
    let trace = to_file(Trace::of("opensnoop").on(any_node()).pod(pod()), &format!("{}/events", disk.0)).start();
    pod().workload(&["bench", "open", "100"]);
    let status = trace.wait_for("loss", |status| status["events"]["lost"].as_u64() > Some(0));
    assert!(status["operationWarning"].as_str().unwrap().contains("No space left"), "{status}");

    let counts = trace.stop()["events"].take();
    let written = json_lines(&any_node().sh(&format!("cat {folder}/events"))).len() as u64;
    let number = |key: &str| counts[key].as_u64().unwrap();
    assert!(written > 0 && number("seen") >= 100, "{counts}");
    assert_eq!((number("kept"), number("lost")), (written, number("seen") - written));
}
