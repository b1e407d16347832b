//! `run`, with events. A label that no pod has marks each test's Traces.

use tracelet_e2e::*;

use tracelet_e2e::plugin::*;

#[test]
fn events_of_all_nodes_are_merged_and_ctrl_c_cleans_up() {
    let mark = unique("live");
    let pods: Vec<_> = nodes().iter().map(|node| (node.target(), node.neighbour())).collect();
    let mut session = Session::start(plugin(&format!("run execsnoop -n shared -l role=target,!{mark} -o json")));
    session.wait_for("Tracing with execsnoop on ");
    wait_until_all_nodes_record(&mark);
    assert!(traces_with(&mark).iter().all(|trace| trace["spec"]["outputMode"] == "Stream"));
    for (target, neighbour) in &pods {
        neighbour.exec(&["/bin/true", &mark]);
        target.exec(&["/bin/true", &mark, &target.name]);
        session.wait_for(&format!("\"{mark}\",\"{}\"", target.name));
    }
    // Still on its way when the run is ended.
    pods[0].0.exec(&["/bin/true", &mark]);
    let outcome = session.interrupt();

    let events = json_lines(&outcome.stdout);
    assert!(outcome.stderr.contains(&format!("Events: {0} seen, {0} shown", events.len())), "{outcome:?}");
    assert!(outcome.succeeded(), "{outcome:?}");
    let marked = events.iter().filter(|event| event["args"][1] == mark);
    let expected = pods.iter().chain(&pods[..1]).map(|(target, _)| target.name.as_str());
    assert_eq!(
        marked.map(|event| event["k8s"]["podName"].as_str().unwrap()).collect::<Vec<_>>(),
        Vec::from_iter(expected)
    );
    wait_until_no_trace_has(&mark);
}

#[test]
fn a_tenant_without_exec_rights_sees_the_same_table_of_a_deployment() {
    let namespace = Namespace::new("tenant");
    let mut template =
        namespace.pod("web").crun().label("app", "web").spec(json!({"restartPolicy": "Always"})).into_json();
    template = json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", namespace.name);
    api::create(&deployments, &json!({"metadata": {"name": "web"}, "spec": spec}));
    let pod = eventually("a pod", || api::list(&api::pods(&namespace.name)).pop().ok_or("none".into()));
    let pod = Pod::named(&namespace.name, pod["metadata"]["name"].as_str().unwrap());
    pod.wait_running();

    let kubeconfig = kubeconfig_with(&namespace.token_with_role("tracelet-tenant"), &namespace.name);
    let as_tenant = format!("--kubeconfig {} --context tenant", kubeconfig.path().display());
    let run = format!("run execsnoop deploy/web -c main --node {} --columns -time,+workload", any_node().name);
    let mut sessions = [format!("{run} {as_tenant}"), format!("-n {} {run}", namespace.name)]
        .map(|words| Session::start(plugin(&words)));
    sessions.iter_mut().for_each(|session| session.wait_for("Tracing with"));
    pod.exec(&["/bin/true", "hello"]);
    sessions.iter_mut().for_each(|session| session.wait_for("/bin/true hello"));
    let [tenant, admin] = sessions.map(Session::interrupt);

    assert!(tenant.stderr.contains("from the Trace's status") && !admin.stderr.contains("status"), "{tenant:?}");
    let table = tenant.expect_success("the tenant's run");
    assert_eq!(table, admin.expect_success("the admin's run"));
    let rows = cells(&table);
    assert_eq!(rows[0], ["POD", "CONTAINER", "PID", "PPID", "COMM", "RET", "ARGS", "WORKLOAD"]);
    assert_eq!(rows[1][..2], [&pod.name, "main"]);
    assert_eq!(rows[1][4..], ["true", "0", "/bin/true", "hello", "web"]);

    let refused = try_plugin(&format!("run execsnoop -A {as_tenant}"));
    assert!(refused.code == Some(1) && refused.stderr.contains("cannot create resource \"traces\""), "{refused:?}");
    let findings = plugin_output(&format!("doctor {as_tenant}"));
    assert!(findings.contains("no exec into the agents' pods"), "{findings}");
}

