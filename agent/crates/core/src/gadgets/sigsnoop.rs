//! The description of `sigsnoop`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::{Kind, Parameter, Refusal};
use crate::text::quoted;

/// The key of the parameter `signal`.
pub const ONLY_SIGNAL: &str = "signal";

/// The key of the parameter `pid`.
pub const ONLY_PID: &str = "pid";

/// The key of the parameter `failed`.
pub const FAILED: &str = "failed";

/// The key of the parameter `kill-only`.
pub const KILL_ONLY: &str = "kill-only";

/// From signal 1 on. x86 and arm number them alike.
pub const SIGNAL_NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
    TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

const HIGHEST: usize = 64;

crate::fields! {
    FIELDS:
    PID;
    COMM;
    SIGNAL: Text = "signal", "Such as `SIGKILL`; absent for a signal without a name", column(9);
    SIGNAL_RAW: Integer = "signalRaw", "The signal's number";
    TPID: Integer = "tpid", "The target; absent where a syscall named a group or a descriptor", column(7);
    TARGET: Integer = "target", "With `syscall`: its argument as given, such as a negative number for a group";
    RET: Errno = "ret", "0, or a negative errno", column(4);
    SYSCALL: Text = "syscall", "The call whose result this is";
    KERNEL: Flag = "kernel", "Set when the kernel raised the signal; `pid` and `comm` are then the target's";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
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
            ONLY_SIGNAL,
            Kind::Custom { values: "a name such as SIGTERM, or a number; 0 for all", accept: accept_signal },
            "Only this signal",
        ),
        Parameter::new(ONLY_PID, Kind::Integer { min: 0, max: i32::MAX as i64 }, "Only this sender; 0 for all")
            .default("0")
            .refusal(Refusal::Named("PID")),
        Parameter::flag(FAILED, "Only sends that failed").refusal(Refusal::Named(FAILED)),
        Parameter::flag(KILL_ONLY, "Only calls of `kill`, `tkill` and `tgkill`").refusal(Refusal::Named(KILL_ONLY)),
    ],
    fields: FIELDS,
    ..Gadget::EVENTS
};

fn accept_signal(value: &str) -> Result<String, String> {
    let capitals = value.to_ascii_uppercase();
    let name = capitals.strip_prefix("SIG").unwrap_or(&capitals);
    let number = match value {
        "" => Some(0),
        _ => value.parse().ok().or_else(|| Some(SIGNAL_NAMES.split(' ').position(|known| known == name)? + 1)),
    };
    number.filter(|&number| number <= HIGHEST).map(|number| number.to_string()).ok_or_else(|| {
        let cause = format!("expected a name such as SIGTERM, or a number up to {HIGHEST}");
        format!("failed to create tracer: converting signal ({}) to int: {cause}", quoted(value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_taken_by_name_or_number() {
        let numbers = ["SIGHUP", "sigterm", "TSTP", "SIGSYS", "34", ""].map(|value| accept_signal(value).unwrap());
        assert_eq!(numbers, ["1", "15", "20", "31", "34", "0"]);
    }

    #[test]
    fn any_other_signal_is_refused_in_the_words_of_the_api() {
        for value in ["SIGFOO", "SIG", "65", "-1"] {
            let start = format!("failed to create tracer: converting signal (\"{value}\") to int: ");
            assert!(accept_signal(value).unwrap_err().starts_with(&start));
        }
    }
}
