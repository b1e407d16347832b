//! Gadgets that follow signals, mounts, permissions and files.

pub(super) mod audit_seccomp;
pub(super) mod capabilities;
mod fsslower;
mod mount_flags;
mod mountsnoop;
mod oomkill;
mod sigsnoop;

use tracelet_core::event::json::Word;
use tracelet_core::event::{Event, Key, class};

use super::decode::syscall_name;
use crate::tracer::Implementation;

pub const GADGETS: &[&Implementation] = &[
    &sigsnoop::IMPLEMENTATION,
    &oomkill::IMPLEMENTATION,
    &mountsnoop::IMPLEMENTATION,
    &capabilities::IMPLEMENTATION,
    &audit_seccomp::IMPLEMENTATION,
    &fsslower::IMPLEMENTATION,
];

fn write_syscall(key: Key<class::Text>, number: i64, is_32_bit: bool, event: &mut Event<'_>) {
    match syscall_name(number, is_32_bit) {
        Some(name) => event.put(key, Word(name)),
        None => event.put(key, format!("syscall{number}")),
    };
}
