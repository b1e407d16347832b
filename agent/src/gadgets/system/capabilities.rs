use tracelet_records::system::{CAP_OPT_INSETID, CAP_OPT_NOAUDIT, CapabilityCheck, CapabilitySettings};
use zerocopy::FromBytes as _;

use super::write_syscall;
use crate::gadgets::decode::{self, write_process};
use crate::gadgets::parameters::Refusal;
use crate::gadgets::{Field, Gadget, Parameter, Params, plain_events};
use crate::kernel::{Hook, Probe};
use crate::output::json::{Object, Word};
use crate::probe_object;

const AUDIT_ONLY: &str = "audit-only";
const UNIQUE: &str = "unique";

pub static GADGET: Gadget = Gadget {
    name: "capabilities",
    summary: "Capability checks, allowed and denied: what a pod needs in its `securityContext`.",
    notes: "A check that is not audited is one where the kernel only asks, and usually goes on either way. Checks \
        that it makes with borrowed credentials, as overlayfs does, are left out. Where its compiler has inlined the \
        few checks of the capability code itself, such as the one for `CAP_SYS_ADMIN` in each `mmap`, they are not seen.",
    parameters: &[
        Parameter::flag(AUDIT_ONLY, "Hide checks that are not audited").default("true").refusal(Refusal::QuotedKey),
        Parameter::flag(UNIQUE, "Only the first check of each capability in a container and mount namespace")
            .refusal(Refusal::QuotedKey),
    ],
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("syscall", "The call in progress; `syscall-1` outside one").column(16),
        Field::new("cap", "The capability's number"),
        Field::new("capName", "Its name without `CAP_`, or `UNKNOWN (<number>)`").column(18),
        Field::new("verdict", "`Allow` or `Deny`").column(7),
        Field::new("audit", "1 when the check is audited"),
        Field::new("insetid", "Whether a call such as `setuid` made the check"),
        Field::new("currentuserns", "Inode number of the task's user namespace"),
        Field::new("targetuserns", "That of the user namespace in which the capability is needed"),
        Field::new("caps", "The task's effective set, as a bit mask"),
        Field::new("capsNames", "The same as names, in lower case"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("capabilities"),
    hooks: &[Hook::new("cap_checked", &["cap_capable"])],
    format: Some(format),
    recorder: |_| Ok(plain_events(configure)),
    ..Gadget::EVENTS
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
