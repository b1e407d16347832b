use std::time::Duration;

use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::sigsnoop::{
    ALSO_RECEIVED, FAILED, GADGET, KERNEL, KILL_ONLY, ONLY_PID, ONLY_SIGNAL, RECEIVED, RET, SIGNAL, SIGNAL_RAW,
    SYSCALL, TARGET, TCOMM, TPID, signal_name,
};
use tracelet_core::text::until_nul;
use tracelet_records::system::{Signal, SignalChoice, SignalSettings, signal_route as route};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::write_process;
use crate::kernel::Hook;
use crate::tracer::{Context, Handler, Implementation, Testable};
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
    decode: Some(&decode),
    testable: Testable { numbers: &[SIGNAL_RAW.field(), RET.field()], process: Some(PID.field()), ..Testable::NOTHING },
    handler: &|setup| Ok(Box::new(Signals { is_tenant: setup.tenant.is_some() })),
    ..Implementation::of(&GADGET)
};

struct Signals {
    is_tenant: bool,
}

impl Handler for Signals {
    fn configure(&mut self, Context { probe, params, .. }: &mut Context<'_>) -> anyhow::Result<()> {
        let wanted = SignalSettings {
            signal: params.number(ONLY_SIGNAL),
            sender: params.number(ONLY_PID),
            failed_only: params.flag(FAILED).into(),
            kill_only: params.flag(KILL_ONLY).into(),
        };
        let (also_received, hide_strangers): (u32, u32) = (params.flag(ALSO_RECEIVED).into(), self.is_tenant.into());
        probe.write_settings(SignalChoice { wanted, also_received, hide_strangers })
    }

    fn idle_for(&self) -> Duration {
        Duration::MAX
    }
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (sent, target_name) = Signal::read_from_prefix(record).ok()?;
    write_process(&sent.header, &sent.sender, event);
    if let Some(name) = signal_name(sent.signal) {
        event.put(SIGNAL, name);
    }
    event.put(SIGNAL_RAW, sent.signal).put(RET, sent.result).put_some(KERNEL, sent.route == route::KERNEL);
    if sent.route != route::PIDFD_SEND_SIGNAL {
        event.put_some(TPID, sent.target.max(0));
    }
    if sent.route == route::RECEIVED {
        event.put_some(TCOMM, until_nul(target_name)).put(RECEIVED, true);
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
