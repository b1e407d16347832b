//! `outputMode: Stream`: each Trace's newest records, served on a Unix socket in the agent's pod.
//!
//! A run appends to its Trace's bounded `log` and never waits. Each reader is a task with a position
//! in that log, so a slow one has no queue of its own: it falls off the end, and is told by how much.
//! Readers come through the API server's exec, which runs the [`client`] in the pod.

pub mod client;
mod log;
mod mirror;
mod server;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
pub(crate) use log::BACKLOG_BYTES;
use log::Log;
pub(crate) use mirror::MIRROR_BYTES;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracelet_core::stream::loss_notice;

use super::{Extent, LineSink, SinkError};

/// Where the agent listens. The folder belongs to its pod alone.
pub const SOCKET: &str = "/run/tracelet/streams.sock";
/// What a stream keeps for replay while nobody reads it, and what all such streams keep together.
const IDLE_BYTES: usize = 512 << 10;
const ALL_IDLE_BYTES: usize = 16 << 20;

/// The name of a mirror in its run's folder.
const MIRROR: &str = "stream";

/// A log, whose every change wakes its readers.
type SharedLog = watch::Sender<Log>;

/// The node's streams. Cheap to clone.
#[derive(Clone)]
pub struct Streams {
    node: Arc<str>,
    logs: Arc<Mutex<HashMap<String, SharedLog>>>,
}

impl Streams {
    /// Listens for as long as the current runtime runs. `node` is named in notices.
    pub fn serve(socket: &Path, node: &str) -> anyhow::Result<Self> {
        let listener = server::bind(socket).with_context(|| format!("cannot serve streams on {}", socket.display()))?;
        let streams = Self { node: node.into(), logs: Arc::default() };
        tokio::spawn(server::accept(listener, streams.clone()));
        Ok(streams)
    }

    /// An empty stream, which takes the place of any other of that id.
    pub fn open(&self, id: &str) -> Stream {
        self.open_in(id, None)
    }

    /// A stream that outlives the agent in its run's `folder` of pins. It begins with what an earlier agent left there.
    pub fn open_in(&self, id: &str, folder: Option<&Path>) -> Stream {
        let mirror: Option<PathBuf> = folder.map(|folder| folder.join(MIRROR));
        let mut logs = self.logs.lock();
        let log = SharedLog::new(mirror.as_deref().and_then(Log::restore).unwrap_or_default());
        logs.insert(id.into(), log.clone());
        share_memory(&logs);
        Stream { id: id.into(), log, mirror, streams: self.clone() }
    }
}

fn share_memory(logs: &HashMap<String, SharedLog>) {
    let share = (ALL_IDLE_BYTES / logs.len().max(1)).min(IDLE_BYTES);
    logs.values().for_each(|log| log.send_modify(|log| log.keep_while_idle(share)));
}

/// One Trace's stream. When it is dropped, its readers get what is left and then end.
pub struct Stream {
    id: String,
    log: SharedLog,
    mirror: Option<PathBuf>,
    streams: Streams,
}

impl Stream {
    /// Begins a run, which lasts until the sink is dropped. Replay never reaches back into an earlier one.
    pub fn sink(&self) -> Box<dyn LineSink> {
        self.log.send_modify(|log| {
            log.begin_run();
            log.expect_reader();
            if let Some(Err(error)) = self.mirror.as_deref().map(|path| log.mirror_at(path)) {
                tracing::warn!(%error, "the stream will not outlive the agent");
            }
        });
        self.sink_of_run()
    }

    /// Goes on with the run that an earlier agent left, or else begins one.
    pub fn resumed_sink(&self) -> Box<dyn LineSink> {
        if self.log.borrow().mirror.is_none() {
            return self.sink();
        }
        self.log.send_modify(Log::resume_run);
        self.sink_of_run()
    }

    fn sink_of_run(&self) -> Box<dyn LineSink> {
        Box::new(Sink { log: self.log.clone(), node: Arc::clone(&self.streams.node) })
    }

    /// A result that stands by itself, such as the answer to a `collect`. It replaces earlier ones in the replay.
    pub fn publish(&self, line: &str) {
        self.log.send_modify(|log| {
            log.begin_run();
            log.append(format!("{}\n", line.trim_end()).as_bytes());
            log.end_run();
        });
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.log.send_modify(|log| log.closed = true);
        let mut logs = self.streams.logs.lock();
        if logs.get(&self.id).is_some_and(|log| log.same_channel(&self.log)) {
            logs.remove(&self.id);
            share_memory(&logs);
        }
    }
}

struct Sink {
    log: SharedLog,
    node: Arc<str>,
}

impl LineSink for Sink {
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
        self.log.send_modify(|log| log.append(lines));
        Ok(())
    }

    fn note_loss(&mut self, count: u64) {
        self.log.send_modify(|log| log.append(&loss_notice(&self.node, count)));
    }

    fn loss_notice(&self, count: u64) -> Option<Vec<u8>> {
        Some(loss_notice(&self.node, count))
    }

    fn extent_of_next(&mut self, bytes: usize) -> Option<Extent> {
        self.log.borrow().mirror.as_ref().map(|mirror| mirror.extent_of_next(bytes))
    }

    /// An append takes effect whole or not at all, so there is nothing to undo.
    fn settle(&mut self, write: Extent) -> bool {
        self.extent_of_next(0).is_none_or(|next| next.medium != write.medium || next.start >= write.end)
    }

    fn has_room(&self) -> bool {
        self.log.borrow().has_room()
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.log.send_modify(Log::end_run);
    }
}
