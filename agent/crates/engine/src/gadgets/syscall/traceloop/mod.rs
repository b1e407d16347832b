//! A flight recorder. The probe keeps a loop of calls for each cgroup; [`handler`] knows whose each is, and
//! saves a container's calls when it ends.

mod arguments;
pub(crate) mod events;
mod handler;
mod loops;

use handler::Traceloop;
use tracelet_core::gadgets::traceloop::GADGET;

use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::Implementation;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("traceloop"),
    hooks: &[
        Hook::new("call_returned", &["sys_exit"]).or(&Hook::new("returned_in_turn", &["sys_exit"])),
        Hook::new("call_entered", &["sys_enter"]).or(&Hook::new("entered_in_turn", &["sys_enter"])),
    ],
    // A call is written into each Trace's own loops, which is nearly all of the work.
    shares_programs: false,
    handler: &|setup| Ok(Box::new(Traceloop::new(setup)?)),
    // The calls of ended containers, and an answer.
    handler_bytes: 16 << 20,
    saved_bytes: 13 << 20,
    ..Implementation::of(&GADGET)
};
