//! Each new edge waits for its peer's name, then becomes an event and a rule of the policy.

mod rules;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tracelet_core::containers::Pod;
use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::event::network::{DST, DST_ADDR, DST_VERSION};
use tracelet_core::gadgets::Operation;
use tracelet_core::gadgets::network_graph::{
    DST_KIND, DST_NAMESPACE, DST_PODLABELS, DST_PODNAME, GADGET, POD_HOST_IP, POD_IP, POD_LABELS, POD_OWNER, PORT,
    PROTO,
};
use tracelet_core::output::network_policy;
use tracelet_core::output::network_policy::Policies;
use tracelet_records::Header;
use tracelet_records::network::{PACKET_OUTGOING, Packet};
use zerocopy::FromBytes as _;

use super::endpoint::{address, version};
use super::packets::{Tap, protocol_name, write_origin};
use super::peers::Peers;
use super::{SECOND, packets};
use crate::containers::host_cgroup;
use crate::kernel::clock;
use crate::output::{Output, Raw, Restorer, Saver, Source};
use crate::probe_object;
use crate::tracer::{Context, Departure, Handler, Implementation, Peer, PeerKind};

const MAX_EDGES: usize = 16_384;
const WAITING_EDGES: usize = 2048;
/// How long an edge waits for its peer's name, and how long `generate` and `stop` wait for all.
const NAME_WAIT: u64 = 30 * SECOND;
const LAST_WAIT: u64 = 6 * SECOND;

const GAP: &str = "The recording has a gap, so the policy may lack rules";
const LOSS: &str = "Events were lost, so the policy may lack rules";
const UNNAMED: &str = "Some peers could not be looked up in time, and appear by address";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("network_graph"),
    hooks: packets::HOOKS,
    handler: &|setup| {
        let edges = Edges { peers: Peers::of(setup), has_gap: setup.resumed, ..Edges::default() };
        Ok(Box::new(Graph { tap: Tap::attach(setup)?, edges }))
    },
    // A rule for each edge, and two more copies during `generate`.
    handler_bytes: 32 << 20,
    saved_bytes: 4 << 20,
    ..Implementation::of(&GADGET)
};

struct Graph {
    tap: Tap,
    edges: Edges,
}

