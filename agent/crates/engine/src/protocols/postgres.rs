//! PostgreSQL's protocol, version 3. An exchange is a simple query, or the messages that lead up to an `Execute`.

use super::exchange::Protocol;
use super::sql::{self, Prepared, STATEMENT_BYTES};
use super::{Exchange, Ledger, Parser, Role, Step, Verdict, start_of};

const HEADER_BYTES: usize = 5;
/// Enough for two names, and for an error up to its code.
const NAMES_BYTES: usize = 512;
const FROM_CLIENT: &[u8] = b"QPBEDCHSXFdcfp";
const FROM_SERVER: &[u8] = b"123ACDEGHIKNRSTVWZcdnstv";

/// What ends an exchange.
mod until {
    /// The client has yet to say.
    pub const UNDECIDED: u32 = 0;
    pub const READY: u32 = 1;
    pub const COMPLETE: u32 = 2;
    pub const DESCRIBED: u32 = 3;
    /// `ReadyForQuery`, which answers a `Sync`.
    pub const SYNCED: u32 = 4;
    pub const LOGGED_IN: u32 = 5;
}

/// The messages that have no type, and come first.
enum Opening {
    Startup,
    Encryption,
    Cancel,
}

fn opening(bytes: &[u8]) -> Result<(Opening, u64), Verdict> {
    Ok(match *bytes {
        [0, 0, 0, 8, 4, 0xd2, 0x16, 0x2f | 0x30, ..] => (Opening::Encryption, 8),
        [0, 0, high, low, 4, 0xd2, 0x16, 0x2e, ..] => (Opening::Cancel, u16::from_be_bytes([high, low]).max(8).into()),
        [0, 0, high @ 0..40, low, 0, 3, 0, 0..=2, ..] => {
            (Opening::Startup, u16::from_be_bytes([high, low]).max(8).into())
        }
        [0] | [0, 0, ..] if bytes.len() < 8 => return Err(Verdict::More),
        _ => return Err(Verdict::No),
    })
}

