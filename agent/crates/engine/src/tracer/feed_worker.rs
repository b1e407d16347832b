//! The thread of a run that has no probe, and is fed by the API server instead.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context as _;

use super::worker::Command;
use super::{Feed, NodeContext, RunError, RunSpec, Suspended};
use crate::kernel::clock;
use crate::output::{Output, Source};

const TICK: Duration = Duration::from_millis(100);
/// More than the feed can queue, so that one turn empties it but cannot last for ever.
const CHANGES_PER_TURN: usize = 1 << 14;

pub struct FeedWorker {
    feed: Feed,
    output: Output,
    /// Names the node that watches.
    source: Source,
}

impl FeedWorker {
    pub fn start(node: &NodeContext, spec: RunSpec) -> anyhow::Result<Self> {
        let objects = node.objects.as_ref().context("it needs a cluster")?;
        let mut output = Output::open(spec.destination, spec.settings.output_bytes)?;
        if let Some(earlier) = &spec.earlier {
            output.resume(earlier, true);
        }
        Ok(Self { feed: objects.subscribe()?, output, source: Source::of_node(&node.name) })
    }

    /// Runs until it is stopped or dropped.
    pub fn serve(mut self, commands: &Receiver<Command>) {
        loop {
            let command = commands.recv_timeout(TICK);
            clock::synchronise();
            self.feed.drain(&self.source, &mut self.output, CHANGES_PER_TURN);
            match command {
                Ok(Command::Update(settings, reply)) => {
                    self.output.set_budget(settings.output_bytes);
                    drop(reply.send(Ok(())));
                }
                Ok(Command::Report(reply)) => drop(reply.send(Ok(self.output.report()))),
                Ok(Command::Operate(operation, _, reply)) => {
                    drop(reply.send(Err(RunError::Refused(format!("Unsupported operation \"{operation}\"")))));
                }
                Ok(Command::Stop(reply)) => return drop(reply.send(Ok(self.output.report()))),
                Ok(Command::Suspend(reply)) => {
                    return drop(reply.send(Ok(Suspended { report: self.output.report(), is_recording: false })));
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}
