//! Cuts TCP streams into DNS messages. Each message follows its length, and segments may end anywhere.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracelet_records::network::{Ends, PAYLOAD_BYTES, Packet};

use crate::output::{Raw, Restorer, Saver};

const STREAMS: usize = 512;
const LENGTH_BYTES: usize = 2;
/// A segment further behind than this is no retransmission, but a new connection between the same ports.
const WINDOW: u32 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Stream {
    next_sequence: u32,
    /// The start of the current message, its length included.
    #[serde(with = "serde_bytes")]
    begun: Vec<u8>,
    /// How much of the current message is still to come, once its length is known.
    remaining: usize,
    /// Bytes of the current message were not captured, so that `begun` takes no more.
    has_hole: bool,
    last_seen: u64,
}

/// `None` stands for a message that was lost.
type Found<'a> = &'a mut dyn FnMut(Option<&[u8]>);

#[derive(Default)]
pub struct Streams(FxHashMap<(Ends, u8), Stream>);

impl Streams {
    /// `captured` is the start of the packet's payload. A long message is given only as far as it was kept.
    pub fn push(&mut self, packet: &Packet, captured: &[u8], found: Found<'_>) {
        let key = (packet.ends, packet.packet_type);
        if self.0.len() >= STREAMS && !self.0.contains_key(&key) {
            self.forget_older_half(found);
        }
        let stream =
            self.0.entry(key).or_insert_with(|| Stream { next_sequence: packet.sequence, ..Stream::default() });
        let mut repeated = stream.next_sequence.wrapping_sub(packet.sequence);
        if repeated > WINDOW {
            stream.abandon(found);
            repeated = 0;
        }
        let Some(new @ 1..) = packet.length.checked_sub(repeated) else { return };
        (stream.next_sequence, stream.last_seen) = (packet.sequence.wrapping_add(packet.length), packet.header.time);
        let captured = captured.get(repeated as usize..).unwrap_or_default();
        stream.take(captured, found);
        stream.skip((new as usize).saturating_sub(captured.len()), found);
    }

    pub fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&self.0.iter().map(|((ends, kind), stream)| (Raw(*ends), kind, stream)).collect::<Vec<_>>())
    }

    pub fn restore(restorer: &mut Restorer<'_>) -> anyhow::Result<Self> {
        let saved: Vec<(Raw<Ends>, u8, Stream)> = restorer.take()?;
        Ok(Self(saved.into_iter().map(|(ends, kind, stream)| ((ends.0, kind), stream)).collect()))
    }

    /// Gives up on the messages that are still incomplete.
    pub fn finish(&mut self, found: Found<'_>) {
        self.0.drain().for_each(|(_, mut stream)| stream.abandon(found));
    }

    fn forget_older_half(&mut self, found: Found<'_>) {
        let mut ages: Vec<_> = self.0.iter().map(|(key, stream)| (stream.last_seen, *key)).collect();
        ages.sort_unstable_by_key(|(last_seen, _)| *last_seen);
        for mut stream in ages.iter().take(STREAMS / 2).filter_map(|(_, key)| self.0.remove(key)) {
            stream.abandon(found);
        }
    }
}

impl Stream {
    fn take(&mut self, mut bytes: &[u8], found: Found<'_>) {
        while !bytes.is_empty() {
            let needs_length = self.begun.len() < LENGTH_BYTES;
            let wanted = if needs_length { 1 } else { self.remaining };
            let (part, rest) = bytes.split_at_checked(wanted).unwrap_or((bytes, &[]));
            bytes = rest;
            if !self.has_hole {
                self.begun.extend(part.iter().take(PAYLOAD_BYTES.saturating_sub(self.begun.len())));
            }
            self.remaining = match self.begun[..] {
                [high, low] if needs_length => u16::from_be_bytes([high, low]).into(),
                _ if needs_length => continue,
                _ => self.remaining - part.len(),
            };
            self.deliver_if_whole(found);
        }
    }

    fn skip(&mut self, count: usize, found: Found<'_>) {
        if count == 0 {
            return;
        }
        let within_message = count.min(self.remaining);
        (self.remaining, self.has_hole) = (self.remaining - within_message, true);
        if within_message > 0 {
            self.deliver_if_whole(found);
        }
        if count > within_message {
            found(None);
            self.reset();
        }
    }

    fn deliver_if_whole(&mut self, found: Found<'_>) {
        if self.remaining == 0 {
            found(self.begun.get(LENGTH_BYTES..));
            self.reset();
        }
    }

    fn abandon(&mut self, found: Found<'_>) {
        if !self.begun.is_empty() {
            found(None);
        }
        self.reset();
    }

    fn reset(&mut self) {
        (self.begun, self.remaining, self.has_hole) = (Vec::new(), 0, false);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use zerocopy::FromZeros as _;

    use super::*;

    /// Each segment is its sequence number, its length and what was captured of it.
    fn messages(segments: &[(u32, usize, &[u8])]) -> Vec<Option<Vec<u8>>> {
        let (mut streams, mut all) = (Streams::default(), Vec::new());
        let found = &mut |message: Option<&[u8]>| all.push(message.map(Vec::from));
        for &(sequence, length, captured) in segments {
            streams.push(&Packet { sequence, length: length as u32, ..Packet::new_zeroed() }, captured, found);
        }
        streams.finish(found);
        all
    }

    #[test]
    fn a_long_message_gives_its_start_and_spoils_no_other() {
        let found = messages(&[(0, 9, b"\0\x0aab"), (9, 6, b"hij\0\x01z")]);
        assert_eq!(found, [Some(b"ab".into()), Some(b"z".into())]);
    }

    #[test]
    fn a_message_with_a_segment_missing_is_counted_as_lost() {
        assert_eq!(
            messages(&[(0, 3, b"\0\x05a"), (7, 3, b"\0\x01z"), (10, 1, b"\0")]),
            [None, Some(b"z".into()), None]
        );
    }

    #[test]
    fn streams_are_bounded() {
        let (mut streams, mut lost) = (Streams::default(), 0);
        for local_port in 0..5000 {
            let packet = Packet { length: 1, ends: Ends { local_port, ..Ends::default() }, ..Packet::new_zeroed() };
            streams.push(&packet, b"\0", &mut |_| lost += 1);
        }
        assert!(streams.0.len() <= STREAMS && streams.0.len() + lost == 5000);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn messages_survive_any_segmentation_and_retransmission(
            sent in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..20), 1..5),
            size in 1_usize..30,
            first in u32::MAX - 40..,
        ) {
            let bytes: Vec<u8> = sent.iter().flat_map(|body| [&[0, body.len() as u8], &body[..]].concat()).collect();
            let segments = bytes.chunks(size).enumerate();
            let twice = segments.flat_map(|(index, part)| [(first.wrapping_add((index * size) as u32), part.len(), part); 2]);
            prop_assert_eq!(messages(&twice.collect::<Vec<_>>()), sent.into_iter().map(Some).collect::<Vec<_>>());
        }
    }
}
