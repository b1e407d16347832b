//! The gadgets whose output is drawn, or asked for at the end.

use tracelet_e2e::*;

use tracelet_e2e::plugin::*;

#[test]
fn a_top_of_all_nodes_redraws_in_place_within_the_terminal() {
    let (mark, pods) = (unique("redrawn"), Vec::from_iter(nodes().iter().map(Node::neighbour)));
    let run =
        format!("run filetop -n shared -l role=neighbour,!{mark} -p sort_by=-wbytes --columns pod,wbytes,filename");
    let mut session = Session::on_terminal(plugin(&run), 60);
    session.wait_for("Tracing with filetop");
    wait_until_all_nodes_record(&mark);
    for pod in pods {
        let file = unique("top") + &"-".repeat(40);
        pod.sh(&format!("dd if=/dev/zero of=/tmp/{file} bs=777000 count=1; rm /tmp/{file}"));
        session.wait_for(&file[..12]);
    }
    session.wait_for("A\x1b[J");
    let screen = session.interrupt().expect_success("the run");
    let rows: Vec<&str> = screen.lines().filter(|line| line.starts_with("neighbour-")).collect();
    assert!(rows.iter().all(|row| row.trim_end().len() <= 60), "{screen}");
    let written = rows.iter().filter(|row| row.contains(" top-")).map(|row| cells(row)[0][1]);
    assert_eq!(Vec::from_iter(written), vec!["759KiB"; nodes().len()], "{screen}");
}

#[test]
fn a_profile_is_kept_as_a_table_a_flame_graph_and_pprof() {
    let (pod, name) = (any_node().neighbour(), unique("cpu"));
    plugin_output(&format!("run profile {} -n shared -p frequency=199 --detach {name}", pod.name));
    let _trace = Trace::adopt(SHARED_NAMESPACE, &name);
    pod.sh("timeout 2 /bin/yes >/dev/null; true");
    assert_eq!(plugin_output(&format!("stop {name} -n shared")), format!("trace/{name} completed\n"));

    let shown = |format: &str| plugin(&format!("show {name} -n shared -o {format}"));
    let table = run(&mut shown("wide"));
    assert_eq!(cells(&table)[0], ["POD", "COMM", "SAMPLES", "SELF", "TOTAL", "FUNCTION"]);
    assert!(cells(&table).iter().any(|row| row[..2] == [&pod.name, "yes"]), "{table}");
    let svg = run(&mut shown("svg"));
    assert!(svg.contains("<title>yes (") && svg.trim_end().ends_with("</svg>"));
    assert!(run(&mut shown("folded")).lines().any(|stack| stack.contains("yes;")));
    assert!(shown("pprof").output().unwrap().stdout.starts_with(&[0x1f, 0x8b]), "pprof is gzipped");
    let refused = Session::on_terminal(shown("pprof"), 80).finish();
    assert!(refused.code == Some(2) && refused.stdout.contains("send it to a file"), "{refused:?}");
}

#[test]
fn a_timed_histogram_ends_by_itself() {
    let table = plugin_output(&format!("run biolatency -A --node {} -d 1s", any_node().name));
    assert_eq!(cells(&table)[0], ["µs", "COUNT", "DISTRIBUTION"]);
}

#[test]
fn connections_become_a_graph_or_a_policy() {
    let (client, server) = (any_node().neighbour(), any_node().target());
    let mut sessions = ["dot", "policy"]
        .map(|format| Session::start(plugin(&format!("run network-graph {} -n shared -o {format}", client.name))));
    sessions.iter_mut().for_each(|session| session.wait_for("Tracing with"));
    client.try_exec(&["/bin/nc", "-w", "5", &server.ipv4(), "4099"]);
    let [graph, policy] = sessions.map(|session| session.interrupt().expect_success("the run"));

    let edge = format!("\"pod/shared/{}\" -> \"pod/shared/{}\" [label=", client.name, server.name);
    assert!(
        graph.starts_with("digraph") && graph.lines().any(|line| line.contains(&edge) && line.contains("4099/TCP")),
        "{graph}"
    );
    let policy: Value = serde_json::from_str(&policy).unwrap();
    assert!(policy["kind"] == "NetworkPolicy" && policy["spec"]["egress"].to_string().contains("4099"), "{policy}");
}

#[test]
fn ctrl_c_gives_the_seccomp_profile_and_sigterm_the_flight_recording() {
    let (pod, mark) = (any_node().privileged_target(), unique("/last-words"));
    let mut sessions = ["seccomp", "traceloop -p syscall-filters=chdir"]
        .map(|gadget| Session::start(plugin(&format!("run {gadget} {} -n shared", pod.name))));
    sessions.iter_mut().for_each(|session| session.wait_for("Ctrl-C ends it and shows the result"));
    pod.sh(&format!("cd {mark}; true"));
    sessions[0].signal(libc::SIGINT);
    sessions[1].signal(libc::SIGTERM);
    let [profile, recording] = sessions.map(Session::finish);

    assert!(profile.stderr.contains("is partial"), "{profile:?}");
    let profile: Value = serde_json::from_str(&profile.expect_success("seccomp")).unwrap();
    assert!(profile["syscalls"][0]["names"].as_array().unwrap().contains(&json!("chdir")), "{profile}");
    let table = recording.expect_success("traceloop");
    assert!(table.lines().any(|line| line.contains("chdir") && line.contains(&format!("=\"{mark}\""))), "{table}");
}
