//! The protocol of MySQL and MariaDB. It is read without what the handshake has agreed, which a capture may have missed.

use super::exchange::Protocol;
use super::sql::{self, Prepared, STATEMENT_BYTES};
use super::{Exchange, Ledger, Parser, Role, Step, Verdict, start_of};

const HEADER_BYTES: usize = 4;
/// A packet of this length is continued by the next.
const FULL: usize = 0xff_ffff;
/// Enough for a reply up to its flags.
const REPLY_BYTES: usize = 32;
/// The length of a login that only asks for TLS.
const TLS_REQUEST_BYTES: usize = 32;
/// zlib and zstd.
const COMPRESSION: u32 = 1 << 5 | 1 << 26;
const MORE_RESULTS: u16 = 0x08;
const CURSOR_EXISTS: u16 = 0x40;
/// MariaDB's name for the statement that was prepared last.
const LAST_STATEMENT: [u8; 4] = [0xff; 4];

const QUIT: u8 = 0x01;
const INIT_DB: u8 = 0x02;
const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const PING: u8 = 0x0e;
const CHANGE_USER: u8 = 0x11;
const BINLOG_DUMP: u8 = 0x12;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const RESET: u8 = 0x1a;
const FETCH: u8 = 0x1c;
const BINLOG_DUMP_GTID: u8 = 0x1e;
const RESET_CONNECTION: u8 = 0x1f;
const BULK_EXECUTE: u8 = 0xfa;

/// The length of its payload, its number within the command, and what follows its header.
fn header(bytes: &[u8]) -> Option<(usize, u8, &[u8])> {
    let (&[low, middle, high, number], rest) = bytes.split_first_chunk()?;
    Some((u32::from_le_bytes([low, middle, high, 0]) as usize, number, rest))
}

/// Tests the length and number of the first packet, and its first `limit` bytes.
fn test_packet(bytes: &[u8], limit: usize, test: impl Fn(usize, u8, &[u8]) -> bool) -> Verdict {
    match header(bytes) {
        Some((length, number @ ..=2, rest)) => {
            start_of(rest, length, limit).map_or(Verdict::More, |start| Verdict::of(test(length, number, start)))
        }
        Some(_) => Verdict::No,
        None => Verdict::More,
    }
}

pub(super) fn is_greeting(bytes: &[u8]) -> Verdict {
    test_packet(bytes, 3, |length, number, start| {
        number == 0 && (32..256).contains(&length) && matches!(start, [10, b'1'..=b'9', b'.' | b'0'..=b'9'])
    })
}

/// Within TLS, the login has the number 2.
fn is_login(number: u8, start: &[u8]) -> bool {
    matches!(number, 1 | 2) && start.get(9..28).is_some_and(|filler| filler == [0; 19]) && start[1] & 2 != 0
}

pub(super) fn is_request(bytes: &[u8]) -> Verdict {
    test_packet(bytes, TLS_REQUEST_BYTES, |_, number, start| match (number, start) {
        (0, [QUERY, 0, 1, text @ ..] | [QUERY | PREPARE, text @ ..]) => text.len() >= 4 && sql::is_text(text),
        (0, [EXECUTE, _, _, _, _, _, 1, 0, 0, 0, ..] | [PING]) => true,
        _ => is_login(number, start),
    })
}

/// Where the server is in a response.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Columns,
    Rows,
    /// This many definitions still follow the answer to a `PREPARE`.
    Definitions(u32),
}

#[derive(Default)]
pub(super) struct Mysql {
    prepared: Prepared,
    place: Place,
    /// Whether each role's last packet was full.
    continues: [bool; 2],
    /// The client is sending a file, up to an empty packet.
    uploads: bool,
}

impl Parser for Mysql {
    fn resumes(&self, role: Role, bytes: &[u8]) -> Verdict {
        match role {
            Role::Client => is_request(bytes),
            Role::Server => match header(bytes) {
                // The number of a result's columns, a success or an error, or else a step of a login within TLS.
                Some((1..=4, 1, _) | (7.., 1..=3, [0 | 0xff, ..]) | (2..256, 3, [1 | 0xfe, ..])) => Verdict::Yes,
                Some((_, 1..=3, [])) | None => Verdict::More,
                Some(_) => Verdict::No,
            },
        }
    }

    fn read(&mut self, role: Role, bytes: &[u8], ledger: &mut Ledger) -> Step {
        let Some((length, number, rest)) = header(bytes) else { return Step::More };
        let limit: usize = if role == Role::Client { STATEMENT_BYTES } else { REPLY_BYTES };
        let Some(start) = start_of(rest, length, limit) else { return Step::More };
        let step: fn(u64) -> Step = match role {
            _ if std::mem::replace(&mut self.continues[role as usize], length == FULL) => Step::Take,
            Role::Client => self.ask(number, start, ledger),
            Role::Server if number == 0 && is_greeting(&bytes[..HEADER_BYTES + start.len()]) == Verdict::Yes => {
                Step::Overhead
            }
            Role::Server => self.answer(length, start, ledger),
        };
        step((HEADER_BYTES + length) as u64)
    }

    fn lose(&mut self, role: Role) {
        (self.continues[role as usize], self.uploads) = (false, false);
        match role {
            Role::Client => self.prepared.remove(&LAST_STATEMENT),
            Role::Server => self.place = Place::Start,
        }
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + self.prepared.memory()
    }
}

