use super::*;

const SECRET: &str = "hunter2";

#[test]
fn redact_masks_arguments_before_where_and_what_the_status_holds_already() {
    let (node, (tenant, pod)) = (any_node(), own_pod(any_node()));
    let execs = || tenant_trace("execsnoop", node, &tenant);
    let masking = execs().param("redact", r"card-\d+").start();
    let guessing = execs().param("redact", "true").param("where", "args~hunt").start();
    let late = execs().start();
    let (variable, url) = (format!("API_KEY={SECRET}"), format!("postgres://shop:{SECRET}@db/orders"));
    pod.exec(&["/bin/true", "--password", SECRET, &variable, &url, "card-4242", "--user=shop"]);

    let args = ["/bin/true", "--password", "***", "API_KEY=***", "postgres://shop:***@db/orders", "***", "--user=shop"];
    masking.wait_for_event(json!({"args": args}));
    assert_eq!(guessing.stop()["events"]["seen"].as_u64().unwrap_or(0), 0);
    late.wait_for("the secret", |status| status.to_string().contains(SECRET));
    late.edit(json!({"redact": true}));
    let status = late.stop();
    assert!(!status.to_string().contains(SECRET) && late.output().contains("API_KEY=***"), "{status}");
    assert_includes(&status["events"], json!({"seen": 1, "kept": 1}));
}

#[test]
fn redact_masks_mount_options_and_a_recordings_buffers_whatever_an_operation_asks() {
    let (node, tenant) = (any_node(), Namespace::new("secrets"));
    let pod = tenant.pod("web").on(node).crun().privileged().start();
    let masking = |gadget| tenant_trace(gadget, node, &tenant).param("redact", "true");
    let mounts = masking("mountsnoop").param("paths", "true").start();
    let recorder = masking("traceloop").param("syscall-filters", "read,write").start();
    pod.sh(&format!(
        "cd /tmp; /bin/mount -t tmpfs -o user=shop,password={SECRET},mode=700 none nowhere 2>/dev/null
         echo {SECRET} >key; read line <key; /bin/cat key /absent; true"
    ));
    mounts.wait_for_event(json!({"data": "user=shop,password=***,mode=700", "fullPath": "/tmp/nowhere"}));
    let status = recorder.try_operate("collect", &[("redact", "false")]);
    let calls = status["output"].as_str().unwrap();
    assert!(!calls.contains(SECRET) && calls.contains("***") && calls.contains("/absent"), "{calls}");
}
