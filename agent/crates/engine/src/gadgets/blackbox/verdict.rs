//! Whether a container's end was a failure, and why. It does no I/O.
//!
//! A summary becomes a Kubernetes Event of the pod, so it names nothing outside the container.

use super::entry::{Entry, Kind, NO_ANSWER, signal};
use super::recording::{Crash, Oom, Recording};
use crate::containers::life::{End, Life, Plan};

const SECOND: u64 = 1_000_000_000;
/// What happened longer before the end does not explain it.
const SUSPICION: u64 = 30 * SECOND;
/// A container has lived with a failure that is older than this.
const HABIT: u64 = 60 * SECOND;
/// The exit codes of Go after a fault, and of a dynamic loader that lacks a library.
const GO_PANIC: i32 = 2;
const NOT_FOUND: i32 = 127;
const KILLED: i32 = 128 + libc::SIGKILL;

/// What a verdict is drawn from.
pub struct Case<'a> {
    pub recording: &'a Recording,
    pub container_id: &'a str,
    pub container_name: &'a str,
    /// When the container ended, since boot.
    pub time: u64,
    pub has_pod: bool,
    /// `None` without a pod, or if the API server has never told this agent of it.
    pub life: Option<&'a Life>,
}

pub struct Verdict<'a> {
    pub cause: &'static str,
    pub is_guess: bool,
    pub summary: String,
    pub exit_code: i32,
    /// Those that it rests on.
    pub crash: Option<&'a Crash>,
    pub oom: Option<&'a Oom>,
}

impl<'a> Case<'a> {
    fn end(&self) -> Option<&'a End> {
        self.life?.end(self.container_id)
    }

    fn plan(&self) -> Option<&'a Plan> {
        self.life?.plan(self.container_name)
    }

    /// Whether the API server has said all that could change the verdict. Why the kubelet has stopped a container may come
    /// later than its end.
    pub fn is_ripe(&self) -> bool {
        !self.has_pod
            || (self.life.is_some() && self.is_planned())
            || (self.end().is_some() && self.recording.stopped_at().is_none())
    }

    /// Whether a rollout, a deletion or the end of the pod's work has ended it.
    fn is_planned(&self) -> bool {
        let is_stopped: bool = self.recording.stopped_at().is_some();
        // Such a pod was deleted before this agent started.
        let Some(life) = self.life else { return self.has_pod && is_stopped };
        let started: u64 = self.recording.main.as_ref().map_or(0, |main| main.started);
        let is_retired = |plan: &Plan| plan.replaced_at > Some(started) || (plan.is_sidecar && life.is_finished);
        life.leaving_since.is_some_and(|since| is_stopped || since <= self.time)
            || (is_stopped && self.plan().is_some_and(is_retired))
    }

    fn is_recent(&self, time: u64) -> bool {
        self.time.saturating_sub(time) < SUSPICION
    }

    /// `None` for an end that is no failure.
    pub fn verdict(&self) -> Option<Verdict<'a>> {
        let main = self.recording.main.as_ref();
        let exit_code: i32 = self.end().map(|end| end.exit_code).or(main.map(|main| main.status.exit_code()))?;
        let crash: Option<&Crash> = self.recording.crash.as_ref().filter(|crash| self.is_recent(crash.time));
        let oom: Option<&Oom> = self.recording.oom.as_ref().filter(|oom| self.is_recent(oom.time));
        let verdict = |(cause, summary), is_guess: bool| Verdict { cause, is_guess, summary, exit_code, crash, oom };
        let reason: &str = self.end().map_or("", |end| &end.reason);

        // These are failures even while a pod is being deleted.
        if exit_code == KILLED && (oom.is_some() || (reason == "OOMKilled" && main.is_none())) {
            return Some(verdict(out_of_memory(oom), false));
        }
        if let Some(crash) = crash.filter(|crash| exit_code == 128 + crash.signal) {
            return Some(verdict(self.crashed(crash), false));
        }
        if self.is_planned() {
            return None;
        }
        if self.recording.stopped_at().is_some() {
            return self.stopped(exit_code).map(|(cause, is_guess)| verdict(cause, is_guess));
        }
        if exit_code == 0 {
            return None;
        }
        if matches!(reason, "StartError" | "ContainerCannotRun") {
            return Some(verdict(("start", "The runtime could not start its command".into()), false));
        }
        if let Some(number) = main.and_then(|main| main.status.signal()) {
            return Some(verdict(("killed", format!("It was killed by {}", signal(number))), false));
        }
        let guess = oom.map(|oom| out_of_memory(Some(oom))).or_else(|| crash.map(|crash| self.crashed(crash)));
        Some(match guess.or_else(|| self.suspect(exit_code).map(accusation)) {
            Some(cause) => verdict(cause, true),
            None => verdict(
                ("exit", format!("It exited with code {exit_code}, and nothing that was recorded says why")),
                false,
            ),
        })
    }

    fn crashed(&self, crash: &Crash) -> (&'static str, String) {
        let denied =
            self.recording.history.entries().iter().filter(|it| it.kind == Kind::Syscall && it.pid == crash.pid);
        if let Some(call) = denied.max_by_key(|call| call.last).filter(|_| crash.signal == libc::SIGSYS) {
            return ("seccomp", format!("Its seccomp profile killed {} for calling {}", crash.comm, call.subject));
        }
        let named: Option<&String> = crash.stack.first().filter(|frame| !frame.starts_with('['));
        let place: String = named.map(|frame| format!(" in {frame}")).unwrap_or_default();
        ("crash", format!("{} crashed with {}{place}", crash.comm, signal(crash.signal)))
    }

    /// With whether it is a guess. The kubelet does not say on the pod why it has stopped a container.
    fn stopped(&self, exit_code: i32) -> Option<((&'static str, String), bool)> {
        let reason: &str = self.life.map_or("", |life| &life.reason);
        match self.plan().and_then(|plan| plan.fatal_probes) {
            Some(probes) if reason.is_empty() => {
                Some((("probe", format!("The kubelet stopped it for failing its {probes}")), true))
            }
            _ if exit_code == 0 => None,
            _ if reason.is_empty() => {
                Some((("killed", "A signal from outside the container stopped it".into()), false))
            }
            _ => Some((("killed", format!("The kubelet ended the pod, with the reason {reason}")), false)),
        }
    }

    /// The last failure before the end, and a new one before one that the container has long lived with.
    fn suspect(&self, exit_code: i32) -> Option<&'a Entry> {
        let main_pid: Option<u32> = self.recording.main.as_ref().map(|main| main.pid);
        let can_explain = |entry: &Entry| match entry.kind {
            Kind::Exec | Kind::Exit | Kind::Oom => false,
            Kind::Signal => exit_code == GO_PANIC && ["SIGSEGV", "SIGBUS", "SIGFPE"].contains(&&*entry.result),
            _ => is_telling(entry, exit_code),
        };
        // A probe or `kubectl exec` fails by itself.
        let is_bystander = |entry: &Entry| entry.is_of_root && main_pid.is_some_and(|main| main != entry.pid);
        let entries = self.recording.history.entries().iter();
        entries
            .filter(|entry| {
                entry.first <= self.time && self.is_recent(entry.last) && can_explain(entry) && !is_bystander(entry)
            })
            .max_by_key(|entry| (self.time - entry.first < HABIT, entry.last))
    }
}

