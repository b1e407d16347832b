use tracelet_core::event::json::{Object, Word};
use tracelet_core::gadgets::capabilities::{AUDIT_ONLY, GADGET, UNIQUE};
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
    format: Some(format),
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

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (check, _) = CapabilityCheck::read_from_prefix(record).ok()?;
    write_process(&check.header, &check.process, object);
    write_syscall(check.syscall.max(-1).into(), check.is_32_bit != 0, object);
    object
        .put("cap", check.capability)
        .put("capName", name(check.capability))
        .put("verdict", Word(if check.denied == 0 { "Allow" } else { "Deny" }))
        .put("audit", u8::from(check.options & CAP_OPT_NOAUDIT == 0))
        .put("insetid", check.options & CAP_OPT_INSETID != 0)
        .put_some("currentuserns", check.own_namespace)
        .put_some("targetuserns", check.target_namespace)
        .put("caps", check.effective);
    if check.effective != 0 {
        let held = NAMES.split(' ').enumerate().filter(|(bit, _)| check.effective >> bit & 1 == 1);
        object.list("capsNames", held.map(|(_, name)| Word(name)));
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
