use tracelet_e2e::*;

use super::{Action, assert_sequence, finish, set_parameters, tenant_pod, tenant_trace};

/// The kernel's fixed inode number for the first user namespace.
const FIRST_USER_NAMESPACE: u64 = 0xEFFF_FFFD;

#[test]
fn capabilities_reports_verdicts_under_each_parameter() {
    on_each_node(|node| {
        let trace = tenant_trace("capabilities", node).start();
        let audited = Action::run_with_neighbour(node, "capabilities", &[]);
        set_parameters(&trace, json!({"unique": "true"}));
        let unique = Action::run(node, "capabilities", &[]);
        let events = finish(&trace, tenant_pod(node));

        let allowed = json!({
            "cap": 20, "capName": "SYS_PACCT", "syscall": "acct", "verdict": "Allow", "audit": 1, "insetid": false,
            "uid": 0, "currentuserns": FIRST_USER_NAMESPACE, "targetuserns": FIRST_USER_NAMESPACE,
        });
        let denied = json!({"capName": "SYS_PACCT", "verdict": "Deny", "caps": 32, "capsNames": ["kill"]});
        let of_acct = |action: &Action| {
            let checks = action.among(&events);
            assert!(checks.iter().all(|check| check["audit"] == 1), "{checks:?}");
            checks.into_iter().filter(|check| check["syscall"] == "acct").collect::<Vec<_>>()
        };
        assert_sequence(&of_acct(&audited), &[allowed.clone(), denied]);
        assert_sequence(&of_acct(&unique), &[allowed]);

        // A run of its own: on some kernels every mapping is an event now, and could crowd out those above.
        trace.patch(json!({"spec": {"parameters": {"unique": null, "audit-only": "false"}}}));
        trace.start();
        let mark = Action::run(node, "capabilities", &[]).mark;
        let asked = json!({"comm": mark, "capName": "SYS_ADMIN", "syscall": "seccomp", "audit": 0, "verdict": "Deny"});
        trace.wait_for_event(asked);
    });
}

#[test]
fn audit_seccomp_reports_each_logged_verdict() {
    on_each_node(|node| {
        let trace = tenant_trace("audit-seccomp", node).start();
        let action = Action::run_with_neighbour(node, "filtered", &[]);
        let events = action.among(&finish(&trace, tenant_pod(node)));
        let expected = [("getppid", "log"), ("getpgid", "errno"), ("getsid", "kill_process")];
        assert_sequence(&events, &expected.map(|(syscall, code)| json!({"syscall": syscall, "code": code})));
        assert!(events.iter().all(|event| event["pid"].is_u64() && event["mountnsid"].is_u64()), "{events:?}");
    });
}

#[test]
fn a_generated_security_context_is_enough_for_what_was_recorded() {
    let (node, tenant) = (any_node(), Namespace::new("needs"));
    let trace = Trace::of("capabilities").in_namespace(&tenant.name).start();
    let job =
        |name: &str| tenant.pod(name).on(node).crun().script(": >/tmp/a; ! /bin/hostname other && /bin/chown 5 /tmp/a");
    assert_eq!(job("first").create().wait_ended()["status"]["phase"], "Succeeded");
    trace.wait_for_event(json!({"capName": "CHOWN"}));
    trace.operate("generate");
    let needs = trace.document()["containers"][0].take();
    let context = json!({"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}});
    assert_includes(
        &needs,
        json!({"workload": "first", "name": "main", "securityContext": context, "denied": ["SYS_ADMIN"]}),
    );
    let confined = job("second").container(json!({"securityContext": needs["securityContext"]})).create();
    assert_eq!(confined.wait_ended()["status"]["phase"], "Succeeded");
}
