//! How a value is shown.

use serde::{Deserialize, Serialize};

use crate::messages::quoted;
use crate::text::nearest;

/// What `as` says, or else the kernel's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "docs/reference/custom-gadgets.md describes each")]
pub enum Form {
    Integer,
    Bool,
    Hex,
    Errno,
    Nanoseconds,
    Microseconds,
    Size,
    Enum,
    Flags,
    String,
    GoString,
    Bytes,
    Path,
    Socket,
    Sockaddr,
}

/// That of an integer, where the declaration gives one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    /// 8, 16, 32 or 64.
    pub bits: u8,
    /// Whether the highest bit is a sign.
    pub is_signed: bool,
}

/// Each form's own name comes first.
const NAMES: [(Form, &[&str]); 15] = [
    (Form::Integer, &["integer", "number"]),
    (Form::Bool, &["bool", "boolean"]),
    (Form::Hex, &["hex", "pointer"]),
    (Form::Errno, &["errno"]),
    (Form::Nanoseconds, &["nanoseconds", "ns", "duration"]),
    (Form::Microseconds, &["microseconds", "us"]),
    (Form::Size, &["size"]),
    (Form::Enum, &["enum"]),
    (Form::Flags, &["flags"]),
    (Form::String, &["string", "str"]),
    (Form::GoString, &["go-string"]),
    (Form::Bytes, &["bytes"]),
    (Form::Path, &["path", "file-path"]),
    (Form::Socket, &["socket", "sock"]),
    (Form::Sockaddr, &["sockaddr", "socket-address"]),
];

impl Form {
    /// Reads `as`, in any letter case and with any separator between its words.
    pub fn parse(typed: &str) -> Result<(Self, Option<Width>), String> {
        let letters = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let wanted: String = letters(typed.trim());
        if let Some((form, _)) = NAMES.iter().find(|(_, names)| names.iter().any(|name| letters(name) == wanted)) {
            return Ok((*form, None));
        }
        let (letters, digits) = wanted.split_at(wanted.find(|c: char| c.is_ascii_digit()).unwrap_or(wanted.len()));
        let bits: Option<u8> = match (letters, digits.trim_end_matches('t')) {
            ("int" | "uint", "") => Some(32),
            ("long" | "ulong", "") => Some(64),
            ("int" | "uint" | "i" | "s" | "u", bits @ ("8" | "16" | "32" | "64")) => bits.parse().ok(),
            _ => None,
        };
        let width = bits.map(|bits| Width { bits, is_signed: !letters.starts_with('u') }).ok_or_else(|| {
            let known = NAMES.iter().map(|(_, names)| names[0]).chain(["int32", "uint32", "int64", "uint64"]);
            format!("there is no form {}; did you mean {:?}?", quoted(typed), nearest(typed, known).unwrap_or_default())
        })?;
        Ok((Self::Integer, Some(width)))
    }

    /// Every form.
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.iter().map(|(form, _)| *form)
    }

    /// What [`Self::parse`] reads.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(form, _)| *form == self).map_or("", |(_, names)| names[0])
    }

    /// Whether one field can have both forms, in different probes.
    pub fn is_like(self, other: Self) -> bool {
        self == other || [self, other].iter().all(|form| matches!(form, Self::String | Self::GoString | Self::Path))
    }
}
