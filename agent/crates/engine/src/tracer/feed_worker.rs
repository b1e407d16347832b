//! The thread of a run that has no probe, and is fed by the API server instead.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context as _;
use tracelet_core::gadgets::Gadget;
use tracelet_core::parameters::Params;

use super::worker::Command;
use super::{Feed, NodeContext, RunError, RunSpec, Suspended};
use crate::kernel::clock;
use crate::output::{Output, Report, Source};

const TICK: Duration = Duration::from_millis(100);
/// More than the feed can queue, so that one turn empties it but cannot last for ever.
const CHANGES_PER_TURN: usize = 1 << 14;

pub struct FeedWorker {
    feed: Feed,
    output: Output,
    gadget: &'static Gadget,
    params: Params,
    /// Names the node that watches.
    source: Source,
}

impl FeedWorker {
    pub fn start(node: &NodeContext, spec: RunSpec) -> anyhow::Result<Self> {
        let objects = node.objects.as_ref().context("it needs a cluster")?;
        let mut output = Output::open(spec.destination, spec.settings.output_bytes)?.exporting_by(spec.exports);
        if let Some(earlier) = &spec.earlier {
            output.resume(earlier, true);
        }
        let (gadget, params): (&Gadget, Params) = (spec.implementation.gadget, spec.settings.params);
        output.ask(gadget.query(&params).map_err(anyhow::Error::msg)?);
        Ok(Self { feed: objects.subscribe()?, output, gadget, params, source: Source::of_node(&node.name) })
    }

    fn finish(&mut self) -> Report {
        self.output.finish();
        self.output.flush();
        self.output.report()
    }

    /// Runs until it is stopped or dropped.
    pub fn serve(mut self, commands: &Receiver<Command>) {
        loop {
            let command = commands.recv_timeout(TICK);
            clock::synchronise();
            self.output.tick(&self.params);
            self.feed.drain(&self.source, &mut self.output, CHANGES_PER_TURN);
            match command {
                Ok(Command::Update(settings, reply)) => {
                    self.output.set_budget(settings.output_bytes);
                    let query = self.gadget.query(&settings.params).map_err(RunError::Refused);
                    drop(reply.send(query.map(|query| {
                        self.output.ask(query);
                        self.params = settings.params;
                    })));
                }
                Ok(Command::Report(reply)) => drop(reply.send(Ok(self.output.report()))),
                Ok(Command::Operate(operation, _, reply)) => {
                    drop(reply.send(Err(RunError::Refused(format!("Unsupported operation \"{operation}\"")))));
                }
                Ok(Command::Stop(reply)) => return drop(reply.send(Ok(self.finish()))),
                Ok(Command::Suspend(reply)) => {
                    return drop(reply.send(Ok(Suspended { report: self.finish(), is_recording: false })));
                }
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}
