use crate::output::json::Object;
use tracelet_records::process::LiveTask;
use zerocopy::FromBytes as _;

use crate::gadgets::decode::{self, write_process};
use crate::gadgets::snapshot::Snapshot;
use crate::gadgets::{Context, Field, Gadget, Operation, Parameter, Recorder};
use crate::kernel::Hook;
use crate::probe_object;

const SHOW_THREADS: &str = "show-threads";
const PROGRAM: &str = "list_tasks";

pub static GADGET: Gadget = Gadget {
    name: "process-collector",
    summary: "The processes that are running now.",
    parameters: &[Parameter::flag(SHOW_THREADS, "One item for each thread")],
    fields: &[
        decode::PID,
        decode::TID.column(7),
        Field::new("ppid", "The parent process").column(7),
        decode::UID.column(6),
        decode::COMM,
        decode::GID,
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("process_collector"),
    hooks: &[Hook::new(PROGRAM, &["task"])],
    recorder: |_| Ok(Box::new(Collector)),
    ..Gadget::SNAPSHOT
};

struct Collector;

impl Recorder for Collector {
    fn operate(&mut self, _: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        let show_threads = context.params.flag(SHOW_THREADS);
        let listing = context.probe.iterate(PROGRAM)?;
        let tasks =
            listing.chunks_exact(size_of::<LiveTask>()).filter_map(|record| LiveTask::read_from_bytes(record).ok());
        let mut snapshot = Snapshot::sized_for(context.output);
        for task in tasks.filter(|task| show_threads || task.process.pid == task.process.tid) {
            let Some(source) = context.attribute_now(task.header.cgroup, 1) else { continue };
            snapshot.add(source, |object| write_task(&task, object));
        }
        snapshot.write(context.output);
        Ok(())
    }
}

fn write_task(task: &LiveTask, object: &mut Object<'_>) {
    write_process(&task.header, &task.process, object);
    object.put("ppid", task.parent_pid);
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &crate::output::Source, output: &mut crate::output::Output) {
    let mut snapshot = Snapshot::sized_for(output);
    crate::gadgets::replay::each(records).for_each(|task| snapshot.add(source, |object| write_task(&task, object)));
    snapshot.write(output);
}
