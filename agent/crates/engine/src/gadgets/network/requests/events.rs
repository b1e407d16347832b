//! Writes an event for each exchange. One whose peer is being looked up waits for the name.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;

use tracelet_core::event::Event;
use tracelet_core::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, UID};
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::requests::{
    BYTES, ERROR, INCOMPLETE, LATENCY, METHOD, PARENT_ID, PATH, PEER, PEER_NAMESPACE, PROTOCOL, REQUEST, REQUEST_BYTES,
    RESPONSE, RESPONSE_BYTES, ROUTE, SIDE, STATUS, TLS, TRACE_ID, UNANSWERED, UNFINISHED,
};
use tracelet_core::text::until_nul;
use tracelet_records::network::Ends;
use tracelet_records::{Header, Process};

use crate::gadgets::network::SECOND;
use crate::gadgets::network::endpoint::{address, write_ends};
use crate::gadgets::network::peers::Peers;
use crate::kernel::clock;
use crate::output::{Output, Source};
use crate::protocols::{Ending, Exchange, Results};
use crate::tracer::{Peer, PeerKind};

pub const NAME_WAIT: u64 = 10 * SECOND;
/// For the events that wait.
const WAITING_BYTES: usize = 4 << 20;

/// What the exchanges of a connection have in common.
#[derive(Clone)]
pub struct Party {
    pub source: Source,
    pub cgroup: u64,
    pub mount_namespace: u64,
    /// The last to have sent on it.
    pub process: Process,
    /// All zeroes for a TLS session whose socket is not known.
    pub ends: Ends,
    pub is_tls: bool,
    pub is_client: bool,
    /// `None` until it is looked up.
    pub peer: Option<PeerName>,
}

#[derive(Clone)]
pub struct PeerName {
    name: Arc<str>,
    found: Option<Arc<Peer>>,
}

impl Party {
    fn remote(&self) -> Option<IpAddr> {
        (self.ends.remote_port != 0).then(|| address(self.ends.remote))
    }

    /// For a warning. A server's own port says more than its client's.
    pub fn describe(&self) -> String {
        let (pod, Ends { local_port, remote_port, .. }) = (&self.source.container().pod.name, self.ends);
        let process: String = tracelet_core::text::quoted(&String::from_utf8_lossy(until_nul(&self.process.comm)));
        let place: String = if pod.is_empty() { String::new() } else { format!(" in {pod}") };
        match self.remote() {
            Some(remote) if self.is_client => {
                format!("{process}{place} to {}", std::net::SocketAddr::new(remote, remote_port))
            }
            Some(_) => format!("{process}{place} on port {local_port}"),
            None => format!("{process}{place}"),
        }
    }
}

#[derive(Default)]
pub struct Events {
    pub peers: Peers,
    pub payload_bytes: usize,
    /// Each with the time since which it waits. That is later than its end if it was held in doubt.
    waiting: VecDeque<(Party, Exchange, u64)>,
    waiting_bytes: usize,
    unpaired: u64,
    resynchronised: u64,
}

impl Events {
    pub fn new(peers: Peers) -> Self {
        Self { peers, ..Self::default() }
    }

    pub fn add(&mut self, party: &mut Party, results: Results, output: &mut Output) {
        (self.unpaired, self.resynchronised) =
            (self.unpaired + results.unpaired, self.resynchronised + results.resynchronised);
        output.lose(results.unpaired);
        for exchange in results.exchanges {
            self.look_up(party);
            if party.peer.is_some() || self.waiting_bytes >= WAITING_BYTES {
                self.write(party, &exchange, output);
            } else {
                self.waiting_bytes += size_of::<Party>() + exchange.memory();
                self.waiting.push_back((party.clone(), exchange, clock::since_boot()));
            }
        }
    }

