//! Gadgets that follow signals, mounts, permissions and files.

mod audit_seccomp;
mod capabilities;
mod fsslower;
mod mount_flags;
mod mountsnoop;
mod oomkill;
mod sigsnoop;

use super::Gadget;
use super::decode::syscall_name;
use crate::output::json::{Object, Word};

pub const GADGETS: &[&Gadget] = &[
    &sigsnoop::GADGET,
    &oomkill::GADGET,
    &mountsnoop::GADGET,
    &capabilities::GADGET,
    &audit_seccomp::GADGET,
    &fsslower::GADGET,
];

fn write_syscall(number: i64, is_32_bit: bool, object: &mut Object<'_>) {
    match syscall_name(number, is_32_bit) {
        Some(name) => object.put("syscall", Word(name)),
        None => object.put("syscall", format!("syscall{number}")),
    };
}
