//! `outputMode: Stream`: each Trace's newest records, served on a Unix socket in the agent's pod.
//!
//! A run appends to its Trace's bounded `log` and never waits. Each reader is a task with a position
//! in that log, so a slow one has no queue of its own: it falls off the end, and is told by how much.
//! Readers come through the API server's exec, which runs the [`client`] in the pod.

pub mod client;
mod log;

mod server;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context as _;
pub(crate) use log::BACKLOG_BYTES;
use log::Log;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracelet_core::stream::loss_notice;

use super::{LineSink, SinkError};

/// Where the agent listens. The folder belongs to its pod alone.
pub const SOCKET: &str = "/run/tracelet/streams.sock";
/// What a stream keeps for replay while nobody reads it, and what all such streams keep together.
const IDLE_BYTES: usize = 512 << 10;
const ALL_IDLE_BYTES: usize = 16 << 20;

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
        let mut logs = self.logs.lock();
        let log = SharedLog::new(Log::default());
        logs.insert(id.into(), log.clone());
        share_memory(&logs);
        Stream { id: id.into(), log, streams: self.clone() }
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
    streams: Streams,
}

impl Stream {
    /// Begins a run, which lasts until the sink is dropped. Replay never reaches back into an earlier one.
    pub fn sink(&self) -> Box<dyn LineSink> {
        self.log.send_modify(Log::begin_run);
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
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.log.send_modify(Log::end_run);
    }
}
