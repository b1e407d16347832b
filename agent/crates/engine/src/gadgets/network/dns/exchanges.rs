//! Writes each message's event, and keeps each query until its response comes or is overdue.

use rustc_hash::FxHashMap;
use tracelet_core::event::json::{Object, Word};
use tracelet_core::text::until_nul;
use tracelet_records::WALK_CUT;
use tracelet_records::network::{Address, MULTICAST_DNS_PORT, OwnerPaths, PACKET_OUTGOING, Packet};

use super::message::Message;
use crate::gadgets::decode::walked_path;
use crate::gadgets::network::endpoint::address;
use crate::gadgets::network::packets::{Unreadable, protocol_name, write_origin};
use crate::kernel::clock;
use crate::output::{Output, Source};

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

struct Query {
    source: Source,
    packet: Packet,
    message: Message,
}

#[derive(Default)]
pub struct Exchanges {
    waiting: FxHashMap<Key, Query>,
    /// By cgroup and process: the members `cwd` and `exepath`, and when they were noted.
    paths: FxHashMap<(u64, u32), (Vec<u8>, u64)>,
    unreadable: Unreadable,
}

impl Exchanges {
    pub fn count_unreadable(&mut self, output: &mut Output) {
        self.unreadable.count("DNS messages", output);
    }

    pub fn note_paths(&mut self, paths: &OwnerPaths, walked: &[u8]) {
        let Some((cwd, executable)) = walked.split_at_checked(paths.cwd_len.into()) else { return };
        if self.paths.len() >= PROCESSES_WITH_PATHS {
            let oldest = self.paths.values().map(|(_, time)| *time).min();
            self.paths.retain(|_, (_, time)| Some(*time) != oldest);
        }
        let members = Object::members(|object| {
            object.put("cwd", walked_path(cwd, paths.cwd_walk == WALK_CUT));
            object.put("exepath", walked_path(executable, paths.exe_walk == WALK_CUT));
        });
        self.paths.insert((paths.header.cgroup, paths.pid), (members, paths.header.time));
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
        output.event(source, packet.header.time, |object| {
            self.write(packet, &message, object);
            if let Some(query) = query {
                object.put("latency", packet.header.time.saturating_sub(query.packet.header.time));
            }
        });
        if message.is_response() || [packet.ends.local_port, packet.ends.remote_port].contains(&MULTICAST_DNS_PORT) {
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
            output.event(&query.source, now, |object| {
                self.write(&query.packet, &query.message, object);
                object.put("unanswered", true).put("latency", waited(&query));
            });
        }
    }

    fn write(&self, packet: &Packet, message: &Message, object: &mut Object<'_>) {
        let (ends, owner) = (&packet.ends, &packet.owner);
        let (local, remote) = ((address(ends.local), ends.local_port), (address(ends.remote), ends.remote_port));
        let (from, to) = if packet.packet_type == PACKET_OUTGOING { (local, remote) } else { (remote, local) };
        write_origin(packet, object);
        object.put_some("ppid", owner.parent_pid).put_some("pcomm", until_nul(&owner.parent_comm));
        if let Some((members, _)) = self.paths.get(&(packet.header.cgroup, owner.process.pid)) {
            object.splice(members);
        }
        object
            .put("srcIP", from.0)
            .put("dstIP", to.0)
            .put("srcPort", from.1)
            .put("dstPort", to.1)
            .put("protocol", Word(protocol_name(packet.protocol)))
            .put("id", format!("{:04x}", message.id))
            .put("qr", Word(if message.is_response() { "R" } else { "Q" }))
            .put("nameserver", if message.is_response() { from.0 } else { to.0 })
            .put_some("name", &message.name)
            .put_some("qtype", message.question_type().unwrap_or_default())
            .put_some("truncated", message.is_truncated());
        if message.is_response() {
            object.put("rcode", &*message.response_code()).put("numAnswers", message.answers);
        }
        if !message.addresses.is_empty() {
            object.list("addresses", &message.addresses);
        }
    }
}
