//! Packets become [`message`]s, for TCP by way of [`streams`], and those become [`exchanges`].

mod exchanges;
pub(in crate::gadgets) mod message;
mod streams;

use std::time::Duration;

use tracelet_core::gadgets::PATHS;
use tracelet_core::gadgets::dns::{GADGET, PORTS, TIMEOUT};
use tracelet_records::Header;
use tracelet_records::network::{DnsSettings, OwnerPaths, Packet, TCP};
use zerocopy::FromBytes as _;

use super::endpoint::port_bits;
use super::packets::Tap;
use super::{SECOND, packets};
use crate::output::{Output, Restorer, Saver, Source};
use crate::probe_object;
use crate::tracer::{Context, Departure, Handler, Implementation};
use exchanges::Exchanges;
use message::Message;
use streams::Streams;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("dns"),
    hooks: packets::HOOKS,
    handler: &|setup| Ok(Box::new(Dns { tap: Tap::attach(setup)?, ..Dns::default() })),
    // The waiting queries, the TCP streams and the paths.
    handler_bytes: 6 << 20,
    saved_bytes: 4 << 20,
    ..Implementation::of(&GADGET)
};

#[derive(Default)]
pub struct Dns {
    tap: Tap,
    streams: Streams,
    exchanges: Exchanges,
}

impl Handler for Dns {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if !context.params.flag(PATHS) {
            self.exchanges.forget_paths();
        }
        let ports = port_bits(context.params.list(PORTS));
        context.probe.write_settings(DnsSettings { resolve: context.params.flag(PATHS).into(), ports })
    }

    fn record(&mut self, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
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

    fn idle_for(&self) -> Duration {
        if self.exchanges.is_waiting() { Duration::ZERO } else { self.tap.idle_for() }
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

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        self.streams.save(saver)?;
        self.exchanges.save(saver)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.streams, self.exchanges) = (Streams::restore(restorer)?, Exchanges::restore(restorer)?);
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
    crate::gadgets::replay::feed(&mut dns, records, source, output);
    dns.exchanges.give_up_after(0, output);
}
