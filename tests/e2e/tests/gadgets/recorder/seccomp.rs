use tracelet_e2e::*;

use super::streamed;

const SERVE: [&str; 3] = ["/bin/workload", "recorder", "serve"];

fn allowed(policy: &Value) -> Vec<&str> {
    policy["syscalls"][0]["names"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

#[track_caller]
fn first_line(pod: &Pod) -> String {
    eventually("a line in the log", || pod.logs().strip_suffix('\n').map(String::from).ok_or_else(String::new))
}

/// Records a pod from its start, and runs it again under the profile.
fn profile_holds(node: &Node, runtime: fn(PodBuilder) -> PodBuilder) {
    let tenant = Namespace::new("seccomp");
    let pod = |name: &str| runtime(tenant.pod(name).on(node));
    let trace = Trace::of("seccomp").on(node).in_namespace(&tenant.name).filter(json!({"podname": "app"})).start();
    let warning = trace.operate("generate")["operationWarning"].to_string();
    assert!(warning.contains(&format!("Pod {}/app not found", tenant.name)), "{warning}");

    assert_eq!(first_line(&pod("app").command(&SERVE).start()), "true None");
    node.neighbour().workload(&["recorder", "curious"]);
    trace.wait_for_status(json!({"containers": 1}));
    let status = trace.operate("generate");
    assert_includes(&status, json!({"state": "Started", "events": {"lost": 0}}));
    assert_eq!(status["operationWarning"].as_str().unwrap_or_default(), "");
    trace.stop();

    let policy = trace.document();
    assert!(trace.output().starts_with("{\n  \"defaultAction\": \"SCMP_ACT_ERRNO\",\n  \"architectures\": [\n"));
    let names = allowed(&policy);
    assert!(names.is_sorted() && ["capset", "execve", "getpgid"].iter().all(|name| names.contains(name)), "{names:?}");
    for name in ["getsid", "mount", "pivot_root", "mknodat", "setns", "unshare", "seccomp"] {
        assert!(!names.contains(&name), "{name} in {names:?}");
    }

    let file = format!("/var/lib/kubelet/seccomp/{}", tenant.name);
    node.sh(&format!("mkdir -p /var/lib/kubelet/seccomp; echo '{policy}' > {file}"));
    let profile =
        json!({"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": tenant.name}}});
    let confined = pod("confined").command(&[&SERVE[..], &["curious"]].concat()).container(profile).start();
    assert_eq!(first_line(&confined), "true Some(Err(PermissionDenied))");
    node.sh(&format!("rm {file}"));
}

#[test]
fn a_profile_lets_the_pod_start_under_runc_and_denies_what_it_never_called() {
    on_each_node(|node| profile_holds(node, |pod| pod));
}

#[test]
fn a_profile_lets_the_pod_start_under_crun_and_denies_what_it_never_called() {
    on_each_node(|node| profile_holds(node, PodBuilder::crun));
}

#[test]
fn a_profile_of_a_container_that_ran_already_is_called_partial() {
    let (node, pod) = (any_node(), any_node().neighbour());
    let trace = Trace::of("seccomp").on(node).filter(json!({"namespace": pod.namespace})).create();
    assert_eq!(trace.try_operate("generate", &[])["operationError"], "Not started");
    trace.start();
    assert_eq!(trace.try_operate("generate", &[])["operationError"], "Missing pod");
    let edited = trace.patch(json!({"spec": {"filter": {"podname": pod.name}}}));
    trace.wait_for_status(json!({"observedGeneration": edited["metadata"]["generation"]}));
    pod.workload(&["recorder", "curious"]);
    let warning = trace.operate("generate")["operationWarning"].to_string();
    assert!(warning.contains("is partial: recording began after the container"), "{warning}");
    assert!(allowed(&trace.document()).contains(&"getsid"));
    trace.start();
    assert_eq!(trace.output(), "");
}

#[test]
fn each_of_two_streams_gets_the_profile_of_a_container_that_ends() {
    let (node, tenant) = (any_node(), Namespace::new("seccomp"));
    let spec = json!({"outputMode": "Stream"});
    let traces = [(); 2].map(|()| Trace::of("seccomp").on(node).in_namespace(&tenant.name).spec(spec.clone()).start());
    tenant.pod("job").on(node).crun().command(&["/bin/workload", "recorder", "curious"]).create().wait_ended();
    for trace in traces {
        let yaml = streamed(&trace, node, "\n---");
        assert!(!yaml.contains("Partial"), "{yaml}");
        let profile: Value = serde_saphyr::from_str(yaml.strip_suffix("---\n").unwrap()).unwrap();
        assert_includes(&profile, json!({"kind": "SeccompProfile", "metadata": {"name": "job"}}));
        assert!(allowed(&profile["spec"]).contains(&"getsid"), "{yaml}");
    }
}

#[test]
fn a_profile_covers_a_graceful_stop_and_logs_what_it_denies() {
    let (node, tenant) = (any_node(), Namespace::new("seccomp"));
    let stops_gracefully = |name: &str, at_first: &str| {
        let script = format!("trap '/bin/sync; kill $!; exit 0' TERM; {at_first}; /bin/sleep 1000d & echo ready; wait");
        let pod = tenant.pod(name).on(node).crun().spec(json!({"terminationGracePeriodSeconds": 60}));
        pod.script(&script)
    };
    let recording = Trace::of("seccomp").on(node).in_namespace(&tenant.name).filter(json!({"podname": "app"}));
    let trace = recording.param("log-denials", "true").start();
    let app = stops_gracefully("app", "/bin/workload recorder other 2>/dev/null").start();
    first_line(&app);
    app.delete();
    trace.wait_for("the end", |status| status["containers"].as_u64().unwrap_or(0) == 0);
    assert!(!trace.operate("generate")["operationWarning"].to_string().contains("partial"));
    let policy = trace.document();
    assert!(["kill", "sync"].iter().all(|name| allowed(&policy).contains(name)), "{policy}");

    let file = format!("/var/lib/kubelet/seccomp/{}", tenant.name);
    node.sh(&format!("mkdir -p /var/lib/kubelet/seccomp; echo '{policy}' > {file}"));
    let denials = Trace::of("audit-seccomp").on(node).in_namespace(&tenant.name).start();
    let profile =
        json!({"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": tenant.name}}});
    stops_gracefully("confined", "/bin/workload recorder curious 2>/dev/null").container(profile).start();
    denials.wait_for_event(json!({"syscall": "getsid", "code": "errno"}));
    node.sh(&format!("rm {file}"));
}
