//! What goes over the socket: one line of JSON with the [`Request`], one with the [`Answer`], then records.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::json;

/// The Trace API's notice to a slow reader. Beside it, `missed` says how many records that reader did not get.
pub const MISSED_MESSAGE: &str = "events lost in gadget tracer manager";

/// What a reader asks of the agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    /// `None` only asks whether the agent answers.
    pub id: Option<String>,
    /// The record to begin with.
    pub start: Start,
    /// Begins each line with a tab, and the last line of each record with its [`Cursor`] before that.
    /// The first record is then an empty one, which says where the reader begins.
    pub cursors: bool,
    /// Ends once no run is writing, rather than when the Trace is deleted.
    pub until_stopped: bool,
}

/// Whether the agent accepts the request, or why not.
pub type Answer = Result<(), String>;

/// Where a reader begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    /// The newest records of the newest run.
    #[default]
    Recent,
    /// All of the newest run.
    Run,
    /// A cursor of a stream that no longer exists is read as `Run`.
    After(Cursor),
}

/// A place between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Tells this stream from an earlier one of the same name.
    pub epoch: u32,
    /// The number of the next record.
    pub next: u64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:08x}-{}", self.epoch, self.next)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('-').and_then(|(epoch, next)| {
            Some(Self { epoch: u32::from_str_radix(epoch, 16).ok()?, next: next.parse().ok()? })
        });
        parsed.ok_or("expected a cursor as --cursors prints it, such as 5f3a90c1-42")
    }
}

/// The line that says that events were lost before they reached the stream.
pub fn loss_notice(node: &str, count: u64) -> Vec<u8> {
    notice(node, "warn", &format!("lost {count} samples"), ("lost", count))
}

/// The line that tells a slow reader how many records it did not get.
pub fn missed_notice(node: &str, count: u64) -> Vec<u8> {
    notice(node, "err", MISSED_MESSAGE, ("missed", count))
}

fn notice(node: &str, kind: &str, message: &str, (key, count): (&str, u64)) -> Vec<u8> {
    let notice =
        json!({ "runtime": {}, "k8s": { "node": node, "owner": {} }, "type": kind, "message": message, key: count });
    format!("{notice}\n").into_bytes()
}
