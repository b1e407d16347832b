//! Packets become [`message`]s, for TCP by way of [`streams`]. Each query then waits for its response.

mod message;
mod streams;

use message::Message;
use rustc_hash::FxHashMap;
use streams::Streams;
use tracelet_records::network::{Address, MULTICAST_DNS_PORT, OwnerPaths, PACKET_OUTGOING, Packet, TCP};
use tracelet_records::process::PathSettings;
use tracelet_records::{Header, WALK_CUT};
use zerocopy::FromBytes as _;

use super::SECOND;
use super::endpoint::{self, address};
use super::packets::{self, Tap, Unreadable, protocol_name, write_origin};
use crate::gadgets::decode::{self, walked_path};
use crate::gadgets::parameters::Kind;
use crate::gadgets::{Context, Departure, Field, Gadget, Parameter, Recorder, Scope};
use crate::kernel::clock;
use crate::output::json::{Object, Word};
use crate::output::{Output, Source};
use crate::probe_object;
use crate::text::until_nul;

const PATHS: &str = "paths";
const TIMEOUT: &str = "timeout";
const WAITING_QUERIES: usize = 4096;
const PROCESSES_WITH_PATHS: usize = 256;

pub static GADGET: Gadget = Gadget {
    name: "dns",
    summary: "DNS queries and responses, over UDP and TCP, and the queries that got no response.",
    notes: "It reads ports 53 and 5353, for clients and servers alike. A query that has had no response after \
        `timeout`, or when the Trace stops, is reported a second time with `unanswered`; multicast DNS is exempt. \
        A response that arrives after its socket was closed is not seen. Up to 4,096 queries wait at one time.\n\n\
        Only the first 4 KiB of a message are read. A malformed one is counted as omitted.",
    scope: Scope::Pod,
    parameters: &[
        Parameter::flag(PATHS, "Also report `cwd` and `exepath`"),
        Parameter::new(TIMEOUT, Kind::Integer { min: 1, max: 300 }, "Seconds until a query counts as unanswered")
            .default("10"),
    ],
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("qr", "`Q` for a query, `R` for a response").column(2),
        Field::new("qtype", "The first question's type, such as `A` or `AAAA`").column(5),
        Field::new("name", "The first question's name, with a trailing dot").column(36),
        Field::new("rcode", "A response's code, such as `No Error` or `Non-Existent Domain`").column(19),
        Field::new("latency", "Nanoseconds since the query, on a response or an unanswered query").column(10),
        Field::new("unanswered", "Set when a query is reported again for want of a response").column(10),
        Field::new("addresses", "The IP addresses among the answers").column(15),
        Field::new("numAnswers", "How many answers the header announces"),
        Field::new("truncated", "Set when the server or the gadget left answers out"),
        Field::new("id", "The message id, as four hex digits"),
        Field::new("protocol", "`UDP` or `TCP`"),
        Field::new("nameserver", "The destination of a query, or the source of a response"),
        Field::new("srcIP", "The packet's source"),
        Field::new("srcPort", "Its source port"),
        Field::new("dstIP", "The packet's destination"),
        Field::new("dstPort", "Its destination port"),
        Field { column_width: None, ..packets::PACKET_TYPE },
        Field::new("ppid", "The parent process"),
        Field::new("pcomm", "The parent's name"),
        Field::new("cwd", "The process's working directory, once it has sent, connected or bound under the Trace"),
        Field::new("exepath", "Its executable, likewise"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
        endpoint::NETWORK_NAMESPACE,
    ],
    object: probe_object!("dns"),
    hooks: packets::HOOKS,
    recorder: |setup| Ok(Box::new(Dns { tap: Tap::attach(setup)?, ..Dns::default() })),
    // The waiting queries, the TCP streams and the paths.
    recorder_bytes: 6 << 20,
    start_failure: "Failed to start dns tracer",
    ..Gadget::EVENTS
};

#[derive(Default)]
pub struct Dns {
    tap: Tap,
    streams: Streams,
    exchanges: Exchanges,
}

impl Recorder for Dns {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.exchanges.paths.clear();
        context.probe.write_settings(PathSettings { resolve: context.params.flag(PATHS).into() })
    }

    fn record(&mut self, _: &Gadget, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
        if let Ok((paths @ OwnerPaths { zero: 0, .. }, walked)) = OwnerPaths::read_from_prefix(record) {
            return self.exchanges.note_paths(&paths, walked);
        }
        let Ok((packet, payload)) = Packet::read_from_prefix(record) else { return output.omit(1) };
        let found = &mut |message: Option<&[u8]>| match message.and_then(Message::parse) {
            Some(message) => self.exchanges.report(source, &packet, message, output),
            None => self.exchanges.count_unreadable(output),
        };
        if packet.protocol == TCP { self.streams.push(&packet, payload, found) } else { found(Some(payload)) }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.exchanges.give_up_after(context.params.number::<u64>(TIMEOUT) * SECOND, context.output);
        self.tap.tick(context)
    }

    fn container_joined(&mut self, _: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.tap.container_joined();
        Ok(())
    }

    fn container_left(&mut self, source: &Source, why: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        // Their responses would not be seen.
        if why == Departure::Deselected {
            self.exchanges.waiting.retain(|_, query| query.source.container().id != source.container().id);
        }
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.streams.finish(&mut |_| self.exchanges.count_unreadable(context.output));
        self.exchanges.give_up_after(0, context.output);
        Ok(())
    }
}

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
struct Exchanges {
    waiting: FxHashMap<Key, Query>,
    /// By cgroup and process: the members `cwd` and `exepath`, and when they were noted.
    paths: FxHashMap<(u64, u32), (Vec<u8>, u64)>,
    unreadable: Unreadable,
}

impl Exchanges {
    fn count_unreadable(&mut self, output: &mut Output) {
        self.unreadable.count("DNS messages", output);
    }

    fn note_paths(&mut self, paths: &OwnerPaths, walked: &[u8]) {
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

    fn report(&mut self, source: &Source, packet: &Packet, message: Message, output: &mut Output) {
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

    fn give_up_after(&mut self, timeout: u64, output: &mut Output) {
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
