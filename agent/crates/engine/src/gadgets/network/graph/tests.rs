use std::collections::BTreeMap;

use serde_json::{Value, json};
use tracelet_core::containers::{Container, Owner};
use tracelet_core::output::Merged;
use tracelet_core::parameters::Params;
use tracelet_records::network::{Ends, TCP};
use zerocopy::FromZeros as _;

use super::*;
use crate::gadgets::network::endpoint::words;
use crate::output::{Destination, Report};

const OWN_POD: &str = "10.0.0.2";
const OTHER_POD: &str = "10.0.0.3";
const SERVICE: &str = "10.96.0.1";

fn labels(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

struct Directory;

impl crate::tracer::PeerLookup for Directory {
    fn peer(&self, address: IpAddr) -> Poll<Option<Arc<Peer>>> {
        let (kind, namespace) = match address.to_string().as_str() {
            OWN_POD => (PeerKind::Pod, "shop"),
            OTHER_POD => (PeerKind::Pod, "bank"),
            SERVICE => (PeerKind::Service, "shop"),
            _ => return Poll::Ready(None),
        };
        Poll::Ready(Some(Arc::new(Peer {
            kind,
            namespace: namespace.into(),
            name: "peer".into(),
            labels: labels(&[("app", "db"), ("pod-template-hash", "1")]),
            selector: labels(&[("app", "cache")]),
            target_ports: [(("TCP".into(), 80), "http".into())].into(),
        })))
    }
}

struct Recording(Edges, Output);

impl Recording {
    fn new(tenant: Option<&str>) -> Self {
        let edges = Edges {
            peers: Peers { lookup: Some(Arc::new(Directory)), tenant: tenant.map(String::from) },
            ..Edges::default()
        };
        Self(edges, Output::open(Destination::Status, 1 << 16).unwrap())
    }

    /// The pod is a revision of the workload `app`.
    fn connect(mut self, app: &str, revision: &str, peer: &str, port: u16) -> Self {
        let pod = Pod {
            uid: format!("{app}{revision}"),
            namespace: "shop".into(),
            labels: labels(&[("app", app), ("pod-template-hash", revision)]),
            owners: vec![Owner { name: app.into(), ..Owner::default() }],
            ..Pod::default()
        };
        let ends = Ends { remote: words(peer.parse().unwrap()), remote_port: port, ..Ends::default() };
        let packet = Packet { protocol: TCP, packet_type: PACKET_OUTGOING, ends, ..Packet::new_zeroed() };
        self.0.add(&Source::new(Arc::new(Container { pod: pod.into(), ..Container::default() })), packet, &mut self.1);
        self
    }

    fn events(mut self) -> String {
        self.0.report_all(&mut self.1);
        self.1.report().output.unwrap()
    }

    fn generate(mut self) -> Report {
        self.0.generate(&mut self.1).unwrap();
        self.1.report()
    }

    fn policy(self) -> String {
        self.generate().output.unwrap()
    }
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn merged(outputs: &[&str]) -> Merged {
    GADGET.merged(outputs, &Params::default(), 4096)
}

#[test]
fn an_edge_is_reported_once_and_a_tenant_learns_no_foreign_name() {
    let twice = Recording::new(Some("shop")).connect("web", "1", OTHER_POD, 80).connect("web", "1", OTHER_POD, 80);
    assert_eq!(parsed(&twice.events())["dst"], json!({"addr": OTHER_POD, "version": 4, "kind": "raw"}));
}

#[test]
fn rules_outlast_a_rollout_and_use_a_services_target_port() {
    let mut recording = Recording::new(None);
    for (revision, peer) in [("1", OWN_POD), ("2", OTHER_POD), ("2", SERVICE), ("2", "fd00::1"), ("2", "127.0.0.1")] {
        recording = recording.connect("web", revision, peer, 80);
    }
    let report = recording.generate();
    let (policy, port) = (parsed(&report.output.unwrap()), json!([{"protocol": "TCP", "port": 80}]));
    let (db, bank) = (json!({"matchLabels": {"app": "db"}}), json!({"kubernetes.io/metadata.name": "bank"}));
    assert_eq!((&policy["metadata"]["name"], report.warnings.len()), (&json!("web-network"), 0));
    assert_eq!(policy["spec"]["podSelector"], json!({"matchLabels": {"app": "web"}}));
    let egress = json!([
        {"to": [{"namespaceSelector": {"matchLabels": bank}, "podSelector": db}], "ports": port},
        {"to": [{"podSelector": {"matchLabels": {"app": "cache"}}}], "ports": [{"protocol": "TCP", "port": "http"}]},
        {"to": [{"podSelector": db}], "ports": port},
        {"to": [{"ipBlock": {"cidr": "fd00::1/128"}}], "ports": port},
    ]);
    assert_eq!(policy["spec"]["egress"], egress);
}

#[test]
fn loss_and_gaps_are_written_on_the_policy_and_survive_a_merge() {
    let mut recording = Recording::new(None).connect("web", "1", OWN_POD, 80);
    recording.0.has_gap = true;
    recording.1.lose(1);
    let report = recording.generate();
    assert_eq!(report.warnings, [format!("{LOSS}; {GAP}")]);
    let whole = Recording::new(None).connect("web", "1", OWN_POD, 81).policy();
    let united = parsed(&merged(&[&whole, &report.output.unwrap()]).output);
    assert_eq!(united["metadata"]["annotations"]["gadget.kinvolk.io/warning"], format!("{LOSS}\n{GAP}"));
}

#[test]
fn united_policies_equal_one_recording_of_everything() {
    let traffic = [("web", OWN_POD, 80), ("web", OWN_POD, 81), ("api", OTHER_POD, 80), ("web", SERVICE, 80)];
    let record = |traffic: &[(&str, &str, u16)]| {
        let connect = |so_far: Recording, &(app, peer, port)| so_far.connect(app, "1", peer, port);
        traffic.iter().fold(Recording::new(None), connect).policy()
    };
    let first = merged(&[&record(&traffic[..1]), &record(&[])]).output;
    let all = merged(&[&record(&traffic[1..]), "", &first]);
    assert_eq!((&all.output, all.warnings.len()), (&record(&traffic), 0));
    assert_eq!(parsed(&all.output)["items"].as_array().unwrap().len(), 2);
}

#[test]
fn events_merge_by_time_and_a_node_without_a_policy_is_warned_of() {
    let recording = || Recording::new(None).connect("web", "1", OWN_POD, 80);
    let events = recording().events();
    assert_eq!(merged(&[&events, &events]).output.lines().count(), 2);
    let partial = merged(&[&events, &recording().policy()]);
    assert!(partial.warnings.len() == 1 && partial.output.contains("may lack rules"));
}
