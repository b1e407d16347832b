//! One request, and what is known of its response.

use std::borrow::Cow;

use super::{route, sql};

/// The most that is kept of a path, a key or a statement.
pub(super) const PATH_BYTES: usize = 1024;
const METHOD_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Http,
    Http2,
    Grpc,
    Redis,
    Postgres,
    Mysql,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Http2 => "http2",
            Self::Grpc => "grpc",
            Self::Redis => "redis",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }
}

/// How much of the response had come when the exchange was reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Unanswered,
    Unfinished,
    Answered,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exchange {
    pub protocol: Protocol,
    pub method: Vec<u8>,
    /// Without the values that it had.
    pub path: Vec<u8>,
    pub status: Option<u16>,
    pub error: Cow<'static, str>,
    pub ending: Ending,
    /// Set if it refers to something from before the capture, so that a field may be missing.
    pub is_incomplete: bool,
    /// As 32 hex digits.
    pub trace_id: Option<[u8; 32]>,
    /// As 16.
    pub parent_id: Option<[u8; 16]>,
    /// The times of its first and last byte.
    pub began: u64,
    pub ended: u64,
    /// Of the request, and of the response.
    pub bytes: [u64; 2],
    pub payloads: [Vec<u8>; 2],
    /// The first that any of its bytes came with.
    pub stack: u32,
    /// What its parser must know when the response comes.
    pub(super) kind: u32,
    /// It only holds a place in the order of responses.
    pub(super) is_silent: bool,
}

impl Exchange {
    /// The path with its ids folded, so that like requests have the same.
    pub fn route(&self) -> Cow<'_, [u8]> {
        match self.protocol {
            Protocol::Http | Protocol::Http2 => route::fold(&self.path, b"/").into(),
            Protocol::Redis => route::fold(&self.path, b"/:").into(),
            Protocol::Postgres | Protocol::Mysql => sql::fold(&self.path).into(),
            Protocol::Grpc => Cow::Borrowed(&self.path),
        }
    }

    pub(super) fn set_method(&mut self, method: &[u8]) {
        self.method = method.get(..METHOD_BYTES).unwrap_or(method).to_ascii_uppercase();
    }

    pub(super) fn set_http_status(&mut self, status: u16) {
        self.status = Some(status);
        if status >= 500 {
            let reason: Option<&str> = http::StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
            self.error = reason.unwrap_or("Server Error").into();
        }
    }

    /// `00-<trace id>-<parent id>-<flags>`
    pub(super) fn set_traceparent(&mut self, header: &[u8]) {
        let mut ids = header.split(|&byte| byte == b'-').skip(1).take_while(|id| id.iter().all(u8::is_ascii_hexdigit));
        self.trace_id = ids.next().and_then(|id| id.try_into().ok());
        self.parent_id = ids.next().and_then(|id| id.try_into().ok()).filter(|_| self.trace_id.is_some());
    }

    /// An error's message may quote values, so only its code is kept.
    pub(super) fn set_error_code(&mut self, code: &[u8]) {
        let is_code = |code: &&str| {
            (1..=METHOD_BYTES).contains(&code.len())
                && code.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        };
        self.error = str::from_utf8(code).ok().filter(is_code).map_or("ERR".into(), |code| code.to_owned().into());
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.path.capacity() + self.payloads.iter().map(Vec::capacity).sum::<usize>()
    }
}
