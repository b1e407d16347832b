//! Both directions of one connection. A direction is 0 or 1, and the content tells which is the client's.

use super::reader::{Reader, Stop};
use super::recognise::{NewParser, recognise};
use super::{Ledger, Parser, Results, Role, Verdict};

/// After this many segments in a row that could not be read, the protocol is taken to be another.
const STRIKES: u8 = 16;
/// Stands in a payload for bytes that were not captured.
const HOLE: &[u8] = b"...";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Undecided,
    Understood,
    /// Nothing has been recognised for a while. It may still be, if that was one long message.
    Unknown,
    /// These two are final.
    Encrypted,
    Abandoned,
}

#[derive(Default)]
pub struct Conversation {
    parser: Option<Box<dyn Parser>>,
    client: usize,
    readers: [Reader; 2],
    ledger: Ledger,
    standing: Standing,
    strikes: u8,
    /// Whether bytes have been passed over since reading last went on.
    has_skipped: bool,
}

impl Conversation {
    /// `is_whole` says that its first bytes are the connection's first.
    pub fn new(is_whole: bool) -> Self {
        let mut new = Self::default();
        if !is_whole {
            new.readers.iter_mut().for_each(Reader::lose);
            new.ledger.lose();
        }
        new
    }

    /// From now on it keeps up to this much of each request and response.
    pub fn keep_payloads(&mut self, bytes: usize) {
        self.ledger.payload_bytes = bytes;
    }

    /// `stack` is the id of the stack that sent the bytes, or 0.
    pub fn push(&mut self, direction: usize, bytes: &[u8], now: u64, stack: u32) {
        (self.ledger.now, self.ledger.stack) = (now, stack);
        let mut rest: Option<Vec<u8>> = if bytes.is_empty() { None } else { self.read(direction, bytes) };
        while let Some(bytes) = rest.filter(|rest| !rest.is_empty()) {
            rest = self.read(direction, &bytes);
        }
    }

    /// Gives what is left for the next protocol.
    fn read(&mut self, direction: usize, mut bytes: &[u8]) -> Option<Vec<u8>> {
        if matches!(self.standing, Standing::Encrypted | Standing::Abandoned) {
            return None;
        }
        if self.parser.is_none() || self.readers[direction].is_lost {
            self.find_start(direction, std::mem::take(&mut bytes))?;
        }
        let (role, finished): (Role, u64) = (self.role(direction), self.ledger.finished);
        let stop: Stop = self.readers[direction].read(role, bytes, self.parser.as_deref_mut()?, &mut self.ledger);
        if self.ledger.finished > finished {
            self.strikes = 0;
        }
        match stop {
            Stop::Drained => {}
            Stop::Invalid => self.strike(direction),
            Stop::Switched(rest) => {
                self.ledger.close("");
                (self.parser, self.readers, self.standing) = Default::default();
                return Some(rest);
            }
            Stop::Abandoned => {
                self.ledger.lose();
                (self.parser, self.readers, self.standing) = (None, Default::default(), Standing::Abandoned);
            }
        }
        None
    }

    /// `None` unless reading can go on, with the bytes that the reader has kept.
    fn find_start(&mut self, direction: usize, bytes: &[u8]) -> Option<()> {
        let (role, mut found): (Role, Option<(Role, NewParser)>) = (self.role(direction), None);
        let (verdict, has_given_up) =
            self.readers[direction].seek(bytes, self.ledger.now, |bytes| match &self.parser {
                Some(parser) => parser.resumes(role, bytes),
                None => recognise(bytes, &mut found),
            });
        if has_given_up {
            self.ledger.lose();
            self.has_skipped = true;
        }
        match (verdict, found) {
            // Each of a protocol's short messages may look like the start of one that is known.
            (Verdict::More, _) => {
                if has_given_up {
                    self.count_strike();
                }
                return None;
            }
            (Verdict::No, _) => {
                self.strike(direction);
                return None;
            }
            (Verdict::Yes, Some((_, None))) => {
                (self.readers, self.standing) = (Default::default(), Standing::Encrypted);
                return None;
            }
            (Verdict::Yes, Some((role, Some(new_parser)))) => {
                // What the other side has sent so far came before any request.
                if self.readers[1 - direction].memory() > 0 {
                    self.lose(1 - direction);
                }
                self.client = if role == Role::Client { direction } else { 1 - direction };
                (self.parser, self.standing, self.strikes) = (Some(new_parser()), Standing::Understood, 0);
            }
            (Verdict::Yes, None) => {}
        }
        self.ledger.results.resynchronised += u64::from(std::mem::take(&mut self.has_skipped));
        self.readers[direction].is_lost = false;
        Some(())
    }

