//! Sums each selected thread's time by what it is doing. The scheduler's locks keep a thread's hooks apart.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracelet_probes::iterator::TaskVisit;
use tracelet_probes::memory::{Scratch, now};
use tracelet_probes::records::schedule::{
    Activity, DISK, MEMORY, RUNNABLE, RUNNING, STATES, THREADS, THROTTLED, ThreadReading, ThreadTime,
};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{Call, Object, Task, field, optional_field, tracepoint, wait};

const ENDED: u32 = 0;
const LISTED: u32 = 1;

#[map]
static TIMES: HashMap<u32, ThreadTime> = HashMap::with_max_entries(THREADS, 0);
#[map]
static READING: Scratch<ThreadReading> = Scratch::with_slots(2);

static BLANK: ThreadTime = ThreadTime {
    spent: [0; STATES],
    activity: Activity { since: 0, state: RUNNING, is_on_futex: 0, futex: 0, epoll: 0 },
    started: 0,
    queue: 0,
    throttled_before: 0,
    is_reclaiming: 0,
};

#[inline(always)]
fn time_of(task: Task) -> Option<&'static mut ThreadTime> {
    // SAFETY: a value of a map that never frees its memory.
    TIMES.get_ptr_mut(&task.tid()).map(|time| unsafe { &mut *time })
}

#[inline(always)]
fn follow(task: Task) -> Option<&'static mut ThreadTime> {
    TIMES.insert(&task.tid(), &BLANK, BPF_NOEXIST.into()).ok()?;
    let time: &mut ThreadTime = time_of(task)?;
    (time.activity.since, time.started) = (now(), task.started());
    Some(time)
}

/// Ends the current state, and gives its length.
#[inline(always)]
fn close(time: &mut ThreadTime, now: u64) -> u64 {
    let length: u64 = now.saturating_sub(core::mem::replace(&mut time.activity.since, now));
    time.spent[time.activity.state as usize % STATES] += length;
    length
}

/// For how long a queue has been throttled, but for a throttle that still lasts.
#[inline(always)]
fn throttled_time(queue: u64) -> u64 {
    let total = optional_field!("cfs_rq.throttled_clock_pelt_time|cfs_rq.throttled_clock_task_time");
    total.map_or(0, |offset| Object(queue as usize).read(offset))
}

#[inline(always)]
fn become_runnable(time: &mut ThreadTime, task: Task) {
    time.activity.state = RUNNABLE;
    time.queue = optional_field!("task_struct.se.cfs_rq").map_or(0, |offset| task.0.read(offset));
    time.throttled_before = throttled_time(time.queue);
}

#[inline(always)]
fn on_cpu_state(time: &ThreadTime) -> u32 {
    if time.is_reclaiming == 0 { RUNNING } else { MEMORY }
}

// TP_PROTO(bool preempt, struct task_struct *prev, struct task_struct *next, ...)
#[tracepoint]
fn switching(call: Call) {
    let (previous, next) = (Task(call.arg(1)), Task(call.arg(2)));
    let state: u32 = wait::state_of(previous);
    let (was_preempted, origin): (bool, Option<Origin>) = (call.arg::<u8>(0) != 0, select::own_cgroup());
    if wait::is_dead(state) {
        end(previous, origin);
    } else if origin.is_some()
        && previous.tid() != 0
        && let Some(time) = time_of(previous).or_else(|| select::current().and_then(|_| follow(previous)))
    {
        close(time, now());
        if was_preempted || state == 0 {
            become_runnable(time, previous);
        } else {
            wait::begin(&mut time.activity, previous, state, true);
        }
    }
    if let Some(time) = time_of(next) {
        let waited: u64 = close(time, now());
        if time.activity.state == RUNNABLE {
            let throttled: u64 = throttled_time(time.queue).wrapping_sub(time.throttled_before).min(waited);
            time.spent[RUNNABLE as usize] -= throttled;
            time.spent[THROTTLED as usize] += throttled;
        }
        time.activity.state = on_cpu_state(time);
    }
}

#[inline(always)]
fn end(task: Task, origin: Option<Origin>) {
    let Some(time) = time_of(task) else { return };
    if let Some(origin) = origin
        && let Some(reading) = READING.take(ENDED)
    {
        describe(reading, origin, task, time);
        origin.submit(reading);
    }
    let _ = TIMES.remove(&task.tid());
}

#[inline(always)]
fn describe(reading: &mut ThreadReading, origin: Origin, task: Task, time: &ThreadTime) {
    reading.time = *time;
    (reading.header, reading.process) = (origin.header(task), task.process());
}

// TP_PROTO(struct task_struct *p), in the waker
#[tracepoint]
fn waking(call: Call) {
    if let Some(time) = time_of(Task(call.arg(0))) {
        wait::note_waker(&mut time.activity, || Some(time_of(Task::current())?.activity.futex));
    }
}

// TP_PROTO(struct task_struct *p), also for one that has not left its CPU
#[tracepoint]
fn woken(call: Call) {
    let task = Task(call.arg(0));
    if let Some(time) = time_of(task)
        && time.activity.state >= DISK
        && time.is_reclaiming == 0
    {
        wait::end(&mut time.activity);
        close(time, now());
        become_runnable(time, task);
    }
}

// TP_PROTO(struct task_struct *p)
#[tracepoint]
fn born(call: Call) {
    let task = Task(call.arg(0));
    // A thread that has taken over its leader's id leaves an entry under its own.
    let _ = TIMES.remove(&task.tid());
    if let Some(origin) = select::task(task) {
        match follow(task) {
            Some(time) => become_runnable(time, task),
            None => origin.count_lost(),
        }
    }
}

#[inline(always)]
fn reclaim(is_reclaiming: bool) {
    if let Some(time) = time_of(Task::current()) {
        close(time, now());
        time.is_reclaiming = is_reclaiming.into();
        time.activity.state = on_cpu_state(time);
    }
}

#[tracepoint]
fn node_reclaim_begun(_: Call) {
    reclaim(true);
}

#[tracepoint]
fn node_reclaim_ended(_: Call) {
    reclaim(false);
}

#[tracepoint]
fn cgroup_reclaim_begun(_: Call) {
    reclaim(true);
}

#[tracepoint]
fn cgroup_reclaim_ended(_: Call) {
    reclaim(false);
}

/// Lists the selected threads, and begins to follow those that the scheduler has not shown yet.
#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
extern "C" fn list_threads(visit: &TaskVisit) -> i32 {
    let Some(task) = visit.task.non_null().map(Task) else { return 0 };
    let (known, state): (Option<&mut ThreadTime>, u32) = (time_of(task), wait::state_of(task));
    let Some(origin) = select::task(task).filter(|_| !wait::is_dead(state)) else {
        if known.is_some() && !wait::is_dead(state) {
            let _ = TIMES.remove(&task.tid());
        }
        return 0;
    };
    let Some(reading) = READING.take(LISTED) else { return 0 };
    if let Some(time) = known {
        describe(reading, origin, task, time);
    } else {
        // It is complete before a hook can find it.
        describe(reading, origin, task, &BLANK);
        let time: &mut ThreadTime = &mut reading.time;
        (time.activity.since, time.started) = (reading.header.time, task.started());
        match (task.0.read::<u8>(field!("task_struct.on_cpu")), state) {
            (1.., _) => {}
            (0, 0) => become_runnable(time, task),
            (0, _) => wait::begin(&mut time.activity, task, state, false),
        }
        if TIMES.insert(&task.tid(), &*time, BPF_NOEXIST.into()).is_err() && time_of(task).is_none() {
            origin.count_lost();
        }
    }
    visit.meta.write(reading);
    0
}
