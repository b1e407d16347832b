//! Puts the segments of one connection in order, and tells its conversation what is missing.
//!
//! A segment that comes early waits for those before it. They are given up once the other direction acknowledges them,
//! so a gap in the requests is known before the response to what was in it.

use tracelet_records::requests::{Segment, flag};

use crate::protocols::Conversation;

/// How much may wait in each direction, and for how many nanoseconds.
const EARLY_BYTES: usize = 256 << 10;
const EARLY_SEGMENTS: usize = 256;
const PATIENCE: u64 = 3_000_000_000;
/// No retransmission is this far behind.
const WINDOW: i32 = 64 << 20;

#[derive(Clone, Copy)]
struct Place {
    position: u32,
    length: u32,
    is_last: bool,
    stack: u32,
}

#[derive(Default)]
struct Stream {
    /// `None` until a segment tells.
    next: Option<u32>,
    /// Each with its time.
    early: Vec<(Place, u64, Vec<u8>)>,
    has_bytes: bool,
    has_ended: bool,
}

impl Stream {
    fn distance(&self, position: u32) -> i32 {
        self.next.map_or(0, |next| position.wrapping_sub(next).cast_signed())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.early) + self.early.iter().map(|(.., bytes)| bytes.len()).sum::<usize>()
    }

    fn earliest(&self) -> Option<(usize, u32)> {
        self.early
            .iter()
            .map(|(place, ..)| place.position)
            .enumerate()
            .min_by_key(|(_, position)| self.distance(*position))
    }
}

pub struct Ordered {
    pub conversation: Conversation,
    streams: [Stream; 2],
}

impl Ordered {
    pub fn new(is_whole: bool) -> Self {
        Self { conversation: Conversation::new(is_whole), streams: Default::default() }
    }

    /// `may_wait` is false where segments cannot overtake each other.
    pub fn add(&mut self, segment: &Segment, bytes: &[u8], may_wait: bool) {
        let (direction, now): (usize, u64) = ((segment.flags & flag::INCOMING) as usize, segment.header.time);
        if segment.flags & flag::ACKNOWLEDGES != 0 {
            self.advance(1 - direction, segment.acknowledged, now);
        }
        let (position, length, stack) = (segment.position, segment.length, segment.header.stack());
        let place = Place { position, length, stack, is_last: segment.flags & flag::LAST != 0 };
        let stream: &mut Stream = &mut self.streams[direction];
        let gap: i32 = stream.distance(position);
        if gap < -WINDOW {
            *stream = Stream::default();
            self.conversation.lose(direction);
        } else if may_wait && gap > 0 && self.conversation.ignorable(direction) < gap as u64 {
            stream.early.push((place, now, bytes.into()));
            if stream.early.len() > EARLY_SEGMENTS || stream.memory() > EARLY_BYTES {
                self.give_up_gap(direction, now);
            }
            return;
        }
        self.advance(direction, position, now);
        self.deliver(direction, place, bytes, now);
        self.advance(direction, position, now);
    }

    /// Delivers what has waited, as far as it follows on, and passes over all that is missing before `position`.
    fn advance(&mut self, direction: usize, position: u32, now: u64) {
        loop {
            let stream: &mut Stream = &mut self.streams[direction];
            let reach: i32 = stream.distance(position).max(0);
            let Some((index, _)) = stream.earliest().filter(|(_, start)| stream.distance(*start) <= reach) else {
                break;
            };
            let (place, _, bytes) = stream.early.swap_remove(index);
            stream.early.shrink_to(stream.early.len() * 2);
            self.skip_to(direction, place.position, now);
            self.deliver(direction, place, &bytes, now);
        }
        self.skip_to(direction, position, now);
    }

    fn skip_to(&mut self, direction: usize, position: u32, now: u64) {
        let stream: &mut Stream = &mut self.streams[direction];
        if let gap @ 0.. = stream.distance(position)
            && !stream.has_ended
        {
            (stream.next, stream.has_bytes) = (Some(position), stream.has_bytes || gap > 0);
            self.conversation.skip(direction, gap as u64, now);
        }
    }

    /// For a segment that does not begin after the next byte.
    fn deliver(&mut self, direction: usize, place: Place, bytes: &[u8], now: u64) {
        let stream: &mut Stream = &mut self.streams[direction];
        let known: u32 = stream.distance(place.position).unsigned_abs();
        let Some(length) = place.length.checked_sub(known).filter(|_| !stream.has_ended) else { return };
        let new: &[u8] = bytes.get(known as usize..bytes.len().min(place.length as usize)).unwrap_or_default();
        (stream.next, stream.has_ended) = (Some(place.position.wrapping_add(place.length)), place.is_last);
        stream.has_bytes |= length > 0;
        self.conversation.push(direction, new, now, place.stack);
        self.conversation.skip(direction, u64::from(length) - new.len() as u64, now);
        if place.is_last {
            self.conversation.end(direction, now);
        }
    }

    fn give_up_gap(&mut self, direction: usize, now: u64) {
        if let Some((_, position)) = self.streams[direction].earliest() {
            self.advance(direction, position, now);
        }
    }

    /// Stops waiting for what has been missing for a while, or with `u64::MAX` for anything.
    pub fn give_up_gaps(&mut self, now: u64) {
        for direction in 0..2 {
            while let Some(time) = self.streams[direction].early.iter().map(|(_, time, _)| *time).min()
                && now.saturating_sub(time) >= PATIENCE
            {
                self.give_up_gap(direction, time);
            }
        }
    }

    pub fn next(&self, direction: usize) -> u32 {
        self.streams[direction].next.unwrap_or(0)
    }

    pub fn is_one_sided(&self) -> bool {
        self.streams.iter().any(|stream| !stream.has_bytes)
    }

    /// In how many directions.
    pub fn ended(&self) -> usize {
        self.streams.iter().filter(|stream| stream.has_ended).count()
    }

    /// Beside its own size.
    pub fn memory(&self) -> usize {
        self.conversation.memory() + self.streams.iter().map(Stream::memory).sum::<usize>()
    }
}
