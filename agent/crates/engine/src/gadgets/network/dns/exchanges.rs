//! Writes each message's event, and keeps each query until its response comes or is overdue.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::dns::{
    ADDRESSES, CWD, DST_IP, DST_PORT, EXEPATH, ID, LATENCY, NAME, NAMESERVER, NUM_ANSWERS, PCOMM, PPID, PROTOCOL, QR,
    QTYPE, RCODE, SRC_IP, SRC_PORT, TRUNCATED, UNANSWERED,
};
use tracelet_core::text::until_nul;
use tracelet_records::network::{Address, OwnerPaths, PACKET_OUTGOING, Packet};
use tracelet_records::{Header, WALK_CUT};

use super::message::Message;
use crate::gadgets::decode::walked_path;
use crate::gadgets::network::endpoint::address;
use crate::gadgets::network::packets::{Unreadable, protocol_name, write_origin};
use crate::kernel::clock;
use crate::output::{Output, Raw, Restorer, Saver, Source};

const WAITING_QUERIES: usize = 4096;
const PROCESSES_WITH_PATHS: usize = 256;

/// Leaves out the server, whose address NAT may change between a query and its response.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    namespace: u32,
    seen_by_client: bool,
    client: (Address, u16),
    protocol: u8,
    id: u16,
}

impl Key {
    fn of(packet: &Packet, message: &Message) -> Self {
        let ends = &packet.ends;
        let seen_by_client = (packet.packet_type == PACKET_OUTGOING) != message.is_response();
        let client = if seen_by_client { ([0; 4], ends.local_port) } else { (ends.remote, ends.remote_port) };
        Self { namespace: ends.namespace, seen_by_client, client, protocol: packet.protocol, id: message.id }
    }
}

#[derive(Serialize, Deserialize)]
struct Paths {
    #[serde(with = "serde_bytes")]
    cwd: Vec<u8>,
    #[serde(with = "serde_bytes")]
    executable: Vec<u8>,
    noted_at: u64,
}

struct Query {
    source: Source,
    packet: Packet,
    message: Message,
}

#[derive(Default)]
pub struct Exchanges {
    waiting: FxHashMap<Key, Query>,
    /// By cgroup and process.
    paths: FxHashMap<(u64, u32), Paths>,
    unreadable: Unreadable,
}

impl Exchanges {
    pub fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&(&self.paths, &self.unreadable))?;
        saver.put_by_source(self.waiting.values().map(|query| (&query.source, (Raw(query.packet), &query.message))))
    }

    pub fn restore(restorer: &mut Restorer<'_>) -> anyhow::Result<Self> {
        let (paths, unreadable) = restorer.take()?;
        let keyed = |(source, (Raw(packet), message))| (Key::of(&packet, &message), Query { source, packet, message });
        Ok(Self { waiting: restorer.take_by_source()?.into_iter().map(keyed).collect(), paths, unreadable })
    }

    pub fn count_unreadable(&mut self, output: &mut Output) {
        self.unreadable.count("DNS messages", output);
    }

    pub fn note_paths(&mut self, paths: &OwnerPaths, walked: &[u8]) {
        let Some((cwd, executable)) = walked.split_at_checked(paths.cwd_len.into()) else { return };
        if self.paths.len() >= PROCESSES_WITH_PATHS {
            let oldest = self.paths.values().map(|known| known.noted_at).min();
            self.paths.retain(|_, known| Some(known.noted_at) != oldest);
        }
        let (cwd, executable) =
            (walked_path(cwd, paths.cwd_walk == WALK_CUT), walked_path(executable, paths.exe_walk == WALK_CUT));
        self.paths.insert((paths.header.cgroup, paths.pid), Paths { cwd, executable, noted_at: paths.header.time });
    }

    /// Whether a query still waits for its response.
    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn forget_paths(&mut self) {
        self.paths.clear();
    }

    /// For a container whose responses would not be seen.
    pub fn forget_queries_of(&mut self, source: &Source) {
        self.waiting.retain(|_, query| query.source.container().id != source.container().id);
    }

    pub fn report(&mut self, source: &Source, packet: &Packet, message: Message, output: &mut Output) {
        let key = Key::of(packet, &message);
        let query = if message.is_response() { self.waiting.remove(&key) } else { None };
        output.offer_event(source, &packet.header, |event| {
            self.write(packet, &message, event);
            if let Some(query) = &query {
                event.put(LATENCY, packet.header.time.saturating_sub(query.packet.header.time));
            }
        });
        // Nobody has to answer a question to a group.
        let is_to_group: bool =
            [packet.ends.local, packet.ends.remote].into_iter().any(|end| address(end).is_multicast());
        if message.is_response() || is_to_group {
            return;
        }
        if self.waiting.len() < WAITING_QUERIES {
            // A repeated query has been waiting since the first.
            self.waiting.entry(key).or_insert_with(|| Query { source: source.clone(), packet: *packet, message });
        } else {
            let consequence = "later ones had no latency and were not reported as unanswered";
            output.warn("waiting", format!("While {WAITING_QUERIES} queries waited for a response, {consequence}"));
        }
    }

    pub fn give_up_after(&mut self, timeout: u64, output: &mut Output) {
        let now = clock::since_boot();
        let waited = |query: &Query| now.saturating_sub(query.packet.header.time);
        let mut overdue: Vec<_> = self.waiting.extract_if(|_, query| waited(query) >= timeout).collect();
        overdue.sort_unstable_by_key(|(_, query)| query.packet.header.time);
        for (_, query) in overdue {
            output.offer_event(&query.source, &Header { time: now, ..query.packet.header }, |event| {
                self.write(&query.packet, &query.message, event);
                event.put(UNANSWERED, true).put(LATENCY, waited(&query));
            });
        }
    }

    fn write(&self, packet: &Packet, message: &Message, event: &mut Event<'_>) {
        let (ends, owner) = (&packet.ends, &packet.owner);
        let (local, remote) = ((address(ends.local), ends.local_port), (address(ends.remote), ends.remote_port));
        let (from, to) = if packet.packet_type == PACKET_OUTGOING { (local, remote) } else { (remote, local) };
        write_origin(packet, event);
        event.put_some(PPID, owner.parent_pid).put_some(PCOMM, until_nul(&owner.parent_comm));
        if let Some(paths) = self.paths.get(&(packet.header.cgroup, owner.process.pid)) {
            event.put(CWD, &paths.cwd).put(EXEPATH, &paths.executable);
        }
        event
            .put(SRC_IP, from.0)
            .put(DST_IP, to.0)
            .put(SRC_PORT, from.1)
            .put(DST_PORT, to.1)
            .put(PROTOCOL, Word(protocol_name(packet.protocol)))
            .put(ID, format!("{:04x}", message.id))
            .put(QR, Word(if message.is_response() { "R" } else { "Q" }))
            .put(NAMESERVER, if message.is_response() { from.0 } else { to.0 })
            .put_some(NAME, &message.name)
            .put_some(QTYPE, message.question_type().unwrap_or_default())
            .put_some(TRUNCATED, message.is_truncated());
        if message.is_response() {
            event.put(RCODE, &*message.response_code()).put(NUM_ANSWERS, message.answers);
        }
        if !message.addresses.is_empty() {
            event.list(ADDRESSES, &message.addresses);
        }
    }
}
