use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::sigsnoop::{
    FAILED, GADGET, KERNEL, KILL_ONLY, ONLY_PID, ONLY_SIGNAL, RET, SIGNAL, SIGNAL_NAMES, SIGNAL_RAW, SYSCALL, TARGET,
    TPID,
};
use tracelet_core::parameters::Params;
use tracelet_records::system::{Signal, SignalSettings, signal_route as route};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, Probe};
use crate::tracer::{Implementation, plain_events};
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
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
    decode: Some(decode),
    handler: &|_| Ok(plain_events(configure)),
    ..Implementation::of(&GADGET)
};

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    probe.write_settings(SignalSettings {
        signal: params.number(ONLY_SIGNAL),
        sender: params.number(ONLY_PID),
        failed_only: params.flag(FAILED).into(),
        kill_only: params.flag(KILL_ONLY).into(),
    })
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (sent, _) = Signal::read_from_prefix(record).ok()?;
    write_process(&sent.header, &sent.sender, event);
    if let Some(name) = usize::try_from(sent.signal).ok().and_then(|n| SIGNAL_NAMES.split(' ').nth(n.checked_sub(1)?)) {
        event.put(SIGNAL, format!("SIG{name}"));
    }
    event.put(SIGNAL_RAW, sent.signal).put(RET, sent.result).put_some(KERNEL, sent.route == route::KERNEL);
    if sent.route != route::PIDFD_SEND_SIGNAL {
        event.put_some(TPID, sent.target.max(0));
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
    event.put(SYSCALL, Word(syscall)).put(TARGET, sent.target);
    Some(())
}
