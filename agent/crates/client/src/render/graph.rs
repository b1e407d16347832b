//! Connections as a Graphviz graph: one arrow from each client to each server, labelled with its ports.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use tracelet_core::event::identity::{NAMESPACE, POD_NAME};
use tracelet_core::event::network::{DST_ADDR, PACKET_TYPE};
use tracelet_core::event::{Field, Value};
use tracelet_core::gadgets::Gadget;
use tracelet_core::gadgets::network_graph::{DST_KIND, DST_NAMESPACE, DST_PODNAME, PORT, PROTO};
use tracelet_core::output::network_policy::{Party, Pods, Policies};

use super::cell::plain;
use super::escape_controls;

/// Graphviz cannot lay out more in useful time.
const MOST_EDGES: usize = 10_000;
const PORTS_ON_AN_EDGE: usize = 8;

#[derive(Default)]
pub struct Graph {
    edges: BTreeMap<(String, String), BTreeSet<String>>,
    /// Connections that came after the graph was full.
    pub left_out: u64,
}

impl Graph {
    /// Whether its events name a peer, a port and a direction.
    pub fn suits(gadget: &Gadget) -> bool {
        let has = |needed: &Field| gadget.fields.iter().any(|field| field.key == needed.key);
        [DST_ADDR.field(), PORT.field(), PACKET_TYPE.field()].iter().all(has)
    }

    pub fn add(&mut self, event: &Value) {
        // A pod or Service goes by its name, and anything else by its address.
        let name =
            || Some(format!("{}/{}/{}", event.text(DST_KIND)?, event.text(DST_NAMESPACE)?, event.text(DST_PODNAME)?));
        let Some(peer) = name().or_else(|| event.get(DST_ADDR).map(plain)) else { return };
        let pod = event.text(NAMESPACE).zip(event.text(POD_NAME));
        let local = pod.map_or("this host".into(), |(namespace, name)| format!("pod/{namespace}/{name}"));
        let edge = if event.text(PACKET_TYPE) == Some("OUTGOING") { (local, peer) } else { (peer, local) };
        let port =
            format!("{}/{}", event.get(PORT).map(plain).unwrap_or_default(), event.text(PROTO).unwrap_or_default());
        self.add_edge(edge, port);
    }

    /// Once a policy has taken the place of the events. It knows pods by their labels.
    pub fn add_policies(&mut self, policies: &Policies) {
        let of_pods = |pods: &Pods| {
            let labels = || Vec::from_iter(pods.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
            format!(
                "pod/{}/{}",
                pods.namespace,
                policies.subjects.get(pods).map_or_else(labels, |it| it.workload.clone())
            )
        };
        for (subject, policy) in &policies.subjects {
            for (rules, is_outgoing) in [(&policy.egress, true), (&policy.ingress, false)] {
                for (party, (protocol, port)) in
                    rules.iter().flat_map(|(party, ports)| ports.iter().map(move |it| (party, it)))
                {
                    let peer: String = match party {
                        Party::Pods(pods) => of_pods(pods),
                        Party::Block(block) => block.trim_end_matches("/32").trim_end_matches("/128").into(),
                    };
                    let edge = if is_outgoing { (of_pods(subject), peer) } else { (peer, of_pods(subject)) };
                    self.add_edge(edge, format!("{port}/{protocol}"));
                }
            }
        }
    }

    fn add_edge(&mut self, edge: (String, String), port: String) {
        if self.edges.len() >= MOST_EDGES && !self.edges.contains_key(&edge) {
            self.left_out += 1;
            return;
        }
        let ports = self.edges.entry(edge).or_default();
        if !ports.contains(&port) {
            ports.insert(if ports.len() < PORTS_ON_AN_EDGE { port } else { "and more".into() });
        }
    }

    pub fn dot(&self) -> String {
        let mut text = String::from("digraph connections {\n  rankdir=LR;\n  node [fontname=sans];\n");
        text += "  edge [fontname=sans, fontsize=10];\n";
        let names: BTreeSet<&String> = self.edges.keys().flat_map(|(client, server)| [client, server]).collect();
        for name in names {
            let shape = match name.split_once('/') {
                Some(("pod", _)) => "box",
                Some(_) => "ellipse",
                None => "plaintext",
            };
            let _ = writeln!(text, "  {} [shape={shape}];", quoted(name));
        }
        for ((client, server), ports) in &self.edges {
            let ports = ports.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            let _ = writeln!(text, "  {} -> {} [label={}];", quoted(client), quoted(server), quoted(&ports));
        }
        text + "}\n"
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", escape_controls(text).replace('\\', "\\\\").replace('"', "\\\""))
}
