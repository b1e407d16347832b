//! The parameters of common syscalls, and from them the rules that the probe follows.
//!
//! The kernel declares them in tracefs, which the agent does not mount, and does not say there which
//! pointers are strings.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use tracelet_records::syscall::{Capture, LoopSettings, SYSCALL_NUMBERS, capture};
use zerocopy::FromZeros as _;

use crate::gadgets::decode::syscall_name;

static SIGNATURES: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("signatures.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap_or((line, ""))).collect()
});

#[derive(Clone, Copy)]
pub struct Argument {
    pub name: &'static str,
    pub is_pointer: bool,
    /// One of [`capture`], if what it points at is recorded.
    pub capture: Option<u8>,
}

/// A syscall that is not in the table shows all six registers.
pub fn arguments(syscall: &str) -> impl Iterator<Item = Argument> + use<> {
    let declared = SIGNATURES.get(syscall).copied().unwrap_or("arg0 arg1 arg2 arg3 arg4 arg5");
    declared.split_whitespace().map(|word| {
        let name = word.trim_start_matches(['*', '"', '<', '>']);
        let capture = match word.as_bytes() {
            [b'"', ..] => Some(capture::STRING),
            [b'<', ..] => Some(capture::INPUT),
            [b'>', ..] => Some(capture::OUTPUT),
            _ => None,
        };
        Argument { name, is_pointer: name != word, capture }
    })
}

fn names(is_32_bit: bool) -> impl Iterator<Item = Option<&'static str>> {
    (0..SYSCALL_NUMBERS as i64).map(move |number| syscall_name(number, is_32_bit))
}

/// Rules that record the `wanted` syscalls, or all if there are none.
pub fn rules(wanted: &[&str]) -> LoopSettings {
    let mut settings = LoopSettings::new_zeroed();
    for (rules, is_32_bit) in settings.rules.iter_mut().zip([false, true]) {
        for (rule, name) in rules.iter_mut().zip(names(is_32_bit).map(Option::unwrap_or_default)) {
            rule.skip = (!wanted.is_empty() && !wanted.contains(&name)).into();
            rule.is_exec = matches!(name, "execve" | "execveat").into();
            let captures = (0..)
                .zip(arguments(name))
                .filter_map(|(argument, found)| Some(Capture { kind: found.capture?, argument }));
            rule.captures.iter_mut().zip(captures).for_each(|(place, capture)| *place = capture);
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signature_is_a_real_syscall_that_the_probe_has_room_for() {
        for name in SIGNATURES.keys() {
            let exists =
                name.parse::<syscalls::x86_64::Sysno>().is_ok() || name.parse::<syscalls::aarch64::Sysno>().is_ok();
            let captured: Vec<usize> =
                arguments(name).enumerate().filter_map(|(at, it)| it.capture.map(|_| at)).collect();
            assert!(exists && arguments(name).count() <= 6, "{name}");
            assert!(captured.len() <= 2 && captured.iter().all(|&at| at <= 4), "{name}");
        }
    }

    #[test]
    fn a_filter_leaves_only_its_own_syscalls() {
        let [native, _] = rules(&["write"]).rules;
        let recorded: Vec<usize> = (0..SYSCALL_NUMBERS).filter(|&number| native[number].skip == 0).collect();
        assert_eq!(recorded, [libc::SYS_write as usize]);
        let Capture { kind, argument } = native[recorded[0]].captures[0];
        assert_eq!((kind, argument), (capture::INPUT, 1));
    }
}
