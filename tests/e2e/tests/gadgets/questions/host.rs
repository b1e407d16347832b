use super::*;

#[test]
fn host_adds_the_nodes_own_processes_by_their_cgroup() {
    on_each_node(|node| {
        let ((tenant, pod), mark) = (own_pod(node), unique("host"));
        let marked = || Trace::of("execsnoop").on(node).pod(&pod).param("where", &format!("args=={mark}"));
        let (with_host, without) = (marked().param("host", "true").start(), marked().start());
        let own_cgroup = node.sh(&format!("/bin/true {mark}; cut -d: -f3 /proc/self/cgroup"));
        let short_lived = format!("/sys/fs/cgroup/{mark}");
        node.sh(&format!(
            "mkdir {short_lived}; (echo 0 >{short_lived}/cgroup.procs; exec /bin/true {mark}); rmdir {short_lived}"
        ));
        node.neighbour().exec(&["/bin/true", &mark]);
        pod.exec(&["/bin/true", &mark]);

        assert_eq!(with_host.stop()["events"]["seen"], 3);
        let events = with_host.events();
        assert_eq!(each(&events, "cgroup"), [&json!(own_cgroup.trim()), &json!(format!("/{mark}")), &Value::Null]);
        assert_eq!(events[0]["k8s"], json!({"node": node.name}));
        assert_eq!(without.stop()["events"]["seen"], 1);

        let refusal = tenant_trace("execsnoop", node, &tenant).param("host", "true").create().wait_for_error();
        assert!(refusal.contains("is not an admin namespace"), "{refusal}");
    });
}
