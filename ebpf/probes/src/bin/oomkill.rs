//! The OOM killer's choice. The event is the victim's: any task on the node may have triggered it.
#![no_std]
#![no_main]

use tracelet_probes::records::Process;
use tracelet_probes::records::system::{OomKill, OomSettings};
use tracelet_probes::{Call, Object, Task, entry, field, seat_settings, select};

const NOBODY: Process = Process { pid: 0, tid: 0, uid: u32::MAX, gid: u32::MAX, comm: [0; 16] };

seat_settings!(OomSettings);

// void oom_kill_process(struct oom_control *oc, const char *message)
#[entry]
fn victim_chosen(call: Call) {
    let control = Object(call.arg(0));
    let victim = Task(control.follow(field!("oom_control.chosen")));
    // By cgroup alone: a limit that is too small even for the runtime's set-up is the container's matter.
    let Some(origin) = select::cgroup(victim.cgroup_id()) else { return };
    let trigger = Task::current();
    let (known, is_stranger): (Process, bool) = (trigger.process(), trigger.cgroup_id() != origin.cgroup);
    let pages: u64 = control.load(field!("oom_control.totalpages"));
    let mut kill = OomKill { header: origin.header(victim), victim: victim.process(), trigger: NOBODY, pages };
    origin.each(|seat| {
        let is_shown: bool = !is_stranger || SETTINGS.hold(seat, |settings| settings.hide_strangers == 0);
        kill.trigger = if is_shown { known } else { NOBODY };
        seat.submit(&kill);
    });
}