    fn look_up(&self, party: &mut Party) {
        if party.peer.is_none()
            && let Poll::Ready(found) =
                party.remote().map_or(Poll::Ready(None), |it| self.peers.find(&party.source, it))
        {
            party.peer = Some(name_of(party, found));
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Writes those whose peer is known by now, and those that have waited since before `deadline`.
    pub fn release(&mut self, deadline: u64, output: &mut Output) {
        for (mut party, exchange, since) in std::mem::take(&mut self.waiting) {
            self.look_up(&mut party);
            if party.peer.is_none() && since > deadline {
                self.waiting.push_back((party, exchange, since));
            } else {
                self.waiting_bytes -= size_of::<Party>() + exchange.memory();
                self.write(&party, &exchange, output);
            }
        }
    }

    pub fn lost_records(&self, output: &Output) -> u64 {
        output.lost().saturating_sub(self.unpaired)
    }

    pub fn warn(&self, output: &mut Output) {
        let Self { unpaired, resynchronised, .. } = self;
        if unpaired + resynchronised > 0 {
            let text: String = format!(
                "Reading has gone on {resynchronised} times after a start in mid-connection or missing data; \
                 {unpaired} requests whose response could not be told are counted as lost"
            );
            output.warn("resynchronised", text);
        }
    }

    fn write(&self, party: &Party, exchange: &Exchange, output: &mut Output) {
        let peer: PeerName = party.peer.clone().unwrap_or_else(|| name_of(party, None));
        let Party { cgroup, mount_namespace, ref process, .. } = *party;
        let header: Header = Header { cgroup, time: exchange.began, mount_namespace }.with_stack(exchange.stack);
        let (route, [sent, received]) = (exchange.route(), exchange.bytes);
        output.offer_event(&party.source, &header, |event: &mut Event<'_>| {
            event
                .put(SIDE, Word(if party.is_client { "client" } else { "server" }))
                .put(PROTOCOL, Word(exchange.protocol.name()))
                .put_some(METHOD, &exchange.method)
                .put_some(PATH, &exchange.path)
                .put_some(ROUTE, &*route);
            exchange.status.map(|status| event.put(STATUS, status));
            exchange.trace_id.map(|id| event.put(TRACE_ID, &id[..]));
            exchange.parent_id.map(|id| event.put(PARENT_ID, &id[..]));
            event
                .put_some(ERROR, &*exchange.error)
                .put_some(UNANSWERED, exchange.ending == Ending::Unanswered)
                .put_some(UNFINISHED, exchange.ending == Ending::Unfinished)
                .put_some(INCOMPLETE, exchange.is_incomplete)
                .put(LATENCY, exchange.ended.saturating_sub(exchange.began))
                .put(REQUEST_BYTES, sent)
                .put(RESPONSE_BYTES, received)
                .put(BYTES, sent.saturating_add(received))
                .put(TLS, party.is_tls)
                .put_some(PEER, &*peer.name)
                .put_some(PEER_NAMESPACE, peer.found.as_ref().map_or("", |found| &found.namespace));
            // The parameter may have been lowered since these were kept.
            for (key, payload) in [REQUEST, RESPONSE].into_iter().zip(&exchange.payloads) {
                event.put_some(key, payload.get(..self.payload_bytes).unwrap_or(payload));
            }
            if party.remote().is_some() {
                write_ends(&party.ends, event);
            }
            if process.pid != 0 {
                event
                    .put(PID, process.pid)
                    .put(COMM, until_nul(&process.comm))
                    .put(UID, process.uid)
                    .put(GID, process.gid);
            }
            event.put_some(MOUNT_NAMESPACE, mount_namespace);
        });
    }
}

fn name_of(party: &Party, found: Option<Arc<Peer>>) -> PeerName {
    let name: String = match &found {
        Some(peer) => format!("{}/{}", if peer.kind == PeerKind::Pod { "pod" } else { "svc" }, peer.name),
        None => party.remote().map(|remote| remote.to_string()).unwrap_or_default(),
    };
    PeerName { name: name.into(), found }
}
