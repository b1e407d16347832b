use tracelet_records::system::{Signal, SignalSettings, signal_route as route};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::{self, write_process};
use crate::gadgets::parameters::{Kind, Refusal};
use crate::gadgets::{Field, Gadget, Parameter, Params, plain_events};
use crate::kernel::{Hook, Probe};
use crate::output::json::{Object, Word};
use crate::text::quoted;
use crate::{probe_object, syscall_wrappers};

const SIGNAL: &str = "signal";
const PID: &str = "pid";
const FAILED: &str = "failed";
const KILL_ONLY: &str = "kill-only";

pub static GADGET: Gadget = Gadget {
    name: "sigsnoop",
    summary: "Signals as they are sent, and sends that fail.",
    notes: "The filter selects the sender. A signal that the kernel raises by itself (a fault, a timer, an OOM kill) \
        has no sender, so it is reported under its target, with `kernel` set. A signal to a process group gives one \
        event for each member. An event with `syscall` is that call's result: a failed send, or any call under \
        `kill-only`. Its `tpid` is the number that the sender passed, which is from the pod's own PID namespace. \
        Signal 0, which only asks whether a process exists, is shown under `kill-only` alone.",
    parameters: &[
        Parameter::new(
            SIGNAL,
            Kind::Custom { values: "a name such as SIGTERM, or a number; 0 for all", accept: accept_signal },
            "Only this signal",
        ),
        Parameter::new(PID, Kind::Integer { min: 0, max: i32::MAX as i64 }, "Only this sender; 0 for all")
            .default("0")
            .refusal(Refusal::Named("PID")),
        Parameter::flag(FAILED, "Only sends that failed").refusal(Refusal::Named(FAILED)),
        Parameter::flag(KILL_ONLY, "Only calls of `kill`, `tkill` and `tgkill`").refusal(Refusal::Named(KILL_ONLY)),
    ],
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("signal", "Such as `SIGKILL`; absent for a signal without a name").column(9),
        Field::new("signalRaw", "The signal's number"),
        Field::new("tpid", "The target; absent where a syscall named a group or a descriptor").column(7),
        Field::new("target", "With `syscall`: its argument as given, such as a negative number for a group"),
        Field::new("ret", "0, or a negative errno").column(4),
        Field::new("syscall", "The call whose result this is"),
        Field::new("kernel", "Set when the kernel raised the signal; `pid` and `comm` are then the target's"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("sigsnoop"),
    hooks: &[
        Hook::new("signal_raised", &["signal_generate"]),
        Hook::new("kill_done", syscall_wrappers!("kill")),
        Hook::new("tkill_done", syscall_wrappers!("tkill")),
        Hook::new("tgkill_done", syscall_wrappers!("tgkill")),
        Hook::new("pidfd_send_done", syscall_wrappers!("pidfd_send_signal")),
        Hook::new("sigqueue_done", syscall_wrappers!("rt_sigqueueinfo")),
        Hook::new("tgsigqueue_done", syscall_wrappers!("rt_tgsigqueueinfo")),
        // On arm64, 32-bit programs use the wrappers above.
        Hook::new("kill32_done", &["__ia32_sys_kill"]).optional(),
        Hook::new("tkill32_done", &["__ia32_sys_tkill"]).optional(),
        Hook::new("tgkill32_done", &["__ia32_sys_tgkill"]).optional(),
    ],
    format: Some(format),
    recorder: |_| Ok(plain_events(configure)),
    ..Gadget::EVENTS
};

/// From signal 1 on. x86 and arm number them alike.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
    TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const HIGHEST: usize = 64;

fn accept_signal(value: &str) -> Result<String, String> {
    let capitals = value.to_ascii_uppercase();
    let name = capitals.strip_prefix("SIG").unwrap_or(&capitals);
    let number = match value {
        "" => Some(0),
        _ => value.parse().ok().or_else(|| Some(NAMES.split(' ').position(|known| known == name)? + 1)),
    };
    number.filter(|&number| number <= HIGHEST).map(|number| number.to_string()).ok_or_else(|| {
        let cause = format!("expected a name such as SIGTERM, or a number up to {HIGHEST}");
        format!("failed to create tracer: converting signal ({}) to int: {cause}", quoted(value))
    })
}

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    probe.write_settings(SignalSettings {
        signal: params.number(SIGNAL),
        sender: params.number(PID),
        failed_only: params.flag(FAILED).into(),
        kill_only: params.flag(KILL_ONLY).into(),
    })
}

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (sent, _) = Signal::read_from_prefix(record).ok()?;
    write_process(&sent.header, &sent.sender, object);
    if let Some(name) = usize::try_from(sent.signal).ok().and_then(|n| NAMES.split(' ').nth(n.checked_sub(1)?)) {
        object.put("signal", format!("SIG{name}"));
    }
    object.put("signalRaw", sent.signal).put("ret", sent.result).put_some("kernel", sent.route == route::KERNEL);
    if sent.route != route::PIDFD_SEND_SIGNAL {
        object.put_some("tpid", sent.target.max(0));
    }
    let syscall = match sent.route {
        route::KILL => "kill",
        route::TKILL => "tkill",
        route::TGKILL => "tgkill",
        route::PIDFD_SEND_SIGNAL => "pidfd_send_signal",
        route::SIGQUEUE => "rt_sigqueueinfo",
        route::TGSIGQUEUE => "rt_tgsigqueueinfo",
        _ => return Some(()),
    };
    object.put("syscall", Word(syscall)).put("target", sent.target);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_taken_by_name_or_number() {
        let numbers = ["SIGHUP", "sigterm", "TSTP", "SIGSYS", "34", ""].map(|value| accept_signal(value).unwrap());
        assert_eq!(numbers, [libc::SIGHUP, libc::SIGTERM, libc::SIGTSTP, libc::SIGSYS, 34, 0].map(|n| n.to_string()));
    }

    #[test]
    fn any_other_signal_is_refused_in_the_words_of_the_api() {
        for value in ["SIGFOO", "SIG", "65", "-1"] {
            let start = format!("failed to create tracer: converting signal (\"{value}\") to int: ");
            assert!(accept_signal(value).unwrap_err().starts_with(&start));
        }
    }
}
