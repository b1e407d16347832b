use tracelet_core::event::Event;
use tracelet_core::gadgets::Operation;
use tracelet_core::gadgets::process_collector::{GADGET, PPID, SHOW_THREADS};
use tracelet_records::process::LiveTask;
use zerocopy::FromBytes as _;

use crate::gadgets::decode::write_process;
use crate::gadgets::snapshot::Snapshot;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Context, Handler, Implementation};

const PROGRAM: &str = "list_tasks";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("process_collector"),
    hooks: &[Hook::new(PROGRAM, &["task"])],
    handler: &|_| Ok(Box::new(Collector)),
    ..Implementation::of(&GADGET)
};

struct Collector;

impl Handler for Collector {
    fn operate(&mut self, _: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        let show_threads = context.params.flag(SHOW_THREADS);
        let listing = context.probe.iterate(PROGRAM)?;
        let tasks =
            listing.chunks_exact(size_of::<LiveTask>()).filter_map(|record| LiveTask::read_from_bytes(record).ok());
        let mut snapshot = Snapshot::sized_for(context.output);
        for task in tasks.filter(|task| show_threads || task.process.pid == task.process.tid) {
            let Some(source) = context.attribute_now(task.header.cgroup, 1) else { continue };
            snapshot.add(source, |event| write_task(&task, event));
        }
        snapshot.write(context.output);
        Ok(())
    }
}

fn write_task(task: &LiveTask, event: &mut Event<'_>) {
    write_process(&task.header, &task.process, event);
    event.put(PPID, task.parent_pid);
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &crate::output::Source, output: &mut crate::output::Output) {
    let mut snapshot = Snapshot::sized_for(output);
    crate::gadgets::replay::each(records).for_each(|task| snapshot.add(source, |event| write_task(&task, event)));
    snapshot.write(output);
}
