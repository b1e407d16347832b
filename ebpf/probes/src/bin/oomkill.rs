//! Each process that the OOM killer kills. The event is the victim's: any task on the node may have triggered it.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::records::Process;
use tracelet_probes::records::system::{OomKill, OomSettings, OomVictim, STRANGER};
use tracelet_probes::stack::Level;
use tracelet_probes::{Call, Object, Task, entry, field, seat_settings, select, stacks};

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Choice {
    pages: u64,
    pid: u64,
}

seat_settings!(OomSettings);
stacks!();

/// By the thread that kills.
#[map]
static CHOICES: LruHashMap<u32, Choice> = LruHashMap::with_max_entries(64, 0);

#[inline(always)]
fn choice(control: Object) -> (Task, Choice) {
    let chosen = Task(control.follow(field!("oom_control.chosen")));
    (chosen, Choice { pages: control.load(field!("oom_control.totalpages")), pid: chosen.pid().into() })
}

// void oom_kill_process(struct oom_control *oc, const char *message)
#[entry]
fn victim_chosen(call: Call) {
    let _ = CHOICES.insert(Task::current().tid(), choice(call.arg(0)).1, BPF_ANY.into());
}

// void __oom_kill_process(struct task_struct *victim, const char *message)
#[entry]
fn victim_killed(call: Call) {
    let victim = Task(call.arg(0));
    // The kill of a whole cgroup comes to the chosen process a second time.
    if victim.0.read_pointer(field!("task_struct.signal")).read_pointer(field!("signal_struct.oom_mm")).is_null() {
        // SAFETY: copied at once.
        report(call, victim, unsafe { CHOICES.get(Task::current().tid()) }.copied().unwrap_or_default());
    }
}

// The first function again, for a kernel that has inlined the second.
#[entry]
fn only_the_chosen(call: Call) {
    let (victim, choice) = choice(call.arg(0));
    report(call, victim, choice);
}

#[inline(always)]
fn report(call: Call, victim: Task, choice: Choice) {
    // By cgroup alone: a limit that is too small even for the runtime's set-up is the container's matter.
    let Some(origin) = select::cgroup(victim.cgroup_id()) else { return };
    let trigger = Task::current();
    let is_stranger: bool = trigger.cgroup_id() != origin.cgroup;
    let stack: u32 = stacks().capture(origin, call, Level::Task, (!is_stranger).then_some(trigger));
    let (header, known): (_, Process) = (origin.header(victim).with_stack(stack), trigger.process());
    let mut record = OomVictim {
        kill: OomKill { header, victim: victim.process(), trigger: STRANGER, pages: choice.pages },
        resident_pages: victim.resident_pages(),
        was_chosen: (choice.pid == victim.pid().into()).into(),
    };
    origin.each(|seat| {
        let is_shown: bool = !is_stranger || SETTINGS.hold(seat, |settings| settings.hide_strangers == 0);
        record.kill.trigger = if is_shown { known } else { STRANGER };
        seat.submit(&record);
    });
}