impl Handler for Graph {
    fn record(&mut self, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
        match Packet::read_from_bytes(record) {
            Ok(packet) => self.edges.add(source, packet, output),
            Err(_) => output.omit(1),
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.edges.report_named(NAME_WAIT, context.output);
        self.tap.tick(context)
    }

    fn idle_for(&self) -> Duration {
        if self.edges.waiting.is_empty() { self.tap.idle_for() } else { Duration::ZERO }
    }

    fn container_joined(&mut self, _: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.tap.container_joined();
        Ok(())
    }

    fn container_left(&mut self, _: &Source, why: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.edges.has_gap |= why == Departure::Deselected;
        Ok(())
    }

    fn operate(&mut self, _: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.edges.generate(context.output)
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.edges.report_all(context.output);
        Ok(())
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        let Edges { known, waiting, policies, has_gap, has_unnamed, .. } = &self.edges;
        saver.put(&(known, policies, has_gap, has_unnamed))?;
        saver.put_by_source(waiting.iter().map(|(source, packet)| (source, Raw(*packet))))
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        let edges: &mut Edges = &mut self.edges;
        let had_gap: bool;
        (edges.known, edges.policies, had_gap, edges.has_unnamed) = restorer.take()?;
        edges.waiting = restorer.take_by_source()?.into_iter().map(|(source, Raw(packet))| (source, packet)).collect();
        (edges.has_gap, edges.restored_at) = (edges.has_gap || had_gap, clock::since_boot());
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Edge {
    outgoing: bool,
    peer: IpAddr,
    protocol: u8,
    port: u16,
}

impl Edge {
    fn of(packet: &Packet) -> Self {
        let outgoing = packet.packet_type == PACKET_OUTGOING;
        let port = if outgoing { packet.ends.remote_port } else { packet.ends.local_port };
        Self { outgoing, peer: address(packet.ends.remote), protocol: packet.protocol, port }
    }

    fn stays_within(&self, pod: &Pod) -> bool {
        self.peer.is_loopback() || pod.ips.contains(&self.peer)
    }
}

#[derive(Default)]
struct Edges {
    peers: Peers,
    /// With the pod's uid. Without pods, the network namespace tells them apart.
    known: FxHashSet<(String, u32, Edge)>,
    waiting: VecDeque<(Source, Packet)>,
    policies: Policies,
    has_gap: bool,
    has_unnamed: bool,
    /// An edge from the time without an agent waits for its name from then on.
    restored_at: u64,
}

impl Edges {
    fn add(&mut self, source: &Source, packet: Packet, output: &mut Output) {
        let key = (source.container().pod.uid.clone(), packet.ends.namespace, Edge::of(&packet));
        if self.known.contains(&key) {
            return;
        }
        if self.known.len() >= MAX_EDGES {
            output.warn("edges", format!("A run holds {MAX_EDGES} edges; further ones are counted as lost"));
            return output.lose(1);
        }
        self.known.insert(key);
        if self.waiting.len() < WAITING_EDGES {
            self.waiting.push_back((source.clone(), packet));
        } else {
            self.report(source, &packet, self.peer(source, &packet), output);
        }
    }

    fn peer(&self, source: &Source, packet: &Packet) -> Poll<Option<Arc<Peer>>> {
        self.peers.find(source, address(packet.ends.remote))
    }

    fn report_named(&mut self, longest_wait: u64, output: &mut Output) {
        let now = clock::since_boot();
        for (source, packet) in std::mem::take(&mut self.waiting) {
            match self.peer(&source, &packet) {
                Poll::Pending if now.saturating_sub(packet.header.time.max(self.restored_at)) < longest_wait => {
                    self.waiting.push_back((source, packet));
                }
                peer => self.report(&source, &packet, peer, output),
            }
        }
    }

    fn report_all(&mut self, output: &mut Output) {
        let deadline = clock::since_boot() + LAST_WAIT;
        self.report_named(NAME_WAIT, output);
        while !self.waiting.is_empty() && clock::since_boot() < deadline {
            std::thread::sleep(Duration::from_millis(50));
            self.report_named(NAME_WAIT, output);
        }
        self.report_named(0, output);
    }

    fn report(&mut self, source: &Source, packet: &Packet, peer: Poll<Option<Arc<Peer>>>, output: &mut Output) {
        let peer = match peer {
            Poll::Ready(peer) => peer,
            Poll::Pending => {
                self.has_unnamed = true;
                output.warn("unnamed", UNNAMED.into());
                None
            }
        };
        let (edge, pod) = (Edge::of(packet), &source.container().pod);
        let is_kept: bool = output.offer_event(source, &packet.header, |event| {
            write_origin(packet, event);
            write_edge(&edge, pod, peer.as_deref(), event);
        });
        if is_kept && host_cgroup(source.container()).is_none() {
            rules::allow(&mut self.policies, pod, &edge, peer.as_deref());
        }
    }

    fn generate(&mut self, output: &mut Output) -> anyhow::Result<()> {
        self.report_all(output);
        let doubts = [(self.has_gap, GAP), (output.lost() > 0, LOSS), (self.has_unnamed, UNNAMED)];
        let mut policies = self.policies.clone();
        doubts.iter().filter(|(holds, _)| *holds).for_each(|(_, doubt)| policies.warn_all(doubt));
        let text = network_policy::render(&policies).map_err(anyhow::Error::msg)?;
        let mut warnings: Vec<&str> = policies.warnings().filter(|warning| *warning != UNNAMED).collect();
        if policies.subjects.is_empty() {
            warnings.push("No traffic was seen that a policy could describe");
        }
        match warnings.as_slice() {
            [] => output.clear_warning("policy"),
            warnings => output.warn("policy", warnings.join("; ")),
        }
        output.answer(text.into());
        Ok(())
    }
}

fn write_edge(edge: &Edge, pod: &Pod, peer: Option<&Peer>, event: &mut Event<'_>) {
    event.put(PROTO, Word(protocol_name(edge.protocol))).put(PORT, edge.port).group(DST, |end| {
        end.put(DST_ADDR, edge.peer).put(DST_VERSION, version(edge.peer));
        match peer {
            Some(peer) => end
                .put(DST_KIND, Word(if peer.kind == PeerKind::Pod { "pod" } else { "svc" }))
                .put(DST_NAMESPACE, &peer.namespace)
                .put(DST_PODNAME, &peer.name)
                .put_some(DST_PODLABELS, &peer.labels),
            None => end.put(DST_KIND, Word("raw")),
        };
    });
    let same_version = pod.ips.iter().find(|own| own.is_ipv4() == edge.peer.is_ipv4());
    for (key, address) in [(POD_IP, same_version.or(pod.ips.first())), (POD_HOST_IP, pod.host_ip.as_ref())] {
        if let Some(address) = address {
            event.put(key, address);
        }
    }
    event.put_some(POD_LABELS, &pod.labels).put_some(POD_OWNER, pod.owners.last().map_or("", |owner| &owner.name));
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut edges = Edges { peers: crate::gadgets::replay::peers(), ..Edges::default() };
    crate::gadgets::replay::each(records).for_each(|packet| edges.add(source, packet, output));
    if let Err(too_large) = edges.generate(output) {
        output.warn("policy", too_large.to_string());
    }
}

#[cfg(test)]
mod tests;
