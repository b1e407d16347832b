//! Connections as a Graphviz graph: one arrow from each client to each server, labelled with its ports.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use serde_json::Value;
use tracelet_core::gadgets::Gadget;

use super::columns::peer_name;
use super::harmless;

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
        let has = |key: &str| gadget.fields.iter().any(|field| field.key.split('.').next() == Some(key));
        has("dst") && has("port") && has("pktType")
    }

    pub fn add(&mut self, event: &Value) {
        let Some(peer) = peer_name(&event["dst"]).or_else(|| event["dst"]["addr"].as_str().map(String::from)) else {
            return;
        };
        let pod = event["k8s"]["namespace"].as_str().zip(event["k8s"]["podName"].as_str());
        let local = pod.map_or("this host".into(), |(namespace, name)| format!("pod/{namespace}/{name}"));
        let edge = if event["pktType"] == "OUTGOING" { (local, peer) } else { (peer, local) };
        if self.edges.len() >= MOST_EDGES && !self.edges.contains_key(&edge) {
            self.left_out += 1;
            return;
        }
        let ports = self.edges.entry(edge).or_default();
        let port = format!("{}/{}", event["port"], event["proto"].as_str().unwrap_or_default());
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
    format!("\"{}\"", harmless(text).replace('\\', "\\\\").replace('"', "\\\""))
}
