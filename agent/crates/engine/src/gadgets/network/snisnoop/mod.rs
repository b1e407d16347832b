//! Puts the segments of each ClientHello together, until it has a name.

mod hello;

use std::collections::VecDeque;
use std::time::Duration;

use tracelet_core::gadgets::snisnoop::{GADGET, NAME, TRUNCATED};
use tracelet_records::Header;
use tracelet_records::network::{Ends, HELLO_BYTES, Packet};
use zerocopy::FromBytes as _;

use super::endpoint::write_ends;
use super::packets::{Tap, Unreadable, write_origin};
use super::{SECOND, packets};
use crate::gadgets::decode::limited;
use crate::kernel::clock;
use crate::output::{Output, Source};
use crate::probe_object;
use crate::tracer::{Context, Handler, Implementation};

/// The longest that a host name can be.
const NAME_LIMIT: usize = 255;
const RECENT_HELLOS: usize = 256;
/// How many hellos wait for their next segment, and for how long.
const WAITING_HELLOS: usize = 64;
const PATIENCE: u64 = 10 * SECOND;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("snisnoop"),
    hooks: packets::HOOKS,
    handler: &|setup| Ok(Box::new(Hellos { tap: Tap::attach(setup)?, ..Hellos::default() })),
    handler_bytes: 2 << 20,
    ..Implementation::of(&GADGET)
};

/// A hello of which segments have come, in any order.
struct Hello {
    source: Source,
    first: Packet,
    /// `None` for a byte that is still to come.
    bytes: Vec<Option<u8>>,
}

impl Hello {
    /// Where in it a segment lies, if it is one of its own.
    fn place_of(&self, packet: &Packet) -> Option<usize> {
        let flow = |packet: &Packet| (packet.header.cgroup, packet.packet_type, packet.ends);
        let offset: u32 = packet.sequence.wrapping_sub(self.first.sequence);
        (offset < HELLO_BYTES && flow(packet) == flow(&self.first)).then_some(offset as usize)
    }

    /// Gives all bytes up to the first that is missing.
    fn add(&mut self, offset: usize, payload: &[u8]) -> Vec<u8> {
        self.bytes.resize((offset + payload.len()).clamp(self.bytes.len(), HELLO_BYTES as usize), None);
        self.bytes.iter_mut().skip(offset).zip(payload).for_each(|(place, byte)| *place = Some(*byte));
        self.bytes.iter().map_while(|byte| *byte).collect()
    }

    fn report(&self, name: &[u8], output: &mut Output) {
        output.offer_event(&self.source, &self.first.header, |event| {
            let (name, cut) = limited(name, NAME_LIMIT);
            write_origin(&self.first, event);
            write_ends(&Ends { namespace: 0, ..self.first.ends }, event);
            event.put_some(NAME, name).put_some(TRUNCATED, cut);
        });
    }
}

#[derive(Default)]
pub struct Hellos {
    tap: Tap,
    unreadable: Unreadable,
    /// The latest first segments: sequence number, direction and ends.
    recent: VecDeque<(u32, u8, Ends)>,
    /// Oldest first.
    waiting: VecDeque<Hello>,
}

impl Hellos {
    fn is_retransmission(&mut self, packet: &Packet) -> bool {
        let segment = (packet.sequence, packet.packet_type, packet.ends);
        let is_known = self.recent.contains(&segment);
        if !is_known {
            self.recent.truncate(RECENT_HELLOS - 1);
            self.recent.push_front(segment);
        }
        is_known
    }

    fn give_up_while(&mut self, is_due: impl Fn(&VecDeque<Hello>) -> bool, output: &mut Output) {
        while is_due(&self.waiting) && self.waiting.pop_front().is_some() {
            self.unreadable.count("ClientHellos", output);
        }
    }
}

impl Handler for Hellos {
    fn record(&mut self, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
        let Ok((packet, payload)) = Packet::read_from_prefix(record) else { return output.omit(1) };
        let known = self.waiting.iter().enumerate().find_map(|(index, hello)| Some((index, hello.place_of(&packet)?)));
        let (index, offset): (usize, usize) = match known {
            Some(known) => known,
            // The rest of a hello whose name came early is of no interest.
            None if !hello::begins(payload) || self.is_retransmission(&packet) => return,
            None => {
                self.waiting.push_back(Hello { source: source.clone(), first: packet, bytes: Vec::new() });
                (self.waiting.len() - 1, 0)
            }
        };
        let received: Vec<u8> = self.waiting[index].add(offset, payload);
        match hello::server_name(&received) {
            Some(name) => self.waiting[index].report(&name, output),
            None if hello::is_whole(&received) => self.unreadable.count("ClientHellos", output),
            None => return self.give_up_while(|waiting| waiting.len() > WAITING_HELLOS, output),
        }
        self.waiting.remove(index);
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let is_overdue = |hello: &Hello| clock::since_boot().saturating_sub(hello.first.header.time) >= PATIENCE;
        self.give_up_while(|waiting| waiting.front().is_some_and(is_overdue), context.output);
        self.tap.tick(context)
    }

    fn idle_for(&self) -> Duration {
        if self.waiting.is_empty() { self.tap.idle_for() } else { Duration::ZERO }
    }

    fn container_joined(&mut self, _: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.tap.container_joined();
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.give_up_while(|_| true, context.output);
        Ok(())
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut hellos = Hellos::default();
    crate::gadgets::replay::feed(&mut hellos, records, source, output);
    hellos.give_up_while(|_| true, output);
}

#[cfg(test)]
mod tests {
    use zerocopy::{FromZeros as _, IntoBytes as _};

    use super::hello::tests::{hello, name, padding};
    use super::*;
    use crate::output::Destination;

    /// The events that name the server, and those that are omitted.
    fn outcome(order: &[usize]) -> (usize, u64) {
        let whole = hello(&[padding(2500), name("a.test"), padding(1000)]);
        let segment = |&index: &usize| {
            let packet = Packet { sequence: (u32::MAX - 9).wrapping_add(1000 * index as u32), ..Packet::new_zeroed() };
            [packet.as_bytes(), whole.chunks(1000).nth(index).unwrap()].concat()
        };
        let records: Vec<Vec<u8>> = order.iter().map(segment).collect();
        let mut output = Output::open(Destination::Status, 1 << 16).unwrap();
        replay(&Vec::from_iter(records.iter().map(Vec::as_slice)), &Source::of_node("node"), &mut output);
        let report = output.report();
        (report.output.unwrap_or_default().matches("a.test").count(), report.events.omitted)
    }

    #[test]
    fn segments_in_any_order_and_repeated_give_the_name_once() {
        for order in [&[0, 1, 2, 3][..], &[0, 2, 3, 1], &[0, 0, 1, 1, 2, 0, 2]] {
            assert_eq!(outcome(order), (1, 0), "{order:?}");
        }
    }

    #[test]
    fn a_hello_with_a_hole_before_its_name_is_omitted() {
        assert_eq!(outcome(&[0, 2, 3]), (0, 1));
    }
}
