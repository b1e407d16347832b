//! The released gadgets, put together at compile time from today's descriptions and implementations.

use tracelet_core::event::Event;
use tracelet_engine::gadgets::named;
use tracelet_engine::tracer::Implementation;

use super::recorder::AsRecorder;
use super::{Field, Gadget};

/// The released shape has function pointers, which cannot capture, so each gadget gets functions of its own.
macro_rules! released {
    ($($name:literal),*) => {
        &[$({
            const TODAY: &Implementation = named($name).expect("a released gadget is never removed");
            static GADGET: Gadget = Gadget {
                fields: &Field::all::<{ TODAY.gadget.fields.len() }>(TODAY.gadget.fields),
                object: TODAY.object,
                hooks: TODAY.hooks,
                uses_ring: TODAY.uses_ring,
                format: match TODAY.decode {
                    Some(_) => Some(|record, object| Event::append_to(object, |event| TODAY.decode?(record, event))),
                    None => None,
                },
                recorder: |setup| Ok(Box::new(AsRecorder((TODAY.handler)(setup)?))),
                recorder_bytes: TODAY.handler_bytes,
                merge: |outputs, params, budget| TODAY.gadget.merged(outputs, params, budget),
                ..Gadget::described_by(TODAY.gadget)
            };
            &GADGET
        }),*]
    };
}

const PROCESS: &[&Gadget] = released!["execsnoop", "opensnoop", "process-collector"];
pub const NETWORK: &[&Gadget] = released![
    "tcpconnect",
    "tcptracer",
    "bindsnoop",
    "tcpretrans",
    "tcpdrop",
    "dns",
    "snisnoop",
    "network-graph",
    "socket-collector"
];
const SYSTEM: &[&Gadget] = released!["sigsnoop", "oomkill", "mountsnoop", "capabilities", "audit-seccomp", "fsslower"];
pub const SUMMARY: &[&Gadget] = released!["filetop", "tcptop", "biotop", "ebpftop", "biolatency", "profile"];
const SYSCALL: &[&Gadget] = released!["seccomp", "traceloop"];
pub const CLUSTER: &[&Gadget] = released!["objectsnoop"];

#[deprecated(note = "use `tracelet_core::gadgets::all`, which also has the newer gadgets")]
pub fn all() -> impl Iterator<Item = &'static Gadget> {
    [PROCESS, NETWORK, SYSTEM, SUMMARY, SYSCALL, CLUSTER].into_iter().flatten().copied()
}

#[deprecated(note = "use `tracelet_core::gadgets::find`, which also has the newer gadgets")]
pub fn find(name: &str) -> Option<&'static Gadget> {
    all().find(|gadget| gadget.name == name)
}
