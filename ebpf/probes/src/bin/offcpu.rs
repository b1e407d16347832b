//! Sums the time for which selected threads are blocked, by stack and by what they wait for.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::generated::bpf_get_task_stack;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracelet_probes::iterator::TaskVisit;
use tracelet_probes::memory::{Scratch, now};
use tracelet_probes::records::schedule::{Activity, Asleep, Blocked, RUNNING, THREADS, WaitKey, Waited};
use tracelet_probes::records::stack::mix;
use tracelet_probes::records::summary::Actor;
use tracelet_probes::select::{self, Origin};
use tracelet_probes::stack::registers::{Saved, thread_pointer};
use tracelet_probes::stack::{Level, image};
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Call, Task, field, tracepoint, wait};

tracelet_probes::tables!(WaitKey, Waited, 8192, 0);
tracelet_probes::stacks!(true);

#[map]
static THREADS_SEEN: HashMap<u32, Blocked> = HashMap::with_max_entries(THREADS, 0);
#[map]
static ASLEEP: Scratch<Asleep> = Scratch::with_slots(1);

static BLANK: Blocked = Blocked {
    activity: Activity { since: 0, state: RUNNING, is_on_futex: 0, futex: 0, epoll: 0 },
    cgroup: 0,
    actor: Actor { mount_namespace: 0, pid: 0, comm: [0; 16] },
    stack: 0,
};

#[inline(always)]
fn thread(task: Task) -> Option<&'static mut Blocked> {
    // SAFETY: a value of a map that never frees its memory.
    THREADS_SEEN.get_ptr_mut(&task.tid()).map(|thread| unsafe { &mut *thread })
}

#[inline(always)]
fn add(origin: Origin, thread: &Blocked, waits: u64, nanoseconds: u64) {
    let seat = origin.first_seat();
    let key = WaitKey {
        slot: table::slot(seat),
        actor: thread.actor,
        stack: thread.stack as u32,
        state: thread.activity.state,
    };
    match table::row(table_of(seat), &key, &const { Waited { waits: 0, nanoseconds: 0 } }) {
        Some(row) => {
            row.add(0, waits);
            row.add(1, nanoseconds);
        }
        None if waits > 0 => seat.count_lost(),
        None => {}
    }
}

// TP_PROTO(bool preempt, struct task_struct *prev, ...)
#[tracepoint]
fn switching(call: Call) {
    let task = Task(call.arg(1));
    let state: u32 = wait::state_of(task);
    if state == 0 || call.arg::<u8>(0) != 0 {
        return;
    }
    if wait::is_dead(state) {
        let _ = THREADS_SEEN.remove(&task.tid());
        return;
    }
    let Some(origin) = select::current() else { return };
    let stack: u32 = stacks().capture(origin, call, Level::Interrupt, Some(task));
    let new = || THREADS_SEEN.insert(&task.tid(), &BLANK, BPF_NOEXIST.into()).ok().and_then(|()| thread(task));
    let Some(thread) = thread(task).or_else(new) else { return origin.count_lost() };
    (thread.activity.since, thread.cgroup, thread.actor, thread.stack) =
        (now(), origin.cgroup, actor(task), stack.into());
    wait::begin(&mut thread.activity, task, state, true);
    add(origin, thread, 0, 0);
}

// TP_PROTO(struct task_struct *p), in the waker
#[tracepoint]
fn waking(call: Call) {
    if let Some(woken) = thread(Task(call.arg(0))) {
        wait::note_waker(&mut woken.activity, || Some(thread(Task::current())?.activity.futex));
    }
}

// TP_PROTO(struct task_struct *p)
#[tracepoint]
fn woken(call: Call) {
    // Once the run has stopped, the agent reads which threads were still blocked.
    let Some(thread) =
        thread(Task(call.arg(0))).filter(|it| it.activity.state != RUNNING && select::everyone().is_some())
    else {
        return;
    };
    wait::end(&mut thread.activity);
    if let Some(origin) = select::lookup(thread.cgroup) {
        add(origin, thread, 1, now().saturating_sub(thread.activity.since));
    }
    thread.activity.state = RUNNING;
}

/// Begins the waits of threads that are blocked already, and lists them.
#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn find_sleepers(visit: &TaskVisit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && let Some(origin) = select::task(task)
        && let Some(stack) = adopt(task, origin)
        && let Some(asleep) = ASLEEP.take(0)
    {
        (asleep.cgroup, asleep.stack, asleep.thread_pointer) = (origin.cgroup, stack, thread_pointer(task));
        asleep.image = image(task, select::node_pid_level());
        asleep.is_native = Saved::of(task).read_into(&mut asleep.registers).is_some().into();
        let (frames, bytes) = (asleep.kernel.as_mut_ptr().cast(), size_of_val(&asleep.kernel) as u32);
        // SAFETY: the iterator's task, and room of that size.
        unsafe { bpf_get_task_stack(task.0.0 as _, frames, bytes, 0) };
        visit.meta.write(asleep);
    }
    0
}

/// The id of its stack, if it is blocked and the scheduler has not shown that.
#[inline(always)]
fn adopt(task: Task, origin: Origin) -> Option<u64> {
    let is_blocked =
        |state: u32| state != 0 && !wait::is_dead(state) && task.0.read::<u8>(field!("task_struct.on_cpu")) == 0;
    let state: u32 = wait::state_of(task);
    if !is_blocked(state) {
        return None;
    }
    if thread(task).is_none() {
        let mut new = Blocked { cgroup: origin.cgroup, actor: actor(task), ..BLANK };
        new.activity.since = now();
        new.stack = mix(new.activity.since, task.tid().into()) & 0xffff_fffe;
        wait::begin(&mut new.activity, task, state, false);
        if THREADS_SEEN.insert(&task.tid(), &new, BPF_NOEXIST.into()).is_err() {
            origin.count_lost();
        }
    }
    let thread: &mut Blocked = thread(task).filter(|it| it.stack & 1 == 0 && it.activity.state != RUNNING)?;
    // It may have woken before there was an entry to tell.
    if !is_blocked(wait::state_of(task)) {
        thread.activity.state = RUNNING;
    }
    Some(thread.stack)
}
