//! The released trait of a running gadget, and the adapters between it and the engine's `Handler`.

use tracelet_core::containers::Selector;
use tracelet_core::gadgets::Operation;
use tracelet_core::parameters::Params;
use tracelet_engine::containers::CgroupId;
use tracelet_engine::kernel::Probe;
use tracelet_engine::tracer::{self as engine, Attribution, Departure, Handler, Selection};
use tracelet_records::Header;

use super::Gadget;
use crate::compat::output::{Output, Source};

#[deprecated(note = "use `tracelet_engine::tracer::Context`")]
pub struct Context<'a> {
    pub probe: &'a mut Probe,
    pub output: &'a mut Output,
    pub params: &'a Params,
    pub selector: &'a Selector,
    pub selection: &'a Selection,
}

impl<'a> Context<'a> {
    pub fn attribute(&self, cgroup: CgroupId) -> Attribution<'a> {
        self.selection.attribute(cgroup)
    }

    pub fn attribute_now(&mut self, cgroup: CgroupId, events: u64) -> Option<&'a Source> {
        self.selection.attribute_now(cgroup, events, self.output)
    }

    fn of(context: &'a mut engine::Context<'_>) -> Self {
        let engine::Context { probe, output, params, selector, selection } = context;
        Self { probe, output: Output::wrap(output), params, selector, selection }
    }

    fn upgrade(&mut self) -> engine::Context<'_> {
        let Self { probe, output, params, selector, selection } = self;
        engine::Context { probe, output, params, selector, selection }
    }
}

#[deprecated(note = "use `tracelet_engine::tracer::Handler`")]
pub trait Recorder {
    fn record(&mut self, gadget: &Gadget, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        match gadget.format {
            Some(format) => output.record(source, header.time, record, format),
            None => output.omit(1),
        }
    }

    fn configure(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn tick(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn container_joined(&mut self, _source: &Source, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn container_left(&mut self, _source: &Source, _why: Departure, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }

    fn operate(&mut self, operation: Operation, _context: &mut Context<'_>) -> anyhow::Result<()> {
        anyhow::bail!("Unsupported operation \"{operation}\"")
    }

    fn is_waiting(&mut self, _context: &mut Context<'_>) -> anyhow::Result<bool> {
        Ok(false)
    }

    fn finish(&mut self, _context: &mut Context<'_>) -> anyhow::Result<()> {
        Ok(())
    }
}

#[deprecated(note = "use `tracelet_engine::tracer::plain_events`")]
pub fn plain_events(configure: fn(&mut Probe, &Params) -> anyhow::Result<()>) -> Box<dyn Recorder> {
    Box::new(AsRecorder(engine::plain_events(configure)))
}

pub(super) struct AsRecorder(pub Box<dyn Handler>);

impl Recorder for AsRecorder {
    fn record(&mut self, gadget: &Gadget, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        match gadget.format {
            Some(format) => output.record(source, header.time, record, format),
            None => self.0.record(source, header, record, output),
        }
    }

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.configure(&mut context.upgrade())
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.tick(&mut context.upgrade())
    }

    fn container_joined(&mut self, source: &Source, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.container_joined(source, &mut context.upgrade())
    }

    fn container_left(&mut self, source: &Source, why: Departure, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.container_left(source, why, &mut context.upgrade())
    }

    fn operate(&mut self, operation: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.operate(operation, &mut context.upgrade())
    }

    fn is_waiting(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        self.0.is_waiting(&mut context.upgrade())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.finish(&mut context.upgrade())
    }
}

pub(super) struct AsHandler {
    pub gadget: &'static Gadget,
    pub recorder: Box<dyn Recorder>,
}

impl Handler for AsHandler {
    fn record(
        &mut self,
        source: &Source,
        header: &Header,
        record: &[u8],
        output: &mut tracelet_engine::output::Output,
    ) {
        self.recorder.record(self.gadget, source, header, record, Output::wrap(output));
    }

    fn configure(&mut self, context: &mut engine::Context<'_>) -> anyhow::Result<()> {
        self.recorder.configure(&mut Context::of(context))
    }

    fn tick(&mut self, context: &mut engine::Context<'_>) -> anyhow::Result<()> {
        self.recorder.tick(&mut Context::of(context))
    }

    fn container_joined(&mut self, source: &Source, context: &mut engine::Context<'_>) -> anyhow::Result<()> {
        self.recorder.container_joined(source, &mut Context::of(context))
    }

    fn container_left(
        &mut self,
        source: &Source,
        why: Departure,
        context: &mut engine::Context<'_>,
    ) -> anyhow::Result<()> {
        self.recorder.container_left(source, why, &mut Context::of(context))
    }

    fn operate(&mut self, operation: Operation, context: &mut engine::Context<'_>) -> anyhow::Result<()> {
        self.recorder.operate(operation, &mut Context::of(context))
    }

    fn is_waiting(&mut self, context: &mut engine::Context<'_>) -> anyhow::Result<bool> {
        self.recorder.is_waiting(&mut Context::of(context))
    }

    fn finish(&mut self, context: &mut engine::Context<'_>) -> anyhow::Result<()> {
        self.recorder.finish(&mut Context::of(context))
    }
}
