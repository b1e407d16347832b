mod seccomp;
mod traceloop;

use std::io::{BufRead as _, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use tracelet_e2e::*;

/// What a Trace in Stream mode has written, once it ends with `ending`.
fn streamed(trace: &Trace, node: &Node, ending: &str) -> String {
    let (agent, id) = (node.agent().pod(), format!("trace_{}_{}", trace.namespace, trace.name));
    let command = ["/bin/gadgettracermanager", "-call", "receive-stream", "-tracerid", &id];
    let mut reader = Command::new("kubectl")
        .env("KUBECONFIG", Path::new(&std::env::var_os("TRACELET_CLUSTER").unwrap()).join("kubeconfig"))
        .args(["exec", "-n", &agent.namespace, &agent.name, "--"])
        .args(command)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (lines, received) = std::sync::mpsc::channel();
    let stdout = BufReader::new(reader.stdout.take().unwrap());
    std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|it| lines.send(it)));
    let mut text = String::new();
    eventually("the stream", || {
        text.extend(received.try_iter().map(|line| line + "\n"));
        if text.trim_end().ends_with(ending) { Ok(()) } else { Err(text.clone()) }
    });
    // The command ends with its Trace.
    trace.delete();
    assert!(reader.wait().unwrap().success());
    text
}
