use std::process::Command;

use tracelet_e2e::plugin::*;
use tracelet_e2e::*;

/// Runs `tcpdump -o pcap` during `action`, and gives what `tshark` then prints for some words, in which `~` is a space.
fn capture(words: String, action: impl FnOnce()) -> impl Fn(&str) -> Vec<String> {
    let (file, mark) = (tempfile::NamedTempFile::new().unwrap(), words.split(' ').nth(1).unwrap());
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("exec kubectl tracelet run tcpdump {words} -o pcap >{}", file.path().display()));
    let mut session = Session::start(command);
    session.wait_for("Ctrl-C");
    wait_until_all_nodes_record(mark);
    action();
    session.interrupt().expect_success("the capture");
    move |arguments| {
        let output = try_run(
            Command::new("tshark")
                .arg("-r")
                .arg(file.path())
                .args(arguments.split(' ').map(|word| word.replace('~', " "))),
            "",
        );
        output.expect_success("tshark").lines().map(String::from).collect()
    }
}

#[test]
fn tshark_reads_the_packets_of_all_nodes_each_with_its_pod() {
    let namespace = Namespace::new("packets");
    // Longer than one packet.
    let script = "seq 50000 >/tmp/file; httpd -p 8080 -h /tmp; md5sum </tmp/file; exec sleep 100000";
    // Pods reach only those of their own node.
    let pairs = Vec::from_iter(nodes().iter().map(|node| {
        let pod = |role: &str| namespace.pod(&format!("{role}-{}", node.name)).on(node).crun();
        (pod("server").script(script).start(), pod("client").start())
    }));
    let (addresses, sum) =
        (Vec::from_iter(pairs.iter().map(|(server, _)| server.ipv4())), pairs[0].0.wait_for_log("-"));
    let tshark = capture(format!("-n {} -p protocol=tcp,icmp -p host={}", namespace.name, addresses.join(",")), || {
        for ((_, client), to) in pairs.iter().zip(&addresses) {
            client.sh(&format!(
                "wget -qO /dev/null http://{to}:8080/file; ! nc {to} 9; ping -c 1 {to}; ping -c 1 127.0.0.1"
            ));
        }
    });
    let name = |role: &str, node: &Node| format!("{}/{role}-{1} on {1}", namespace.name, node.name);
    let names = ["client", "server"].map(|role| Vec::from_iter(nodes().iter().map(|node| name(role, node)))).concat();
    for filter in ["tcp.srcport==9&&tcp.flags.reset==1", "icmp.type==0", "tcp.dstport==8080&&tcp.flags==2"] {
        let mut comments = tshark(&format!("-Y {filter} -T fields -e frame.comment"));
        comments.sort();
        assert_eq!(comments, names, "{filter}");
    }
    assert_eq!(tshark("-Y _ws.malformed||ip.addr==127.0.0.1||frame.len!=frame.cap_len"), [""; 0]);
    let folder = tempfile::tempdir().unwrap();
    tshark(&format!("-q --export-objects http,{}", folder.path().display()));
    let exported = try_run(Command::new("md5sum").arg(folder.path().join("file")), "").expect_success("md5sum");
    assert_eq!(exported[..32], sum[..32]);
    let blocks = tshark("-X read_format:MIME~Files~Format -V");
    assert!(blocks.iter().any(|line| line.contains("Number of Dropped Packets: 0")), "{blocks:?}");
}

#[test]
fn a_pod_on_the_nodes_network_shows_only_its_own_sockets_packets() {
    on_each_node(|node| {
        let namespace = Namespace::new("shared");
        let on_host = |name: &str| namespace.pod(name).on(node).spec(json!({"hostNetwork": true})).start();
        let (own, other) = (on_host("own"), on_host("other"));
        let trace = Trace::of("tcpdump").on(node).pod(&own).param("snaplen", "128").start();
        let send = |pod: &Pod, size: u32| pod.sh(&format!("ping -c 1 -s {size} 127.0.0.1"));
        send(&other, 500);
        send(&own, 1000);
        trace.stop();
        let events = trace.events();
        assert!(!events.is_empty());
        for event in events {
            assert_includes(&event, json!({"proto": "ICMP", "bytes": 1028, "k8s": {"containerName": "main"}}));
            assert_eq!(event["data"].as_str().unwrap().len(), 128_usize.div_ceil(3) * 4);
        }
    });
}
