//! The agent on a node that is short of something.

use tracelet_e2e::*;

#[test]
fn the_agent_raises_the_limit_on_open_files_that_containerd_2_gives_it() {
    let node = nodes().iter().find(|node| node.containerd_2).expect("a node with containerd 2");
    let runtime =
        api::get(&format!("/api/v1/nodes/{}", node.name))["status"]["nodeInfo"]["containerRuntimeVersion"].clone();
    assert!(runtime.as_str().unwrap().starts_with("containerd://2."), "{runtime}");
    let soft_limit = |pid: u32| node.sh(&format!("prlimit --pid {pid} --nofile --output SOFT --noheadings --raw"));
    let ordinary = node.try_container_pid(&node.target().container_id()).unwrap();
    assert_eq!([ordinary, node.agent().pid()].map(soft_limit), ["1024\n", "524288\n"]);
}

#[test]
fn the_agent_takes_the_place_of_another_pod_on_a_full_node() {
    let (node, namespace) = (any_node(), Namespace::new("full"));
    let (path, agent) = (format!("/api/v1/nodes/{}", node.name), node.agent().pod());
    // The DaemonSet keeps off a virtual node.
    let set_type = |value: Value| api::patch(&path, &json!({"metadata": {"labels": {"type": value}}}));
    let all_cpus = json!({"resources": {"requests": {"cpu": api::get(&path)["status"]["allocatable"]["cpu"]}}});
    let hog = namespace.pod("hog").on(node).crun().container(all_cpus);

    set_type(json!("virtual-kubelet"));
    api::wait_until_gone(&agent.path());
    let hog = hog.start();
    set_type(Value::Null);

    let agent = node.agent().wait_ready();
    assert_eq!(agent["spec"]["priorityClassName"], "system-node-critical");
    api::wait_until_gone(&hog.path());
}

#[test]
fn a_start_does_not_wait_for_all_the_starts_of_another_namespace() {
    let (node, [busy, modest]) = (any_node(), ["busy", "modest"].map(Namespace::new));
    let create = |namespace: &Namespace| {
        Trace::of("execsnoop").on(node).in_namespace(&namespace.name).spec(json!({"runMode": "Auto"})).create()
    };
    // The agent finds all of them at once, and the modest namespace's last.
    let frozen = node.agent().freeze();
    let (many, one) = ([(); 7].map(|()| create(&busy)), create(&modest));
    drop(frozen);

    // `startedAt` has whole seconds, and several starts fit into one. The log has their order.
    let place = |trace: &Trace| {
        let line = format!("{}\"}}: execsnoop is recording", trace.name);
        eventually("the start in the log", || node.agent().logs().find(&line).ok_or_else(String::new))
    };
    let (own, others) = (place(&one), many.each_ref().map(place));
    assert!(others.iter().filter(|other| **other > own).count() >= 3, "{own} among {others:?}");
}
