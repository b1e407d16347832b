//! Reading a stream as clients of the Trace API do.

use std::process::Command;

use tracelet_e2e::*;

use tracelet_e2e::plugin::Session;

fn exec(agent: &Pod, flag: &str, words: &[&str]) -> Command {
    let mut command = Command::new("kubectl");
    command.args(["exec", "--quiet", flag, "-n", "gadget", &agent.name, "-c", "gadget", "--"]).args(words);
    command
}

#[test]
fn old_clients_get_the_replay_and_what_follows_until_the_trace_is_deleted() {
    let (node, mark) = (any_node(), unique("legacy"));
    let (pod, agent) = (node.neighbour(), node.agent().pod());
    let trace = Trace::of("execsnoop").on(node).pod(pod).spec(json!({"outputMode": "Stream"})).start();
    let id = format!("trace_gadget_{}", trace.name);
    pod.exec(&["/bin/true", &mark, "before"]);

    let newer = ["/bin/gadgettracermanager", "-call", "receive-stream", "-tracerid", &id];
    let older = ["/bin/sh", "-c", &format!("exec gadgettracermanager -call receive-stream -tracerid {id}")];
    let mut readers =
        [Session::on_terminal(exec(&agent, "-it", &newer), 80), Session::start(exec(&agent, "-q", &older))];
    readers.iter_mut().for_each(|reader| reader.wait_for(&format!("\"{mark}\",\"before\"")));
    let status = trace.stop();
    assert!(status["output"].is_null() && status["events"]["kept"].as_u64() > Some(0), "{status}");
    trace.start();
    pod.exec(&["/bin/true", &mark, "after"]);
    readers.iter_mut().for_each(|reader| reader.wait_for(&format!("\"{mark}\",\"after\"")));
    trace.delete();

    for reader in readers {
        let events = json_lines(&reader.finish().expect_success("the reader"));
        let marked: Vec<_> = events.iter().filter(|event| event["args"][1] == mark).collect();
        assert_eq!(Vec::from_iter(marked.iter().map(|event| &event["args"][2])), ["before", "after"]);
        assert_includes(marked[0], json!({"type": "normal", "k8s": {"node": node.name, "podName": pod.name}}));
    }
    let gone = agent.try_exec(&newer);
    assert!(!gone.succeeded() && gone.stderr.contains(&format!("stream for tracer \"{id}\" not found")), "{gone:?}");
    assert_eq!(agent.exec(&["/bin/gadgettracermanager", "-liveness"]), "serving\n");
}