    fn strike(&mut self, direction: usize) {
        self.lose(direction);
        self.count_strike();
    }

    fn count_strike(&mut self) {
        self.strikes = self.strikes.saturating_add(1);
        if self.strikes >= STRIKES {
            (0..2).for_each(|direction| self.lose(direction));
            (self.parser, self.standing) = (None, Standing::Unknown);
        }
    }

    /// Any number of bytes are missing.
    pub fn lose(&mut self, direction: usize) {
        let role: Role = self.role(direction);
        self.parser.iter_mut().for_each(|parser| parser.lose(role));
        self.readers[direction].lose();
        self.ledger.lose();
        self.has_skipped = true;
    }

    fn role(&self, direction: usize) -> Role {
        if direction == self.client { Role::Client } else { Role::Server }
    }

    /// This many bytes are missing from the capture.
    pub fn skip(&mut self, direction: usize, length: u64, now: u64) {
        match self.readers[direction].ignorable() {
            _ if length == 0 => {}
            ignorable if ignorable < length => self.lose(direction),
            _ => {
                self.ledger.now = now;
                self.ledger.credit(self.role(direction), length, HOLE);
                self.readers[direction].pass(length);
                self.read(direction, &[]);
            }
        }
    }

    /// How many of the next bytes can be [skipped](Self::skip) at no loss, but for a payload.
    pub fn ignorable(&self, direction: usize) -> u64 {
        self.readers[direction].ignorable()
    }

    /// This direction has ended. A client that has said all may still be answered.
    pub fn end(&mut self, direction: usize, now: u64) {
        if self.role(direction) == Role::Server {
            self.close("closed", now);
        }
    }

    /// Nothing more will be seen. `error` is for what still waits, and is empty if the connection goes on unseen.
    pub fn close(&mut self, error: &'static str, now: u64) {
        self.ledger.now = now;
        if !error.is_empty() && self.readers.iter().any(Reader::ends_with_connection) {
            self.ledger.finish();
        }
        self.ledger.close(error);
    }

    /// Reports the requests that have waited for `timeout`, and the pairs that time has confirmed.
    pub fn expire(&mut self, timeout: u64, now: u64) {
        self.ledger.now = now;
        self.ledger.expire(timeout);
    }

    pub fn take_results(&mut self) -> Results {
        std::mem::take(&mut self.ledger.results)
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// The direction in which requests travel.
    pub fn client(&self) -> usize {
        self.client
    }

    /// Whether it has bytes that were never understood, and no others.
    pub fn is_foreign(&self) -> bool {
        self.has_skipped
            && self.ledger.finished == 0
            && matches!(self.standing, Standing::Undecided | Standing::Unknown)
    }

    /// When the oldest request began that has not been reported yet.
    pub fn waiting_since(&self) -> Option<u64> {
        self.ledger.waiting_since()
    }

    pub fn is_idle(&self) -> bool {
        self.ledger.is_idle()
    }

    /// Beside its own size.
    pub fn memory(&self) -> usize {
        let buffers: usize = self.readers.iter().map(Reader::memory).sum();
        buffers + self.ledger.memory() + self.parser.as_ref().map_or(0, |parser| parser.memory())
    }
}
