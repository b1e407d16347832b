use tracelet_e2e::plugin::*;
use tracelet_e2e::*;

use super::{assert_has, black_box, incident_of, note_on};

const FAILING: &str = "exec /bin/cat /etc/shop/config";

#[test]
fn a_crash_loop_is_one_incident_that_outlives_its_pod_and_the_agent() {
    let (node, namespace) = (any_node(), Namespace::new("loop"));
    let trace = black_box(&namespace, node).start();
    // It fails four times, and then stays.
    let script = format!("echo >>/state/runs; [ $(wc -l </state/runs) -gt 4 ] && echo up && exec sleep 600; {FAILING}");
    let state = json!({"restartPolicy": "Always", "volumes": [{"name": "state", "emptyDir": {}}]});
    let mount = json!({"volumeMounts": [{"name": "state", "mountPath": "/state"}]});
    let pod = namespace.pod("web").on(node).crun().script(&script).spec(state).container(mount).create();
    trace.wait_for_event(json!({"count": 4}));
    api::wait_for(&pod.path(), "the fifth run", |pod| pod["status"]["containerStatuses"][0]["restartCount"] == 4);
    pod.delete();

    for signal in ["TERM", "KILL"] {
        node.agent().restart_with(signal);
        let later = format!("after-{}", signal.to_lowercase());
        trace.wait_for_status(json!({"state": "Started"}));
        namespace.pod(&later).on(node).crun().script(FAILING).create();
        incident_of(&trace, &later);
    }
    let incidents = trace.events();
    assert_eq!(incidents.len(), 3, "{incidents:#?}");
    assert_includes(&incidents[0], json!({"k8s": {"podName": "web"}, "cause": "file", "count": 4}));
    assert!(incidents[0]["firstTimestamp"].as_u64() < incidents[0]["timestamp"].as_u64());

    let screen = plugin_output(&format!("why web -n {}", namespace.name));
    println!("{screen}");
    assert!(
        screen.contains("Likely cause (a guess): cat could not open /etc/shop/config (ENOENT).")
            && screen.contains("4 times")
    );

    trace.edit(json!({"keep": "10s"}));
    trace.wait_for("the incidents to expire", |status| status["output"].as_str().unwrap_or_default().is_empty());
    assert!(try_plugin(&format!("why web -n {}", namespace.name)).stderr.contains("has no incident of it"));
}

#[test]
fn noise_and_a_restart_of_the_agent_leave_a_rare_failure_in_the_history() {
    let (node, namespace) = (any_node(), Namespace::new("noise"));
    let trace = black_box(&namespace, node).start();
    let script = "exec 2>/dev/null; true </etc/shop/licence
        for page in $(seq 2000); do true </var/cache/pages/$page; true </var/run/maintenance; done
        echo noisy; until [ -e /dev/shm/end ]; do sleep 1; done; exit 1";
    let pod = namespace.pod("web").on(node).crun().script(script).start();
    pod.wait_for_log("noisy");
    node.agent().restart_with("TERM");
    pod.try_exec(&["/bin/mkdir", "/dev/shm/end"]);
    let incident = incident_of(&trace, "web");
    assert_has(&incident["timeline"], json!({"subject": "/etc/shop/licence", "count": null}));
    assert_has(&incident["timeline"], json!({"subject": "/var/run/maintenance", "count": 2000}));
    assert!(incident.to_string().len() < 12 << 10);
}

#[test]
fn a_tenant_learns_of_its_own_pods_and_of_nothing_outside_them() {
    let (node, tenant, neighbour) = (any_node(), Namespace::new("tenant"), Namespace::new("neighbour"));
    let kubeconfig = kubeconfig_with(&tenant.token_with_role("tracelet-tenant"), &tenant.name);
    let as_tenant =
        |words: &str| try_plugin(&format!("{words} --kubeconfig {} --context tenant", kubeconfig.path().display()));
    let (own, admins) = (
        Trace::of("blackbox").on(node).in_namespace(&tenant.name).start(),
        black_box(&neighbour, node).param("redact", "false").start(),
    );

    let foreign = neighbour.pod("web").on(node).crun().script("exec /bin/cat /srv/token=hunter2").create();
    assert!(incident_of(&admins, "web").to_string().contains("hunter2"));
    let note = note_on(&foreign);
    assert!(note.contains(&format!("Trace gadget/{}", admins.name)) && !note.contains("hunter2"), "{note}");

    let pod = tenant.pod("web").on(node).crun().start();
    node.sh(&format!("kill -KILL {}", node.try_container_pid(&pod.container_id()).unwrap()));
    let incident = incident_of(&own, "web");
    assert_includes(&incident, json!({"cause": "killed", "exitCode": 137, "k8s": {"namespace": tenant.name}}));
    assert_has(&incident["timeline"], json!({"result": "SIGKILL", "subject": "from outside the container"}));
    assert!(own.events().len() == 1 && !own.output().contains("bash") && !note_on(&pod).contains("bash"));
    pod.delete();
    let screen = as_tenant("why web").expect_success("why");
    assert!(screen.contains("Cause: A signal from outside the container stopped it."), "{screen}");
}

#[test]
fn why_says_how_to_turn_the_black_box_on_and_one_setting_does() {
    let namespace = Namespace::new("standing");
    let why = |pod: &str| try_plugin(&format!("why {pod} -n {}", namespace.name));
    namespace.pod("early").crun().script(FAILING).create().wait_ended();
    for pod in ["early", "gone"] {
        assert!(why(pod).code == Some(1) && why(pod).stderr.contains("blackbox=true"), "{:?}", why(pod));
    }

    roll_out(&["TRACELET_BLACKBOX=true"]);
    let path = format!("{}/blackbox", api::traces(ADMIN_NAMESPACE));
    api::wait_for(&path, "all nodes to record", |trace| trace["status"]["nodes"]["started"] == nodes().len());
    for node in nodes() {
        let pod = namespace.pod(&format!("on-{}", node.name)).on(node).crun().script(FAILING).create();
        assert!(note_on(&pod).ends_with(&format!(
            "Trace gadget/blackbox has more: kubectl tracelet why {} -n {}",
            pod.name, pod.namespace
        )));
        pod.delete();
        let Outcome { stdout: screen, stderr: hints, .. } =
            eventually("the incident", || Some(why(&pod.name)).filter(Outcome::succeeded).ok_or(String::new()));
        assert!(!hints.contains("-d 10s"), "a pod that is gone cannot be watched");
        assert!(
            screen.contains("could not open /etc/shop/config") && screen.contains("Trace gadget/blackbox."),
            "{screen}"
        );
    }
    roll_out(&["TRACELET_BLACKBOX-"]);
    api::wait_until_gone(&path);
}
