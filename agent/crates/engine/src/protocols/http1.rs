//! HTTP/1.0 and 1.1.

use std::mem::MaybeUninit;

use httparse::{Header, ParserConfig, Status};

use super::exchange::Protocol;
use super::{Exchange, Ledger, Parser, Role, Step, Verdict, decimal, line, route};

const MAX_HEADERS: usize = 256;
/// A connection is recognised by these. Within it, any method is read.
const METHODS: &str = "GET POST PUT DELETE HEAD PATCH OPTIONS CONNECT TRACE QUERY PURGE PROPFIND PROPPATCH MKCOL COPY MOVE \
    LOCK UNLOCK REPORT SEARCH LIST";

#[derive(Clone, Copy, Default)]
enum Part {
    #[default]
    Head,
    Body(u64),
    UntilClose,
    ChunkSize,
    /// With its line end.
    Chunk(u64),
    Trailers,
}

#[derive(Default)]
pub(super) struct Http1 {
    next: [Part; 2],
}

pub(super) fn is_request(bytes: &[u8]) -> Verdict {
    let Some(space) = bytes.iter().take(10).position(|&byte| byte == b' ') else {
        let may_be: bool = METHODS.split(' ').any(|method| method.as_bytes().starts_with(bytes));
        return if may_be { Verdict::More } else { Verdict::No };
    };
    Verdict::of(METHODS.split(' ').any(|method| method.as_bytes() == &bytes[..space])).and(|| match line(bytes) {
        Some((first, _)) => Verdict::of(first.ends_with(b" HTTP/1.1") || first.ends_with(b" HTTP/1.0")),
        None => Verdict::More,
    })
}

impl Parser for Http1 {
    fn resumes(&self, role: Role, bytes: &[u8]) -> Verdict {
        match role {
            Role::Client => is_request(bytes),
            Role::Server => Verdict::of_prefix(bytes, b"HTTP/1."),
        }
    }

    fn read(&mut self, role: Role, bytes: &[u8], ledger: &mut Ledger) -> Step {
        let last = |length: u64| if role == Role::Server { Step::Finish(length) } else { Step::Take(length) };
        let next: &mut Part = &mut self.next[role as usize];
        let step: Step;
        (step, *next) = match *next {
            Part::Head => match bytes.first() {
                None => return Step::More,
                // Some clients end a body with a line end that its length leaves out.
                Some(b'\r' | b'\n') => return Step::Take(1),
                Some(first) if !first.is_ascii_uppercase() => return Step::Invalid,
                Some(_) => match if role == Role::Client { request(bytes, ledger) } else { response(bytes, ledger) } {
                    Some(read) => read,
                    None if has_empty_line(bytes) => (Step::Invalid, Part::Head),
                    None => return Step::More,
                },
            },
            Part::Body(length) => (last(length), Part::Head),
            Part::UntilClose => (Step::UntilClose, Part::Head),
            Part::ChunkSize => match httparse::parse_chunk_size(bytes) {
                Ok(Status::Complete((length, 0))) => (Step::Take(length as u64), Part::Trailers),
                Ok(Status::Complete((length, size))) => {
                    (Step::Take(length as u64), Part::Chunk(size.saturating_add(2)))
                }
                Ok(Status::Partial) => return Step::More,
                Err(_) => return Step::Invalid,
            },
            Part::Chunk(length) => (Step::Take(length), Part::ChunkSize),
            Part::Trailers => match line(bytes) {
                Some(([], length)) => (last(length), Part::Head),
                Some((_, length)) => (Step::Take(length), Part::Trailers),
                None => return Step::More,
            },
        };
        step
    }

    fn lose(&mut self, role: Role) {
        self.next[role as usize] = Part::Head;
    }
}

fn has_empty_line(bytes: &[u8]) -> bool {
    memchr::memchr_iter(b'\n', bytes).any(|end| matches!(bytes[end + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
}

/// What a server would refuse is still a request, and its refusal the response.
fn lenient() -> ParserConfig {
    let mut config = ParserConfig::default();
    config
        .allow_multiple_spaces_in_request_line_delimiters(true)
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .ignore_invalid_headers_in_requests(true)
        .ignore_invalid_headers_in_responses(true);
    config
}

fn request(bytes: &[u8], ledger: &mut Ledger) -> Option<(Step, Part)> {
    let (mut head, mut room) = (httparse::Request::new(&mut []), [MaybeUninit::uninit(); MAX_HEADERS]);
    let Ok(Status::Complete(length)) = lenient().parse_request_with_uninit_headers(&mut head, bytes, &mut room) else {
        return None;
    };
    let mut exchange =
        Exchange { protocol: Protocol::Http, path: route::path_of(head.path?.as_bytes()), ..Exchange::default() };
    exchange.set_method(head.method?.as_bytes());
    header(head.headers, "traceparent").inspect(|value| exchange.set_traceparent(value));
    let body: Part = body(head.headers, Part::Head)?;
    ledger.open(exchange);
    Some((Step::Take(length as u64), body))
}

/// `None` also if no request waits, since only that tells whether a body follows.
fn response(bytes: &[u8], ledger: &mut Ledger) -> Option<(Step, Part)> {
    let (mut head, mut room) = (httparse::Response::new(&mut []), [MaybeUninit::uninit(); MAX_HEADERS]);
    let Ok(Status::Complete(length)) = lenient().parse_response_with_uninit_headers(&mut head, bytes, &mut room) else {
        return None;
    };
    let (length, status, exchange): (u64, u16, &mut Exchange) = (length as u64, head.code?, ledger.answer_next()?);
    if status < 200 && status != 101 {
        ledger.attend(Role::Server, None);
        return Some((Step::Take(length), Part::Head));
    }
    exchange.set_http_status(status);
    Some(match (&exchange.method[..], status) {
        (_, 101) | (b"CONNECT", 200..300) => (Step::Switch(length), Part::Head),
        (b"HEAD", _) | (_, 204 | 304) => (Step::Finish(length), Part::Head),
        _ => (Step::Take(length), body(head.headers, Part::UntilClose)?),
    })
}

fn header<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a [u8]> {
    headers.iter().rfind(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value.trim_ascii())
}

fn body(headers: &[Header<'_>], otherwise: Part) -> Option<Part> {
    let last_coding = header(headers, "transfer-encoding").and_then(|list| list.rsplit(|&byte| byte == b',').next());
    // Any coding overrides a length.
    if let Some(coding) = last_coding {
        return Some(if coding.trim_ascii().eq_ignore_ascii_case(b"chunked") { Part::ChunkSize } else { otherwise });
    }
    // A proxy may have joined repeats of the header into a list.
    let length = header(headers, "content-length").and_then(|list| list.split(|&byte| byte == b',').next());
    length.map_or(Some(otherwise), |length| decimal(length.trim_ascii()).map(Part::Body))
}
