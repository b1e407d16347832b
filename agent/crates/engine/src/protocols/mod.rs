//! From the bytes of a connection to its requests and responses. It does no I/O and reads no clock.
//!
//! A [`Conversation`] recognises the protocol and cuts each direction into messages. That protocol's [`Parser`] says what
//! each message means, and the [`Ledger`] pairs them. Only the start of a message is ever kept, so a body of any size
//! costs no memory, and may be missing from the capture.

mod conversation;
mod exchange;
mod http1;
mod http2;
mod ledger;
mod mysql;
mod postgres;
mod reader;
mod recognise;
mod redis;
mod route;
mod sql;
#[cfg(test)]
mod tests;

pub use conversation::{Conversation, Standing};
pub use exchange::{Ending, Exchange};
use ledger::Ledger;
pub use ledger::Results;

/// Who has sent some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Client,
    Server,
}

/// Whether some bytes are the start of what was looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Yes,
    No,
    /// There are too few to tell.
    More,
}

impl Verdict {
    fn of(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }

    fn of_prefix(bytes: &[u8], prefix: &[u8]) -> Self {
        if bytes.len() < prefix.len() && prefix.starts_with(bytes) {
            return Self::More;
        }
        Self::of(bytes.starts_with(prefix))
    }

    fn or(self, other: Self) -> Self {
        if self == Self::Yes || other == Self::No { self } else { other }
    }

    fn and(self, other: impl FnOnce() -> Self) -> Self {
        if self == Self::Yes { other() } else { self }
    }
}

/// What to do with the next bytes. A length may reach beyond those that have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// Ask again with more.
    More,
    /// They belong to the exchange that the ledger attends to.
    Take(u64),
    /// The same, but they are not shown as its payload.
    Overhead(u64),
    /// The same as `Take`, and they end its response.
    Finish(u64),
    /// The response ends with the connection.
    UntilClose,
    /// The same as `Finish`, and another protocol follows.
    Switch(u64),
    /// They break the protocol, so the place in the stream is lost.
    Invalid,
    /// The connection no longer has requests that could be paired.
    Abandon,
}

trait Parser {
    /// Whether reading can go on from here, after the place was lost.
    fn resumes(&self, role: Role, bytes: &[u8]) -> Verdict;

    /// `bytes` follow those of the last step, and may be none. A step of no length must change the parser's state.
    fn read(&mut self, role: Role, bytes: &[u8], ledger: &mut Ledger) -> Step;

    /// Forgets what the missing bytes could have changed.
    fn lose(&mut self, role: Role);

    fn memory(&self) -> usize {
        size_of_val(self)
    }
}

/// A line without its end, and its length with it.
fn line(bytes: &[u8]) -> Option<(&[u8], u64)> {
    let text: &[u8] = &bytes[..memchr::memchr(b'\n', bytes)?];
    Some((text.strip_suffix(b"\r").unwrap_or(text), text.len() as u64 + 1))
}

fn decimal<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The first `limit` bytes of a message of `length`, once they have come.
fn start_of(bytes: &[u8], length: usize, limit: usize) -> Option<&[u8]> {
    bytes.get(..length.min(limit))
}
