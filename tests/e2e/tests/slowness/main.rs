//! Stacks of real programs, and where their time goes. The tests measure shares of time, so they run one at a time.

mod explaining;
mod leaks;
mod stacks;
mod waits;

use tracelet_e2e::*;

fn pod_of_programs(namespace: &Namespace, name: &str, node: &Node, script: &str) -> Pod {
    namespace.pod(name).on(node).crun().with_programs().script(script).start()
}

fn frames<'a>(item: &'a Value, key: &str) -> Vec<&'a str> {
    item[key].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

/// The sum of the counts of the items that are `wanted`.
fn count(document: &Value, wanted: impl Fn(&Value) -> bool) -> u64 {
    document.as_array().unwrap().iter().filter(|item| wanted(item)).map(|item| item["count"].as_u64().unwrap()).sum()
}

/// Whether the user stack has frames with these in their names, in this order.
fn calls(item: &Value, innermost_first: &[&str]) -> bool {
    let mut stack = frames(item, "userStack").into_iter();
    innermost_first.iter().all(|wanted| stack.any(|name| name.contains(wanted)))
}

/// A disk that takes 20 ms for each request, as the arguments of `mknod`.
fn slow_disk(node: &Node) -> String {
    let device =
        node.sh("modprobe null_blk nr_devices=3 irqmode=2 completion_nsec=20000000; cat /sys/block/nullb0/dev");
    format!("/dev/slow b {}", device.trim().replace(':', " "))
}

/// The folder of the cgroup of the pod's first container.
fn cgroup_of(node: &Node, pod: &Pod) -> String {
    node.sh(&format!("find /sys/fs/cgroup -type d -name '*{}*' -prune", pod.container_id())).trim().into()
}

/// Gives the pod's cgroup, and those above it, the highest weight meanwhile.
fn with_first_call_on_cpus<T>(node: &Node, pod: &Pod, work: impl FnOnce() -> T) -> T {
    let undo = node.sh(&format!(
        r#"cd '{}'
        while [ $PWD != /sys/fs/cgroup ]; do
          echo "echo $(cat cpu.weight) >$PWD/cpu.weight"; echo 10000 >cpu.weight; cd ..
        done"#,
        cgroup_of(node, pod)
    ));
    let result = work();
    node.sh(&undo);
    result
}
