//! HTTP/2, and gRPC on it.

mod hpack;

use hpack::{Name, Table};

use super::exchange::Protocol;
use super::reader::HEAD_BYTES;
use super::{Exchange, Ledger, Parser, Role, Step, Verdict, decimal};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADER_BYTES: usize = 9;
/// Larger frames are allowed, but are not taken for a place to go on from.
const USUAL_FRAME_BYTES: usize = 16_384;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 0x01;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const HAS_PRIORITY: u8 = 0x20;

/// Both in the order of their numbers.
const RESETS: &str = "NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT STREAM_CLOSED \
    FRAME_SIZE_ERROR REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR ENHANCE_YOUR_CALM INADEQUATE_SECURITY \
    HTTP_1_1_REQUIRED";
const GRPC_CODES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS \
    PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE \
    DATA_LOSS UNAUTHENTICATED";

#[derive(Clone, Copy)]
struct Frame {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

impl Frame {
    fn of(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[a, b, c, kind, flags, ref stream @ ..], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let (length, stream) = (u32::from_be_bytes([0, a, b, c]) as usize, u32::from_be_bytes(*stream));
        Some((Self { length, kind, flags, stream }, rest))
    }

    fn is_plausible(self) -> bool {
        let has_only = |flags: u8| self.flags & !flags == 0;
        let is_of_request: bool = self.stream % 2 == 1 && self.stream < 1 << 31;
        self.length <= USUAL_FRAME_BYTES
            && match self.kind {
                DATA => is_of_request && has_only(END_STREAM | PADDED),
                HEADERS => is_of_request && has_only(END_STREAM | END_HEADERS | PADDED | HAS_PRIORITY),
                CONTINUATION => is_of_request && has_only(END_HEADERS),
                PRIORITY => self.length == 5 && has_only(0),
                RST_STREAM | WINDOW_UPDATE => self.length == 4 && has_only(0),
                SETTINGS => self.length.is_multiple_of(6) && self.stream == 0 && has_only(1),
                PING => self.length == 8 && self.stream == 0 && has_only(1),
                GOAWAY => self.length >= 8 && self.stream == 0 && has_only(0),
                _ => false,
            }
    }

    /// Its part of a block of headers.
    fn fragment(self, mut payload: &[u8]) -> Option<&[u8]> {
        let is_padded: bool = self.kind != CONTINUATION && self.flags & PADDED != 0;
        let padding: usize = if is_padded { (*payload.split_off_first()?).into() } else { 0 };
        let start: usize = match self.kind {
            HEADERS if self.flags & HAS_PRIORITY != 0 => 5,
            PUSH_PROMISE => 4,
            _ => 0,
        };
        payload.get(start..payload.len().checked_sub(padding)?)
    }
}

/// Each frame whose header is there, with as much of its payload as is.
fn frames(mut bytes: &[u8]) -> impl Iterator<Item = (Frame, &[u8])> {
    std::iter::from_fn(move || {
        let (frame, rest) = Frame::of(bytes)?;
        let (payload, later) = rest.split_at(frame.length.min(rest.len()));
        bytes = later;
        Some((frame, payload))
    })
}

fn are_frames(bytes: &[u8]) -> Verdict {
    match bytes {
        [0, ..] if bytes.len() < HEADER_BYTES => Verdict::More,
        _ => Verdict::of(bytes.len() >= HEADER_BYTES && frames(bytes).all(|(frame, _)| frame.is_plausible())),
    }
}

/// The preface, or in mid-connection frames among which is a request.
pub(super) fn is_from_client(bytes: &[u8]) -> Verdict {
    let is_request = |(frame, payload): (Frame, &[u8])| {
        let mut has_method: bool = false;
        let block: Option<&[u8]> =
            frame.fragment(payload).filter(|_| frame.kind == HEADERS && payload.len() == frame.length);
        block.and_then(|block| Table::default().decode(block, |name, _| has_method |= name == Name::Method)).is_some()
            && has_method
    };
    Verdict::of_prefix(bytes, PREFACE).or(are_frames(bytes).and(|| Verdict::of(frames(bytes).any(is_request))))
}

/// A server may send its settings before the client's preface comes.
pub(super) fn is_first_from_server(bytes: &[u8]) -> Verdict {
    are_frames(bytes).and(|| Verdict::of(matches!(Frame::of(bytes), Some((Frame { kind: SETTINGS, flags: 0, .. }, _)))))
}

#[derive(Default)]
struct Side {
    table: Table,
    /// The frame that began a block of headers, and the block so far.
    block: Option<(Frame, Vec<u8>)>,
    /// What is left to do for the last frame.
    next: Option<Step>,
}

#[derive(Default)]
pub(super) struct Http2 {
    sides: [Side; 2],
    last_stream: u32,
}

impl Parser for Http2 {
    fn resumes(&self, _: Role, bytes: &[u8]) -> Verdict {
        Verdict::of_prefix(bytes, PREFACE).or(are_frames(bytes))
    }

