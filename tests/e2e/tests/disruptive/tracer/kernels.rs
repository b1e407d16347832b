use tracelet_e2e::{Node, Trace, any_node, json, unique};

const BTF: &str = "/sys/kernel/btf/vmlinux";

/// Shows the agent a kernel in which some names are spelled backwards, until it is dropped.
/// An agent remembers what it has read of the kernel, so it is restarted before and after.
struct Renamed(&'static Node);

impl Renamed {
    fn new(node: &'static Node, names: &[&str]) -> Self {
        node.agent().restart_with("TERM");
        let edit = |name: &&str| format!("s/\\x00{name}\\x00/\\x00{}\\x00/;", name.chars().rev().collect::<String>());
        let edits: String = names.iter().map(edit).collect();
        let renamed = Self(node);
        node.sh(&format!(
            "LC_ALL=C sed '{edits}' {BTF} >/var/lib/tracelet/renamed.btf
             mount -N {} -n -c --bind /var/lib/tracelet/renamed.btf {BTF}",
            node.agent().pid()
        ));
        renamed
    }
}

impl Drop for Renamed {
    fn drop(&mut self) {
        self.0.agent().restart_with("TERM");
        self.0.sh("rm -f /var/lib/tracelet/renamed.btf");
    }
}

#[test]
fn a_missing_function_or_field_gives_a_fallback_or_an_error_that_names_it() {
    let node = any_node();
    let (pod, tag) = (node.neighbour(), unique("fallback"));
    let _kernel = Renamed::new(node, &["do_sys_openat2", "security_bprm_creds_for_exec", "totalpages"]);
    let error_of =
        |gadget: &str| Trace::of(gadget).on(node).pod(pod).create().try_operate("start", &[])["operationError"].clone();
    let expected = "failed to create tracer: this kernel has no do_sys_openat2 to hook; it may be inlined or renamed";
    assert_eq!(error_of("opensnoop"), expected);
    assert_eq!(error_of("oomkill"), "failed to create tracer: this kernel has no oom_control.totalpages");

    let trace = Trace::of("execsnoop").on(node).pod(pod).start();
    pod.exec(&["/bin/true", &tag]);
    trace.wait_for_event(json!({"args": ["/bin/true", tag]}));
}

#[test]
fn an_unfit_node_gets_one_line_that_says_what_to_do() {
    let node = any_node();
    let tracelet = format!("/tmp/{}", unique("tracelet"));
    node.sh(&format!("cp /proc/{}/root/bin/tracelet {tracelet}", node.agent().pid()));
    let agent = format!("{tracelet} agent --node-name {} --listen 127.0.0.1:0", node.name);
    for (setup, advice) in [
        ("mount -t tmpfs none /sys/kernel/btf;", "CONFIG_DEBUG_INFO_BTF=y"),
        ("mount -t tmpfs none /sys/fs/cgroup;", "systemd.unified_cgroup_hierarchy=1"),
        ("setpriv --reuid 1234", "securityContext.privileged: true"),
    ] {
        let outcome = node.try_sh(&format!("unshare -m sh -c '{setup} {agent}'"));
        let complaints: Vec<&str> = outcome.stderr.lines().filter(|line| !line.contains("INFO starting")).collect();
        assert!(!outcome.succeeded() && matches!(complaints[..], [line] if line.contains(advice)), "{outcome:?}");
    }
    node.sh(&format!("rm {tracelet}"));
}
