//! Tells a protocol by the start of a message.

use super::http1::{self, Http1};
use super::http2::{self, Http2};
use super::mysql::{self, Mysql};
use super::postgres::{self, Postgres};
use super::redis::{self, Redis};
use super::{Ledger, Parser, Role, Step, Verdict, line};

type Test = fn(&[u8]) -> Verdict;
/// `None` for TLS.
pub(super) type NewParser = Option<fn() -> Box<dyn Parser>>;

fn new<P: Parser + Default + 'static>() -> Box<dyn Parser> {
    Box::<P>::default()
}

/// Each test, who sends what it looks for, and the parser for it.
const SIGNS: [(Test, Role, NewParser); 9] = [
    (http1::is_request, Role::Client, Some(new::<Http1>)),
    (http2::is_from_client, Role::Client, Some(new::<Http2>)),
    (http2::is_first_from_server, Role::Server, Some(new::<Http2>)),
    (redis::is_command, Role::Client, Some(new::<Redis>)),
    (postgres::is_request, Role::Client, Some(new::<Postgres>)),
    (mysql::is_greeting, Role::Server, Some(new::<Mysql>)),
    (mysql::is_request, Role::Client, Some(new::<Mysql>)),
    (is_proxy_header, Role::Client, Some(new::<ProxyHeader>)),
    (is_tls, Role::Client, None),
];

/// Sets `found` along with `Yes`.
pub(super) fn recognise(bytes: &[u8], found: &mut Option<(Role, NewParser)>) -> Verdict {
    let mut best: Verdict = Verdict::No;
    for (test, role, parser) in SIGNS {
        best = best.or(test(bytes));
        if best == Verdict::Yes {
            *found = Some((role, parser));
            break;
        }
    }
    best
}

fn is_tls(bytes: &[u8]) -> Verdict {
    match bytes {
        [20..=23] | [20..=23, 3] | [20..=23, 3, 0..=4] => Verdict::More,
        // The last is the upper byte of the record's length.
        _ => Verdict::of(matches!(bytes, [20..=23, 3, 0..=4, 0..=0x48, ..])),
    }
}

const PROXY_TEXT: &[u8] = b"PROXY ";
const PROXY_BINARY: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

fn is_proxy_header(bytes: &[u8]) -> Verdict {
    Verdict::of_prefix(bytes, PROXY_TEXT).or(Verdict::of_prefix(bytes, PROXY_BINARY))
}

/// What a load balancer puts before a connection, in either version of the PROXY protocol.
#[derive(Default)]
struct ProxyHeader;

impl Parser for ProxyHeader {
    fn resumes(&self, _: Role, bytes: &[u8]) -> Verdict {
        is_proxy_header(bytes)
    }

    fn read(&mut self, _: Role, bytes: &[u8], _: &mut Ledger) -> Step {
        let length: Option<u64> = match bytes.strip_prefix(PROXY_BINARY) {
            Some([_, _, high, low, ..]) => Some(16 + u64::from(u16::from_be_bytes([*high, *low]))),
            Some(_) => None,
            None => line(bytes).map(|(_, length)| length),
        };
        length.map_or(Step::More, Step::Switch)
    }

    fn lose(&mut self, _: Role) {}
}
