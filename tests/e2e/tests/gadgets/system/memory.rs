use tracelet_e2e::*;

use super::{assert_sequence, finish};

#[test]
fn oomkill_names_the_victim_and_its_limit() {
    on_each_node(|node| {
        let (tenant, stranger) = (Namespace::new("oom"), Namespace::new("oom"));
        let trace = Trace::of("oomkill").on(node).in_namespace(&tenant.name).start();
        let limited = json!({
            "resources": {"limits": {"memory": "24Mi"}},
            "securityContext": {"runAsUser": 1000, "runAsGroup": 2000},
        });
        let pods = [&tenant, &stranger].map(|namespace| {
            let pod = namespace.pod("greedy").on(node).crun().container(limited.clone());
            pod.command(&["/bin/workload", "system", "exhaust", "glutton"]).create()
        });
        for pod in &pods {
            assert_eq!(pod.wait_ended()["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 137);
        }
        let events = finish(&trace, &pods[0]);
        let kill = json!({"kcomm": "glutton", "tcomm": "glutton", "tuid": 1000, "tgid": 2000, "pages": 24 * 256});
        assert_sequence(&events, &[kill]);
        assert!(events[0]["kpid"].is_u64() && events[0]["kpid"] == events[0]["tpid"], "{events:?}");
    });
}
