use tracelet_e2e::*;

use super::{assert_saw_nothing, rows, stranger, sums};

/// How long the test disks take for each request, in microseconds. It lies in the bucket that begins at 16,384.
const DELAY: u64 = 20_000;

/// One of three disks that store nothing, each for one test. Gives its major and minor number.
fn slow_disk(node: &Node, index: u8) -> (u32, u32) {
    let load = format!("modprobe null_blk nr_devices=3 irqmode=2 completion_nsec={DELAY}000");
    let numbers = node.sh(&format!("flock /run/null_blk {load}; cat /sys/block/nullb{index}/dev"));
    let (major, minor) = numbers.trim().split_once(':').unwrap();
    (major.parse().unwrap(), minor.parse().unwrap())
}

fn use_disk(pod: &Pod, (major, minor): (u32, u32), name: &str, writes: u32, reads: u32) {
    let device = format!("/dev/{name}");
    pod.sh(&format!("mknod {device} b {major} {minor} && workload summary disk {name} {device} {writes} {reads}"));
}

#[test]
fn biotop_counts_a_pods_requests_and_bytes() {
    on_each_node(|node| {
        let (disk, pod, name) = (slow_disk(node, 0), node.privileged_target(), unique("disk"));
        let elsewhere = Namespace::new("biotop");
        let trace =
            Trace::of("biotop").on(node).in_namespace(SHARED_NAMESPACE).pod(pod).param("max_rows", "999").start();
        let stranger = stranger("biotop", node, &elsewhere);
        use_disk(node.privileged_neighbour(), disk, &name, 3, 3);
        use_disk(pod, disk, &name, 60, 7);
        trace.stop();

        let rows = rows(&trace, &name);
        for (write, requests) in [(true, 60), (false, 7)] {
            let row = json!({"write": write, "major": disk.0, "minor": disk.1, "disk": "nullb0"});
            let [ops, bytes, time] = sums(&rows, row, ["ops", "bytes", "us"]);
            assert_eq!((ops, bytes), (requests, requests * 4096));
            assert!(time >= requests * DELAY, "{time}");
        }
        assert!(rows.iter().all(|row| row["k8s"]["podName"] == pod.name && row["pid"].as_u64() > Some(0)), "{rows:?}");
        assert_saw_nothing(&stranger, "{}");
    });
}

#[test]
fn biotop_charges_the_pod_for_requests_that_a_kernel_worker_sends() {
    on_each_node(|node| {
        let (pod, name) = (node.privileged_target(), unique("delayed"));
        slow_disk(node, 1);
        let trace = Trace::of("biotop").on(node).pod(pod).param("max_rows", "999").start();
        let volume = node.sh(&format!(
            "modprobe dm-delay; dmsetup create {name} --noudevsync --table '0 2048 delay /dev/nullb1 0 5'
            dmsetup info -c --noheadings -o major,minor {name}"
        ));
        let (major, minor) = volume.trim().split_once(':').unwrap();
        use_disk(pod, (major.parse().unwrap(), minor.parse().unwrap()), &name, 9, 0);
        node.sh(&format!("dmsetup remove --deferred --noudevsync {name}"));
        trace.stop();

        let lines = trace.events();
        let rows: Vec<Value> = lines.iter().filter_map(|line| line["stats"].as_array()).flatten().cloned().collect();
        let row = json!({"disk": "nullb1", "write": true, "k8s": {"podName": pod.name}});
        assert_eq!(sums(&rows, row, ["ops", "bytes"]), [9, 9 * 4096]);
    });
}

#[test]
fn biolatency_puts_a_known_delay_in_its_bucket_for_a_pod_or_the_node() {
    on_each_node(|node| {
        let (disk, pod, name) = (slow_disk(node, 2), node.privileged_target(), unique("slow"));
        let elsewhere = Namespace::new("biolatency");
        let on_disk = || Trace::of("biolatency").on(node).param("disk", "nullb2");
        let (of_pod, of_node) = (on_disk().pod(pod).start(), on_disk().start());
        let stranger = stranger("biolatency", node, &elsewhere);
        use_disk(node.privileged_neighbour(), disk, &name, 4, 0);
        use_disk(pod, disk, &name, 30, 10);
        node.sh("dd if=/dev/nullb2 of=/dev/null iflag=direct bs=4096 count=2 status=none");

        for (trace, requests) in [(of_pod, 40), (of_node, 46)] {
            assert_includes(
                &trace.stop(),
                json!({"state": "Completed", "events": {"seen": requests, "kept": requests}}),
            );
            let histogram = trace.document();
            let buckets = histogram["intervals"].as_array().unwrap();
            assert_eq!(histogram["unit"], "µs");
            assert_includes(&buckets[14], json!({"start": 16_384, "end": 32_767}));
            // A busy machine can make requests later, but never earlier.
            assert_eq!(
                [&buckets[..14], &buckets[14..]].map(|part| sums(part, json!({}), ["count"])),
                [[0], [requests]]
            );
        }
        assert_saw_nothing(&stranger, r#"{"unit":"µs","intervals":[]}"#);
    });
}
