//! Packets become [`message`]s, for TCP by way of [`streams`], and those become [`exchanges`].

mod exchanges;
mod message;
mod streams;

use exchanges::Exchanges;
use message::Message;
use streams::Streams;
use tracelet_records::Header;
use tracelet_records::network::{OwnerPaths, Packet, TCP};
use tracelet_records::process::PathSettings;
use zerocopy::FromBytes as _;

use super::packets::{self, Tap};
use super::{SECOND, endpoint};
use crate::gadgets::parameters::Kind;
use crate::gadgets::{Context, Departure, Field, Gadget, Parameter, Recorder, Scope, decode};
use crate::output::{Output, Source};
use crate::probe_object;

const PATHS: &str = "paths";
const TIMEOUT: &str = "timeout";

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
        self.exchanges.forget_paths();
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
        if why == Departure::Deselected {
            self.exchanges.forget_queries_of(source);
        }
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.streams.finish(&mut |_| self.exchanges.count_unreadable(context.output));
        self.exchanges.give_up_after(0, context.output);
        Ok(())
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut dns = Dns::default();
    crate::gadgets::replay::feed(&GADGET, &mut dns, records, source, output);
    dns.exchanges.give_up_after(0, output);
}