/// Whether it is worth a reader's attention, for a container that has ended with this code.
pub fn is_telling(entry: &Entry, exit_code: i32) -> bool {
    !entry.is_harmless || (exit_code == NOT_FOUND && entry.is_for_library())
}

fn out_of_memory(oom: Option<&Oom>) -> (&'static str, String) {
    let summary: String = match oom {
        Some(Oom { victim, is_of_node: true, .. }) => {
            format!("The node ran out of memory, and the kernel killed {victim}")
        }
        Some(Oom { victim, limit, .. }) => {
            format!("It reached a memory limit of {} MiB, and the kernel killed {victim}", limit.div_ceil(1 << 20))
        }
        None => "The kernel killed it for want of memory".into(),
    };
    ("oom", summary)
}

/// A colon after the subject would make `redact` take what follows for the value of a secret.
fn accusation(entry: &Entry) -> (&'static str, String) {
    let Entry { subject, result, comm, .. } = entry;
    let file_name: &str = subject.rsplit('/').next().unwrap_or_default();
    match entry.kind {
        Kind::Open if entry.is_harmless => ("file", format!("{comm} could not find the library {file_name}")),
        Kind::Open => ("file", format!("{comm} could not open {subject} ({result})")),
        Kind::FailedExec => ("program", format!("{comm} could not run {subject} ({result})")),
        Kind::Capability => ("capability", format!("{comm} was denied {subject}")),
        Kind::Syscall => ("seccomp", format!("Its seccomp profile denied {comm} the call {subject}")),
        Kind::Connect => ("connection", format!("It could not connect to {subject} ({result})")),
        Kind::Dns if result == NO_ANSWER => ("dns", format!("{comm} got no answer from DNS for {subject}")),
        Kind::Dns => ("dns", format!("{comm} could not resolve {subject} ({result})")),
        Kind::Signal | Kind::Exec | Kind::Exit | Kind::Oom => ("crash", format!("{comm} exited after a {result}")),
    }
}
