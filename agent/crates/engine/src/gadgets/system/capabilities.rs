use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::capabilities::{
    AUDIT, AUDIT_ONLY, CAP, CAP_NAME, CAPS, CAPS_NAMES, CURRENTUSERNS, GADGET, INSETID, SYSCALL, TARGETUSERNS, UNIQUE,
    VERDICT,
};
use tracelet_core::parameters::Params;
use tracelet_records::system::{CAP_OPT_INSETID, CAP_OPT_NOAUDIT, CapabilityCheck, CapabilitySettings};
use zerocopy::FromBytes as _;

use super::write_syscall;
use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, Probe};
use crate::probe_object;
use crate::tracer::{Implementation, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("capabilities"),
    hooks: &[Hook::new("cap_checked", &["cap_capable"])],
    decode: Some(decode),
    handler: &|_| Ok(plain_events(configure)),
    ..Implementation::of(&GADGET)
};

/// In the order of their numbers.
const NAMES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable \
    net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace \
    sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control \
    setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore";

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    probe.write_settings(CapabilitySettings {
        audited_only: params.flag(AUDIT_ONLY).into(),
        unique: params.flag(UNIQUE).into(),
    })
}

fn name(capability: i32) -> String {
    let known = usize::try_from(capability).ok().and_then(|number| NAMES.split(' ').nth(number));
    known.map_or_else(|| format!("UNKNOWN ({capability})"), str::to_ascii_uppercase)
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (check, _) = CapabilityCheck::read_from_prefix(record).ok()?;
    write_process(&check.header, &check.process, event);
    write_syscall(SYSCALL, check.syscall.max(-1).into(), check.is_32_bit != 0, event);
    event
        .put(CAP, check.capability)
        .put(CAP_NAME, name(check.capability))
        .put(VERDICT, Word(if check.denied == 0 { "Allow" } else { "Deny" }))
        .put(AUDIT, u8::from(check.options & CAP_OPT_NOAUDIT == 0))
        .put(INSETID, check.options & CAP_OPT_INSETID != 0)
        .put_some(CURRENTUSERNS, check.own_namespace)
        .put_some(TARGETUSERNS, check.target_namespace)
        .put(CAPS, check.effective);
    if check.effective != 0 {
        let held = NAMES.split(' ').enumerate().filter(|(bit, _)| check.effective >> bit & 1 == 1);
        event.list(CAPS_NAMES, held.map(|(_, name)| Word(name)));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use rustix::thread::CapabilitySet;

    use super::*;

    #[test]
    fn each_capability_has_the_kernels_name() {
        for number in 0..=40 {
            assert_eq!(CapabilitySet::from_name(&name(number)).map(|set| set.bits()), Some(1 << number));
        }
        assert_eq!(name(63), "UNKNOWN (63)");
    }
}
