//! Cuts one direction of a connection into the steps that a parser asks for.

use super::{Ledger, Parser, Role, Step, Verdict};

/// The longest head of a message that is read.
pub(super) const HEAD_BYTES: usize = 64 << 10;
const ENDLESS: u64 = u64::MAX;

/// Where reading has stopped.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Drained,
    /// With the bytes that are the next protocol's.
    Switched(Vec<u8>),
    Invalid,
    Abandoned,
}

#[derive(Default)]
pub(super) struct Reader {
    /// The start of a message, until the parser can tell what it is.
    buffer: Vec<u8>,
    /// When its first byte came.
    since: u64,
    /// The step that is under way, and how many of its bytes are still to come.
    step: Option<(Step, u64)>,
    /// The place in the stream is not known.
    pub is_lost: bool,
}

impl Reader {
    /// Looks for a start, which only the start of some segment is taken to be. After `Yes` the bytes are kept for the next
    /// [`Self::read`]. Also says whether it has given up bytes that it had kept.
    pub fn seek(&mut self, bytes: &[u8], now: u64, mut test: impl FnMut(&[u8]) -> Verdict) -> (Verdict, bool) {
        let has_kept: bool = !self.buffer.is_empty();
        if has_kept {
            self.buffer.extend_from_slice(bytes);
            match test(&self.buffer) {
                // The tail of a message may look like the start of a long one, and must not swallow a real start.
                Verdict::More if self.is_lost && test(bytes) == Verdict::Yes => self.buffer = Vec::new(),
                Verdict::More if self.buffer.len() <= HEAD_BYTES => return (Verdict::More, false),
                Verdict::Yes => return (Verdict::Yes, false),
                _ => (self.buffer, self.is_lost) = (Vec::new(), true),
            }
        }
        let verdict: Verdict = test(bytes);
        match verdict {
            Verdict::No => self.is_lost = true,
            Verdict::Yes | Verdict::More => (self.buffer, self.since) = (bytes.into(), now),
        }
        (verdict, has_kept)
    }

    pub fn read(&mut self, role: Role, bytes: &[u8], parser: &mut dyn Parser, ledger: &mut Ledger) -> Stop {
        let mut joined: Vec<u8> = std::mem::take(&mut self.buffer);
        if joined.is_empty() {
            self.since = ledger.now;
        } else {
            joined.extend_from_slice(bytes);
        }
        let mut rest: &[u8] = if joined.is_empty() { bytes } else { &joined };
        loop {
            if let Some((step, left)) = &mut self.step {
                let taken: &[u8];
                (taken, rest) = rest.split_at(rest.len().min(usize::try_from(*left).unwrap_or(usize::MAX)));
                if !taken.is_empty() {
                    ledger.credit(
                        role,
                        taken.len() as u64,
                        if matches!(step, Step::Overhead(_)) { &[] } else { taken },
                    );
                    (*left, self.since) = (*left - taken.len() as u64, ledger.now);
                }
                if *left > 0 {
                    return Stop::Drained;
                }
                match self.step.take() {
                    Some((Step::Finish(_), _)) => ledger.finish(),
                    Some((Step::Switch(_), _)) => {
                        ledger.finish();
                        return Stop::Switched(rest.into());
                    }
                    _ => {}
                }
            }
            ledger.since = self.since;
            self.step = Some(match parser.read(role, rest, ledger) {
                step @ (Step::Take(length) | Step::Overhead(length) | Step::Finish(length) | Step::Switch(length)) => {
                    (step, length)
                }
                Step::UntilClose => (Step::UntilClose, ENDLESS),
                Step::More if rest.len() <= HEAD_BYTES => break,
                Step::More | Step::Invalid => return Stop::Invalid,
                Step::Abandon => return Stop::Abandoned,
            });
        }
        // A head that comes byte by byte is not copied each time.
        self.buffer = if rest.len() == joined.len() { joined } else { rest.into() };
        Stop::Drained
    }

    /// How many of the next bytes are not looked at.
    pub fn ignorable(&self) -> u64 {
        self.step.map_or(0, |(_, left)| left)
    }

    /// Passes over bytes that are [ignorable](Self::ignorable).
    pub fn pass(&mut self, length: u64) {
        if let Some((_, left)) = &mut self.step {
            *left -= length.min(*left);
        }
    }

    pub fn ends_with_connection(&self) -> bool {
        matches!(self.step, Some((Step::UntilClose, _)))
    }

    pub fn lose(&mut self) {
        *self = Self { is_lost: true, ..Self::default() };
    }

    pub fn memory(&self) -> usize {
        self.buffer.capacity()
    }
}
