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

/// The key of the parameter `received`.
pub const ALSO_RECEIVED: &str = "received";

/// From signal 1 on. x86 and arm number them alike.
const SIGNAL_NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
    TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// As glibc and `kill -l` count them. The kernel's first two real-time signals are the C library's own.
const SIGRTMIN: usize = 34;
const HIGHEST: usize = 64;

crate::fields! {
    FIELDS:
    PID;
    COMM;
    SIGNAL: Text = "signal", "Such as `SIGKILL` or `SIGRTMIN+3`; absent for 0, 32 and 33", column(9), keyword();
    SIGNAL_RAW: Integer = "signalRaw", "The signal's number";
    TPID: Integer = "tpid", "The target; absent where a syscall named a group or a descriptor", column(7);
    TCOMM: Text = "tcomm", "With `received`: the target's name";
    TARGET: Integer = "target", "With `syscall`: its argument as given, such as a negative number for a group";
    RET: Errno = "ret", "0, or a negative errno", column(4);
    SYSCALL: Text = "syscall", "The call whose result this is", keyword();
    KERNEL: Flag = "kernel", "Set when the kernel raised the signal; `pid` and `comm` are then the target's";
    RECEIVED: Flag = "received", "Set when the container is the target's, and the sender is outside it",
        needs(ALSO_RECEIVED);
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
        Signal 0, which only asks whether a process exists, is shown under `kill-only` alone.\n\n\
        With `received`, a signal from a process that the Trace does not select, such as the runtime's `SIGTERM`, is \
        reported under its target. A Trace outside the admin namespaces is not told who sent it: `pid` and `comm` are \
        absent, and `uid` and `gid` are 4294967295.",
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
        Parameter::flag(ALSO_RECEIVED, "Also the signals that the containers get from outside"),
    ],
    fields: FIELDS,
    ..Gadget::EVENTS
};

/// Such as `SIGTERM` or `SIGRTMIN+3`.
pub fn signal_name(number: i32) -> Option<String> {
    Some(match usize::try_from(number).ok()? {
        SIGRTMIN => "SIGRTMIN".into(),
        HIGHEST => "SIGRTMAX".into(),
        number @ SIGRTMIN..HIGHEST => format!("SIGRTMIN+{}", number - SIGRTMIN),
        number => format!("SIG{}", SIGNAL_NAMES.split(' ').nth(number.checked_sub(1)?)?),
    })
}

fn accept_signal(value: &str) -> Result<String, String> {
    let capitals: String = value.to_ascii_uppercase().replace(' ', "");
    let name: String = format!("SIG{}", capitals.strip_prefix("SIG").unwrap_or(&capitals));
    let named = || (1..=HIGHEST).find(|&number| signal_name(number as i32).as_ref() == Some(&name));
    let from_the_top = || HIGHEST.checked_sub(name.strip_prefix("SIGRTMAX-")?.parse().ok()?);
    let number: Option<usize> = if value.is_empty() { Some(0) } else { value.parse().ok().or_else(named) };
    let number: Option<usize> = number.or_else(|| from_the_top().filter(|number| *number >= SIGRTMIN));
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
        assert_eq!(["SIGRTMIN+3", "rtmax-2", "RTMAX"].map(|value| accept_signal(value).unwrap()), ["37", "62", "64"]);
    }

    #[test]
    fn any_other_signal_is_refused_in_the_words_of_the_api() {
        for value in ["SIGFOO", "SIG", "65", "-1"] {
            let start = format!("failed to create tracer: converting signal (\"{value}\") to int: ");
            assert!(accept_signal(value).unwrap_err().starts_with(&start));
        }
    }
}