impl Mysql {
    fn ask(&mut self, number: u8, start: &[u8], ledger: &mut Ledger) -> fn(u64) -> Step {
        if self.uploads {
            self.uploads = !start.is_empty();
            return Step::Take;
        }
        let (command, arguments): (u8, &[u8]) = match start.split_first() {
            Some((&command, arguments)) if number == 0 => (command, arguments),
            _ if !is_login(number, start) => return Step::Overhead,
            _ if start.len() == TLS_REQUEST_BYTES => return Step::Switch,
            _ if start.first_chunk().is_some_and(|flags| u32::from_le_bytes(*flags) & COMPRESSION != 0) => {
                return |_| Step::Abandon;
            }
            _ => (CHANGE_USER, &[]),
        };
        let mut exchange = Exchange { protocol: Protocol::Mysql, kind: command.into(), ..Exchange::default() };
        let statement: &[u8] = arguments.get(..4).unwrap_or_default();
        match (command, arguments) {
            // Attributes have values, and only their types tell where the statement begins.
            (QUERY, [1..=255, 1, ..]) => (exchange.method, exchange.is_incomplete) = (b"QUERY".into(), true),
            (QUERY, [0, 1, text @ ..] | text) => sql::describe(&mut exchange, sql::mask(text, Protocol::Mysql)),
            (PREPARE, text) => {
                (exchange.method, exchange.path) = (b"PREPARE".into(), sql::mask(text, Protocol::Mysql));
                self.prepared.insert(&LAST_STATEMENT, &exchange.path);
            }
            (EXECUTE | BULK_EXECUTE, _) => self.prepared.describe(&mut exchange, statement),
            (CLOSE | QUIT | SEND_LONG_DATA, _) => {
                self.prepared.remove(if command == CLOSE { statement } else { &[] });
                ledger.attend(Role::Client, None);
                return Step::Take;
            }
            (BINLOG_DUMP | BINLOG_DUMP_GTID, _) => return |_| Step::Abandon,
            (CHANGE_USER, _) => {
                ledger.open(Exchange { method: b"CONNECT".into(), is_silent: true, ..exchange });
                return Step::Overhead;
            }
            (INIT_DB, _) => exchange.set_method(b"USE"),
            (PING, _) => exchange.set_method(b"PING"),
            (FETCH, _) => exchange.set_method(b"FETCH"),
            (RESET | RESET_CONNECTION, _) => exchange.set_method(b"RESET"),
            (..RESET_CONNECTION, _) => exchange.set_method(b"COMMAND"),
            _ => return |_| Step::Invalid,
        }
        ledger.open(exchange);
        Step::Take
    }

    fn answer(&mut self, length: usize, start: &[u8], ledger: &mut Ledger) -> fn(u64) -> Step {
        // The marker that older clients are sent after definitions. The packet that ends rows for newer ones is longer.
        let is_marker: bool = length == 5 && start[0] == 0xfe;
        if let Place::Definitions(left) = self.place {
            if left > 0 || is_marker {
                self.place = Place::Definitions(left - u32::from(!is_marker));
                return Step::Overhead;
            }
            self.place = Place::Start;
        }
        let Some(exchange) = ledger.answer_next() else { return |_| Step::Invalid };
        let command: u8 = exchange.kind as u8;
        if self.place == Place::Start && matches!(command, FETCH | FIELD_LIST) {
            self.place = Place::Rows;
        }
        let flags: u16 = match (self.place, start) {
            // MariaDB's report of progress.
            (_, [0xff, 0xff, 0xff, ..]) => return Step::Take,
            (_, [0xff, low, high, rest @ ..]) => {
                exchange.set_error_code(rest.strip_prefix(b"#").and_then(|it| it.get(..5)).unwrap_or_default());
                exchange.is_silent &= command != CHANGE_USER;
                (exchange.status, self.place) = (Some(u16::from_le_bytes([*low, *high])), Place::Start);
                return Step::Finish;
            }
            (Place::Start, [0, statement @ ..]) if command == PREPARE => {
                let Some(&[ref id @ .., a, b, c, d]) = statement.first_chunk::<8>() else { return |_| Step::Invalid };
                self.prepared.insert(id, &exchange.path);
                let count = u32::from(u16::from_le_bytes([a, b])) + u32::from(u16::from_le_bytes([c, d]));
                (exchange.status, self.place) = (Some(0), Place::Definitions(count));
                return Step::Finish;
            }
            (Place::Start, [0, rest @ ..]) => flags_of_success(rest).unwrap_or(0),
            (Place::Start, _) if command == CHANGE_USER => return Step::Overhead,
            (Place::Start, [first, ..]) if matches!(command, QUERY | EXECUTE | BULK_EXECUTE) => {
                (self.place, self.uploads) =
                    if *first == 0xfb { (Place::Start, true) } else { (Place::Columns, false) };
                return Step::Take;
            }
            (Place::Start, _) => 0,
            (place, &[0xfe, _, _, low, high]) if is_marker => {
                let flags: u16 = u16::from_le_bytes([low, high]);
                if place == Place::Columns && flags & CURSOR_EXISTS == 0 {
                    self.place = Place::Rows;
                    return Step::Take;
                }
                flags
            }
            (_, [0xfe, rest @ ..]) if length < FULL => flags_of_success(rest).unwrap_or(0),
            _ => return Step::Take,
        };
        (exchange.status, self.place) = (Some(0), Place::Start);
        if flags & MORE_RESULTS == 0 { Step::Finish } else { Step::Take }
    }
}

/// They follow two numbers of any size: the rows that were changed, and the last id.
fn flags_of_success(mut rest: &[u8]) -> Option<u16> {
    for _ in 0..2 {
        rest = rest.get(
            match rest.first()? {
                0xfc => 3,
                0xfd => 4,
                0xfe => 9,
                _ => 1,
            }..,
        )?;
    }
    rest.first_chunk().map(|flags| u16::from_le_bytes(*flags))
}