/// Its type, the length of its body, and what follows its header.
fn header(bytes: &[u8]) -> Option<(u8, Option<usize>, &[u8])> {
    let (&[kind, ref length @ ..], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    Some((
        kind,
        Some(u32::from_be_bytes(*length) as usize).filter(|&it| it <= 1 << 30).and_then(|it| it.checked_sub(4)),
        rest,
    ))
}

fn are_messages(mut bytes: &[u8], kinds: &[u8]) -> Verdict {
    if bytes.len() < HEADER_BYTES {
        return if bytes.first().is_none_or(|kind| kinds.contains(kind)) { Verdict::More } else { Verdict::No };
    }
    while let Some((kind, length, rest)) = header(bytes) {
        let Some(length) = length.filter(|&length| kinds.contains(&kind) && length < 1 << 24) else {
            return Verdict::No;
        };
        bytes = rest.get(length..).unwrap_or_default();
    }
    Verdict::Yes
}

pub(super) fn is_request(bytes: &[u8]) -> Verdict {
    let begins_query = || match header(bytes) {
        Some((kind, Some(length), rest)) => match (kind, start_of(rest, length, 8)) {
            (b'Q' | b'P' | b'B', None) => Verdict::More,
            (b'Q' | b'P', Some(start)) => Verdict::of(length > 0 && start.split(|&byte| byte == 0).all(sql::is_text)),
            (b'B', _) => rest.get(length).map_or(Verdict::More, |next| Verdict::of(b"DE".contains(next))),
            _ => Verdict::No,
        },
        _ => Verdict::No,
    };
    opening(bytes).map_or_else(|it| it, |_| Verdict::Yes).or(are_messages(bytes, FROM_CLIENT).and(begins_query))
}

#[derive(Default)]
pub(super) struct Postgres {
    prepared: Prepared,
    /// The server's next byte says whether it will encrypt.
    is_asked_to_encrypt: bool,
    /// Whether the exchange that the client is putting together has a `Describe`.
    describes: bool,
}

impl Parser for Postgres {
    fn resumes(&self, role: Role, bytes: &[u8]) -> Verdict {
        match role {
            Role::Client => is_request(bytes),
            Role::Server if self.is_asked_to_encrypt => Verdict::Yes,
            Role::Server => are_messages(bytes, FROM_SERVER),
        }
    }

    fn read(&mut self, role: Role, bytes: &[u8], ledger: &mut Ledger) -> Step {
        match (role, bytes.first()) {
            (_, None) => return Step::More,
            (Role::Client, Some(0)) => return self.open(bytes, ledger),
            (Role::Server, Some(answer)) if std::mem::take(&mut self.is_asked_to_encrypt) => {
                return if *answer == b'N' { Step::Overhead(1) } else { Step::Switch(1) };
            }
            _ => {}
        }
        let Some((kind, length, rest)) = header(bytes) else { return Step::More };
        let kinds: &[u8] = if role == Role::Client { FROM_CLIENT } else { FROM_SERVER };
        let Some(length) = length.filter(|_| kinds.contains(&kind)) else { return Step::Invalid };
        let limit: usize = match (role, kind) {
            (Role::Client, b'Q' | b'P') => STATEMENT_BYTES,
            (Role::Client, b'B' | b'C') | (Role::Server, b'E') => NAMES_BYTES,
            _ => 0,
        };
        let Some(body) = start_of(rest, length, limit) else { return Step::More };
        let whole: u64 = (HEADER_BYTES + length) as u64;
        match role {
            Role::Client => self.ask(kind, body, ledger)(whole),
            Role::Server => answer(kind, body, ledger)(whole),
        }
    }

    fn lose(&mut self, role: Role) {
        if role == Role::Client {
            *self = Self::default();
        }
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.prepared.memory()
    }
}

fn exchange(method: &[u8], kind: u32, is_silent: bool) -> Exchange {
    Exchange { protocol: Protocol::Postgres, method: method.into(), kind, is_silent, ..Exchange::default() }
}

fn begun(ledger: &mut Ledger) -> Option<&mut Exchange> {
    ledger.attended(Role::Client).filter(|exchange| exchange.kind == until::UNDECIDED)
}

impl Postgres {
    fn open(&mut self, bytes: &[u8], ledger: &mut Ledger) -> Step {
        let (kind, length) = match opening(bytes) {
            Ok(found) => found,
            Err(verdict) => return if verdict == Verdict::More { Step::More } else { Step::Invalid },
        };
        match kind {
            Opening::Startup => ledger.open(exchange(b"CONNECT", until::LOGGED_IN, true)),
            Opening::Encryption => self.is_asked_to_encrypt = true,
            Opening::Cancel => {}
        }
        Step::Overhead(length)
    }

    fn ask(&mut self, kind: u8, body: &[u8], ledger: &mut Ledger) -> fn(u64) -> Step {
        let mut texts = body.split(|&byte| byte == 0);
        let (first, second): (&[u8], &[u8]) = (texts.next().unwrap_or_default(), texts.next().unwrap_or_default());
        if b"PBEDCS".contains(&kind) && begun(ledger).is_none() {
            // It is worth an event once it has a statement, or an error.
            ledger.open(exchange(
                if kind == b'E' { b"FETCH" } else { b"SYNC" },
                until::UNDECIDED,
                !b"PBE".contains(&kind),
            ));
            self.describes = false;
        }
        if b"QF".contains(&kind) || (kind == b'H' && !self.describes) {
            ledger.withdraw(until::UNDECIDED);
        }
        match (kind, begun(ledger)) {
            (b'Q', _) => {
                let mut query: Exchange = exchange(b"", until::READY, false);
                sql::describe(&mut query, sql::mask(first, Protocol::Postgres));
                ledger.open(query);
            }
            (b'F', _) => ledger.open(exchange(b"CALL", until::READY, false)),
            (b'P', Some(begun)) => {
                (begun.method, begun.path) = (b"PREPARE".into(), sql::mask(second, Protocol::Postgres));
                begun.is_silent = false;
                self.prepared.insert(first, &begun.path);
            }
            (b'B', Some(begun)) => self.prepared.describe(begun, second),
            (b'C', _) => first.strip_prefix(b"S").into_iter().for_each(|name| self.prepared.remove(name)),
            (b'D', _) => self.describes = true,
            (b'E', Some(begun)) => (begun.kind, begun.is_silent) = (until::COMPLETE, false),
            (b'S', Some(begun)) => begun.kind = until::SYNCED,
            (b'H', Some(begun)) => begun.kind = until::DESCRIBED,
            // A password.
            (b'p', _) => return Step::Overhead,
            _ => {}
        }
        Step::Take
    }
}

fn answer(kind: u8, body: &[u8], ledger: &mut Ledger) -> fn(u64) -> Step {
    // After an error the server passes over all up to the next `Sync`.
    while kind == b'Z' && ledger.answer_next().is_some_and(|it| matches!(it.kind, until::COMPLETE | until::DESCRIBED)) {
        ledger.abort(Role::Server, "skipped");
    }
    let Some(exchange) = ledger.answer_next() else {
        if b"ZC".contains(&kind) {
            ledger.lose();
        }
        return Step::Take;
    };
    if kind == b'E' {
        exchange.set_error_code(body.split(|&byte| byte == 0).find_map(|it| it.strip_prefix(b"C")).unwrap_or_default());
        exchange.is_silent &= !matches!(exchange.kind, until::LOGGED_IN | until::SYNCED);
    }
    match (exchange.kind, kind) {
        (_, b'Z') | (until::COMPLETE, b'C' | b'I' | b's' | b'E') | (until::DESCRIBED, b'T' | b'n' | b'E') => {
            Step::Finish
        }
        (until::LOGGED_IN, b'E') => Step::Finish,
        (until::LOGGED_IN, _) => Step::Overhead,
        // While the client copies rows in, the server ignores a `Sync`.
        (until::COMPLETE, b'G') => {
            ledger.withdraw(until::SYNCED);
            Step::Take
        }
        _ => Step::Take,
    }
}
