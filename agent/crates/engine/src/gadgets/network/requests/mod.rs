//! Segments are sorted into the [`table`] of connections, put in order, parsed, and written as [`events`].

mod connection;
mod events;
mod libraries;
mod ordering;
mod table;
#[cfg(test)]
mod tests;
mod unread;

use std::ops::Range;
use std::time::Duration;

use aya::maps::{HashMap, MapData};
use events::{Events, NAME_WAIT};
use libraries::{GO_HAS_READ, GO_SHAKES_HANDS, GO_WRITES, MILESTONES, SSL_RETURNS, TRANSFERS};
use table::Table;
use tracelet_core::gadgets::requests::{GADGET, PAYLOAD, TIMEOUT};
use tracelet_records::Header;
use tracelet_records::requests::{Mute, RequestSettings, SESSION, Segment};
use zerocopy::FromBytes as _;

use super::SECOND;
use super::packets::{TAP_HOOKS, Tap};
use super::peers::Peers;
use crate::gadgets::uprobes::{Change, Uprobes};
use crate::kernel::{Hook, Plain, clock, without_preemption};
use crate::output::{Output, Source};
use crate::probe_object;
use crate::tracer::{Context, Departure, Handler, Implementation, Setup};

/// How long a Trace that stops waits for the names of peers.
const LAST_WAIT: u64 = 3 * SECOND;

const fn of_openssl((function, program): &'static (&'static str, &'static str)) -> Hook {
    Hook::new(program, std::slice::from_ref(function))
}

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("requests"),
    hooks: &{
        let [bound4, bound6, find_owners, received, sent] = TAP_HOOKS;
        [
            Hook::new("sending", &["tcp_sendmsg"]),
            Hook::new("receiving", &["tcp_recvmsg"]),
            bound4,
            bound6,
            find_owners,
            received,
            sent,
            of_openssl(&TRANSFERS[0]),
            of_openssl(&TRANSFERS[1]),
            of_openssl(&TRANSFERS[2]),
            of_openssl(&TRANSFERS[3]),
            of_openssl(&TRANSFERS[4]),
            of_openssl(&TRANSFERS[5]),
            of_openssl(&MILESTONES[0]),
            of_openssl(&MILESTONES[1]),
            Hook::new(SSL_RETURNS, &["OpenSSL"]),
            Hook::new(GO_SHAKES_HANDS, &["crypto/tls"]),
            Hook::new(GO_WRITES, &["crypto/tls"]),
            Hook::new(GO_HAS_READ, &["crypto/tls"]),
        ]
    },
    shares_programs: false,
    // Nothing would remove the breakpoints if no agent came back.
    outlives_agent: false,
    handler: &Requests::start,
    // The rest is for the events that wait, the closed connections, and a file's strings.
    handler_bytes: table::MEMORY_BYTES as u64 + (16 << 20),
    ..Implementation::of(&GADGET)
};

struct Requests {
    tap: Tap,
    uprobes: Uprobes,
    /// When the probes on TLS libraries last changed, and how. A session may then have had only some of them, or each twice.
    changing: (Range<u64>, Change),
    muted: HashMap<MapData, u64, Plain<Mute>>,
    table: Table,
    next_sweep: u64,
}

impl Requests {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        Ok(Box::new(Self {
            tap: Tap::attach(setup)?,
            uprobes: Uprobes::start(&libraries::TARGET)?,
            changing: (0..0, Change::Nothing),
            muted: setup.probe.take_map("MUTED")?,
            table: Table::new(Events::new(Peers::of(setup))),
            next_sweep: 0,
        }))
    }
}

impl Handler for Requests {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.table.events.payload_bytes = context.params.number(PAYLOAD);
        Ok(())
    }

    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.tick(context)
    }

    fn record(&mut self, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        let Ok((segment, bytes)) = Segment::read_from_prefix(record) else { return output.omit(1) };
        let (during, change) = &self.changing;
        if segment.id & SESSION != 0 && during.contains(&header.time) {
            return self.table.add_doubtful(source, &segment, bytes, *change == Change::Renewed, output);
        }
        if let Some((id, mute)) = self.table.add(source, &segment, bytes, output) {
            // Without the entry, the probe only sends more than is needed.
            let _ = without_preemption(|| self.muted.insert(id, Plain(mute), 0));
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let now: u64 = clock::since_boot();
        self.table.events.release(now.saturating_sub(NAME_WAIT), context.output);
        if now >= self.next_sweep {
            self.next_sweep = now + SECOND;
            if self.table.sweep(context.params.number::<u64>(TIMEOUT) * SECOND, now, context.output) {
                self.uprobes.look_again();
            }
        }
        if let change @ (Change::Added | Change::Renewed) = self.uprobes.tick(context) {
            self.changing = (now..clock::since_boot(), change);
            context.probe.write_settings(RequestSettings { has_sessions: 1 })?;
        }
        self.tap.tick(context)
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.tap.container_joined();
        self.uprobes.container_joined(source);
        Ok(())
    }

    fn container_left(&mut self, source: &Source, why: Departure, context: &mut Context<'_>) -> anyhow::Result<()> {
        let error: &str = if why == Departure::Ended { "closed" } else { "" };
        self.table.remove_container(source, error, clock::since_boot(), context.output);
        self.uprobes.container_left(source);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let now: u64 = clock::since_boot();
        self.table.finish(now, context.output);
        while self.table.events.is_waiting() && clock::since_boot() < now + LAST_WAIT {
            std::thread::sleep(Duration::from_millis(50));
            self.table.events.release(0, context.output);
        }
        self.table.events.release(u64::MAX, context.output);
        Ok(())
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut table = Table::new(Events::new(crate::gadgets::replay::peers()));
    table.events.payload_bytes = 64;
    let mut now: u64 = 0;
    for (segment, bytes) in records.iter().filter_map(|record| Segment::read_from_prefix(record).ok()) {
        now = segment.header.time;
        table.add(source, &segment, bytes, output);
        table.sweep(60 * SECOND, now, output);
    }
    table.finish(now, output);
    assert_eq!(table.memory(), 0);
}
