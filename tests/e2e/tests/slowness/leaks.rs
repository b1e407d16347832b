use tracelet_e2e::*;

use super::{calls, count, pod_of_programs};

#[test]
fn memleak_counts_what_each_allocator_has_not_got_back() {
    on_each_node(|node| {
        let namespace = Namespace::new("leaks");
        let script = "cd /tmp; cp /opt/leak-glibc leak-jemalloc; mkfifo glibc musl jemalloc
            /opt/leak-glibc <>glibc & /opt/leak-musl <>musl & LD_PRELOAD=libjemalloc.so.2 ./leak-jemalloc <>jemalloc & wait";
        let [pod, neighbour] = ["leaky", "neighbour"].map(|name| pod_of_programs(&namespace, name, node, script));
        [&pod, &neighbour].iter().for_each(|pod| drop(pod.wait_for_log(&"ready\n".repeat(3))));
        let trace =
            Trace::of("memleak").on(node).in_namespace(&namespace.name).pod(&pod).param("sample", "4Ki").start();
        for pod in [&neighbour, &pod] {
            pod.sh("cd /tmp; for allocator in glibc musl jemalloc; do printf x >$allocator; done");
            pod.wait_for_log(&"leaked\n".repeat(3));
        }
        assert_includes(&trace.stop(), json!({"events": {"lost": 0}}));

        let document = trace.document();
        assert_eq!(count(&document, |item| item["k8s"]["podName"] != "leaky"), 0);
        for comm in ["leak-glibc", "leak-musl", "leak-jemalloc"] {
            let of = |function: &str| count(&document, |item| item["comm"] == comm && calls(item, &[function]));
            assert_eq!([of("leak_large"), of("tidy")], [1_000_000, 0], "{comm}: {document}");
            // Six standard deviations of the sampling.
            assert!(of("leak_small").abs_diff(2_000_000) < 480_000, "{comm}: {document}");
        }
    });
}