#[test]
fn a_terminal_gets_colour_and_progress_but_no_control_character_from_a_pod() {
    let (node, mark) = (any_node(), unique("tty"));
    let pod = node.neighbour();
    let mut session = Session::on_terminal(plugin(&format!("run execsnoop pod/{} -n shared -d 1h", pod.name)), 200);
    session.wait_for("Tracing with execsnoop on 1 node");
    pod.exec(&["/bin/true", &format!("{mark}\x1b]0;title\x07\u{9b}2J\n")]);
    session.wait_for(&format!(r"{mark}\x1b]0;title\x07\u009b2J\n"));
    session.wait_for("s left");
    let screen = session.interrupt().expect_success("the run");
    assert!(screen.contains("\x1b[1mTIME"), "{screen:?}");
    assert!(!screen.contains(['\x07', '\u{9b}']) && !screen.contains("\x1b]"), "{screen:?}");
}

#[test]
fn the_trace_of_a_killed_client_expires() {
    let mark = unique("killed");
    let mut session = Session::start(plugin(&format!("run execsnoop -n shared -l {mark} --keepalive 9s --via status")));
    session.wait_for("Tracing with");
    eventually("a renewal to reach each node", || {
        let durations: Vec<_> = traces_with(&mark).iter().map(|trace| trace["spec"]["duration"].clone()).collect();
        let renewed = durations.len() > nodes().len() && !durations.contains(&json!("9s"));
        renewed.then_some(()).ok_or(format!("{durations:?}"))
    });
    session.signal(libc::SIGKILL);
    assert_eq!(session.finish().code, None);
    wait_until_no_trace_has(&mark);
}

#[test]
fn a_closed_pipe_ends_the_run_and_cleans_up() {
    let mark = unique("pipe");
    let mut session = Session::unread(plugin(&format!("run execsnoop -n shared -l {mark} --node {}", any_node().name)));
    session.wait_for("No container matches the requested filter");
    session.close_stdout();
    session.finish().expect_success("the run");
    wait_until_no_trace_has(&mark);
}

#[test]
fn a_reader_that_stalls_is_told_exactly_what_it_missed() {
    const OPENS: usize = 30_000;
    let (pod, mark) = (any_node().privileged_neighbour(), unique("stalled"));
    let mut session = Session::start(plugin(&format!("run opensnoop {} -n shared -l !{mark} -o json", pod.name)));
    session.wait_for("Tracing with");
    // The connections on the way here can buffer it all, so it is the reader in the agent's pod that stalls.
    let child = traces_with(&mark).into_iter().find(|trace| trace["spec"]["node"].is_string()).unwrap();
    let find = format!("pgrep -f '^/bin/tracelet stream .*_{} '", child["metadata"]["name"].as_str().unwrap());
    let reader: u32 = eventually("the stream's reader", || {
        let found = any_node().try_sh(&find);
        found.stdout.trim().parse().map_err(|_| format!("{found:?}"))
    });
    any_node().sh(&format!("kill -s STOP {reader}"));
    pod.workload(&["bench", "open", &OPENS.to_string()]);
    eventually("the node to have seen them all", || {
        let seen = traces_with(&mark).iter().filter_map(|trace| trace["status"]["events"]["seen"].as_u64()).max();
        (seen >= Some(OPENS as u64)).then_some(()).ok_or(format!("{seen:?}"))
    });
    any_node().sh(&format!("kill -s CONT {reader}"));
    let outcome = session.interrupt();

    let account = outcome.stderr.lines().find_map(|line| line.strip_prefix("Events: ")).expect(&outcome.stderr);
    let parts = account.split(", ").filter(|part| !part.contains("unknown"));
    let counts: Vec<usize> = parts.map(|part| part.split(' ').next().unwrap().parse().unwrap()).collect();
    let (seen, shown) = (counts[0], counts[1]);
    // The node counts what was seen, and the stream what was skipped, so a record that was dropped or repeated
    // on the way upsets the sum. Only a loss on the node adds records, its notices, which may be skipped too.
    let (sum, has_notices) = (counts[1..].iter().sum::<usize>(), account.contains("lost"));
    assert!((OPENS..OPENS + 100).contains(&seen) && (sum == seen || (has_notices && sum > seen)), "{account}");
    assert!(account.contains(" skipped") && !account.contains("did not fit"), "{account}");
    assert_eq!(outcome.stdout.lines().count(), shown, "{}", outcome.stderr);
    assert!(outcome.succeeded(), "{}", outcome.stderr);
}
