//! The black box. Each container has a [`recording`] of its [`history`] and [`usage`]. When it ends, the [`verdict`] says
//! whether that was a failure and why, and the [`incident`] is written.

mod entry;
mod handler;
mod history;
mod incident;
mod lookups;
mod recording;
mod register;
#[cfg(test)]
mod tests;
mod usage;
mod verdict;

use std::time::Duration;

use handler::BlackBox;
#[cfg(any(test, feature = "fuzzing"))]
pub use handler::replay;
use tracelet_core::gadgets::blackbox::GADGET;

use crate::kernel::Hook;
use crate::tracer::Implementation;
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("blackbox"),
    hooks: &[
        Hook::new("thread_exited", &["sched_process_exit"]),
        Hook::new("signal_raised", &["signal_generate"]),
        Hook::new("crashing", &["do_coredump", "vfs_coredump"]).optional(),
        Hook::new("victim_chosen", &["oom_kill_process"]),
        Hook::new("process_weighed", &["oom_evaluate_task"]).optional(),
        Hook::new("exec_succeeded", &["sched_process_exec"]),
        Hook::new("execve_done", syscall_wrappers!("execve")),
        Hook::new("open_returned", &["do_sys_openat2"]),
        Hook::new("cap_checked", &["cap_capable"]),
        Hook::new("verdict_logged", &["audit_seccomp"]).optional(),
        Hook::new("state_changed", &["inet_sock_set_state"]),
        Hook::new("connect4_ended", &["tcp_v4_connect"]),
        Hook::new("connect6_ended", &["tcp_v6_connect"]).optional(),
        // A query whose response went unseen would count as unanswered.
        Hook::new("datagram_read", &["skb_consume_udp"]),
        Hook::new("datagram4_sent", &["ip_send_skb"]),
        Hook::new("datagram6_sent", &["ip6_send_skb"]).optional(),
    ],
    // The probe folds repeats for one reader.
    shares_programs: false,
    always_unwinds: true,
    // Each checkpoint has every container's history.
    checkpoint_pause: Duration::from_secs(10),
    handler: &|setup| Ok(Box::new(BlackBox::new(setup)?)),
    // The recordings, and where each container's code lies.
    handler_bytes: 56 << 20,
    saved_bytes: 24 << 20,
    ..Implementation::of(&GADGET)
};
