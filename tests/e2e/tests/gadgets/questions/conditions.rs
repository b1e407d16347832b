use super::*;

#[test]
fn where_keeps_failed_opens_under_etc_and_does_not_count_the_rest() {
    on_each_node(|node| {
        let (tenant, pod) = own_pod(node);
        let opens = || tenant_trace("opensnoop", node, &tenant);
        // They share their programs, and only the first can be tested in the kernel.
        let by_probe = opens().param("where", " ERR == ENOENT , comm==cat, path^=/etc ").start();
        let by_agent = opens().param("where", "path~^/tmp/no,flags==O_RDONLY,fullPath$=pe").start();
        let everything = opens().start();
        pod.sh("/bin/cat /etc/passwd /etc/nope /tmp/nope; /bin/head /etc/nope; true");

        for (trace, path) in [(&by_probe, "/etc/nope"), (&by_agent, "/tmp/nope")] {
            assert_includes(&trace.stop()["events"], json!({"seen": 1, "kept": 1}));
            assert_eq!(each(&trace.events(), "path"), [path]);
        }
        everything.stop();
        assert_eq!(each(&everything.events(), "path").iter().filter(|path| **path == "/etc/nope").count(), 2);
    });
}

#[test]
fn a_mistake_names_its_place_and_never_widens_a_trace() {
    let (node, (tenant, pod)) = (any_node(), own_pod(any_node()));
    let opens = |key: &str, value: &str| tenant_trace("opensnoop", node, &tenant).param(key, value);
    assert!(opens("wehre", "err!=0").create().wait_for_error().contains(r#"did you mean "where"?"#));
    assert!(opens("where", &"x".repeat(2000)).create().wait_for_error().contains("1024"));

    let trace = opens("where", "path==/first").start();
    trace.patch(json!({"spec": {"parameters": {"where": "err!=0,pth^=/"}}}));
    let error = trace.wait_for_error();
    assert!(error.contains("position 8") && error.contains(r#"did you mean "path"?"#), "{error}");
    pod.sh("/bin/cat /first /second; true");
    trace.edit(json!({"where": "path==/second|/third"}));
    pod.sh("/bin/cat /first /third; true");
    trace.stop();
    assert_eq!(each(&trace.events(), "path"), ["/first", "/third"]);
}

#[test]
fn where_tests_addresses_and_durations() {
    on_each_node(|node| {
        let tenant = Namespace::new("ask");
        let may_filter = json!({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}});
        let pod = tenant.pod("web").on(node).crun().container(may_filter).start();
        let connects = |conditions| tenant_trace("tcpconnect", node, &tenant).param("where", conditions).start();
        let (near, slow) = (connects("dst.addr==127.0.1.0/24|::1,dst.port>=7300"), connects("latency>1s"));
        let actions = "connect 127.0.1.9 7300 + connect 127.0.1.9 7299 + connect 127.0.2.9 7301 + connect ::1 7302 \
            + unanswered 7303 timeout";
        pod.workload(&Vec::from_iter(["network"].into_iter().chain(actions.split_whitespace())));
        let ports = |trace: &Trace| {
            trace.stop();
            let ended = trace.events().into_iter().filter(|event| event["result"] != "pending");
            Vec::from_iter(ended.map(|event| event["dst"]["port"].clone()))
        };
        assert_eq!((ports(&near), ports(&slow)), (vec![json!(7300), json!(7302)], vec![json!(7303)]));
    });
}

#[test]
fn where_chooses_the_rows_of_tops_and_snapshots_before_max_rows() {
    let (node, (tenant, pod)) = (any_node(), own_pod(any_node()));
    let parameters = json!({"where": "filename$=.log,wbytes<4Ki", "max_rows": 1, "interval": "10m"});
    let top = tenant_trace("filetop", node, &tenant).spec(json!({"parameters": parameters})).start();
    pod.sh("cd /tmp; for file in 9000:big.log 3000:other 2000:mid.log 1000:small.log; do
                /bin/dd if=/dev/zero of=${file#*:} bs=${file%:*} count=1; done
            /bin/tail -f /dev/null >/dev/null 2>&1 &");
    assert_includes(&top.stop()["events"], json!({"seen": 2, "kept": 1, "omitted": 1}));
    assert_eq!(each(&top.rows(), "filename"), ["mid.log"]);

    let snapshot = tenant_trace("process-collector", node, &tenant).param("where", "comm==tail").create();
    assert_includes(&snapshot.operate("collect")["events"], json!({"seen": 1, "kept": 1}));
    assert_eq!(each(snapshot.document().as_array().unwrap(), "comm"), ["tail"]);
}