    fn read(&mut self, role: Role, bytes: &[u8], ledger: &mut Ledger) -> Step {
        if let Some(step) = self.sides[role as usize].next.take() {
            return step;
        }
        match Verdict::of_prefix(bytes, PREFACE) {
            Verdict::Yes => return Step::Overhead(PREFACE.len() as u64),
            Verdict::More => return Step::More,
            Verdict::No => {}
        }
        let Some((frame, rest)) = Frame::of(bytes) else { return Step::More };
        // A receiver ignores the highest bit.
        let frame = Frame { stream: frame.stream & !(1 << 31), ..frame };
        let payload: Option<&[u8]> = rest.get(..frame.length);
        ledger.attend(role, Some(frame.stream));
        match (frame.kind, payload) {
            (DATA, _) => {
                let is_last: bool = role == Role::Server && frame.flags & END_STREAM != 0;
                let length: u64 = frame.length as u64;
                self.sides[role as usize].next = Some(if is_last { Step::Finish(length) } else { Step::Take(length) });
                return Step::Overhead(HEADER_BYTES as u64);
            }
            (HEADERS | PUSH_PROMISE | CONTINUATION | RST_STREAM, None) => return Step::More,
            (HEADERS | PUSH_PROMISE | CONTINUATION, Some(payload)) => {
                if self.add_headers(role, frame, payload, ledger).is_none() {
                    return Step::Invalid;
                }
            }
            (RST_STREAM, Some(&[a, b, c, d])) => {
                let code: usize = u32::from_be_bytes([a, b, c, d]) as usize;
                ledger.abort(role, RESETS.split(' ').nth(code).unwrap_or("INTERNAL_ERROR"));
            }
            _ => ledger.attend(role, None),
        }
        Step::Overhead((HEADER_BYTES + frame.length) as u64)
    }

    fn lose(&mut self, role: Role) {
        let side: &mut Side = &mut self.sides[role as usize];
        side.table.forget();
        (side.block, side.next) = (None, None);
    }

    fn memory(&self) -> usize {
        let of_side = |side: &Side| side.table.memory() + side.block.as_ref().map_or(0, |(_, block)| block.capacity());
        size_of::<Self>() + self.sides.iter().map(of_side).sum::<usize>()
    }
}

impl Http2 {
    fn add_headers(&mut self, role: Role, frame: Frame, payload: &[u8], ledger: &mut Ledger) -> Option<()> {
        if role == Role::Client && frame.kind == HEADERS && frame.stream > self.last_stream {
            self.last_stream = frame.stream;
            ledger.open_as(frame.stream, Exchange { protocol: Protocol::Http2, ..Exchange::default() });
        }
        let side: &mut Side = &mut self.sides[role as usize];
        let (first, mut block): (Frame, Vec<u8>) = match (frame.kind, side.block.take()) {
            (CONTINUATION, begun) => begun?,
            _ => (frame, Vec::new()),
        };
        block.extend_from_slice(frame.fragment(payload)?);
        if frame.flags & END_HEADERS == 0 {
            side.block = Some((first, block)).filter(|(_, block)| block.len() <= HEAD_BYTES);
            return side.block.as_ref().map(drop);
        }
        // A promise describes another request, but changes the table all the same.
        let mut exchange: Option<&mut Exchange> = ledger.attended(role).filter(|_| first.kind == HEADERS);
        side.table.decode(&block, |name, value| exchange.iter_mut().for_each(|it| apply(role, name, value, it)))?;
        let is_last: bool = role == Role::Server && first.kind == HEADERS && first.flags & END_STREAM != 0;
        side.next = is_last.then_some(Step::Finish(0));
        Some(())
    }
}

/// gRPC-Web is not, since it has its status in the body.
fn is_grpc(content_type: &[u8]) -> bool {
    matches!(content_type.strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
}

fn apply(role: Role, name: Name, value: &[u8], exchange: &mut Exchange) {
    match (role, name) {
        (_, Name::Unknown) => exchange.is_incomplete = true,
        (_, Name::ContentType) if is_grpc(value) => exchange.protocol = Protocol::Grpc,
        (Role::Client, Name::Method) => exchange.set_method(value),
        (Role::Client, Name::Path) => exchange.path = value.into(),
        (Role::Client, Name::Traceparent) => exchange.set_traceparent(value),
        (Role::Server, Name::Status) => {
            // In gRPC, 200 says nothing of the call.
            let is_telling = |status: &u16| *status > 200 || (*status == 200 && exchange.protocol != Protocol::Grpc);
            decimal(value).filter(is_telling).inspect(|status| exchange.set_http_status(*status));
        }
        (Role::Server, Name::GrpcStatus) => {
            (exchange.protocol, exchange.status) = (Protocol::Grpc, decimal(value));
            let name = |code: u16| GRPC_CODES.split(' ').nth(code.into()).unwrap_or("UNKNOWN");
            exchange.error = exchange.status.filter(|&code| code != 0).map_or("", name).into();
        }
        _ => {}
    }
}
