use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::Operation;
use tracelet_core::gadgets::capabilities::{
    AUDIT, AUDIT_ONLY, CAP, CAP_NAME, CAPS, CAPS_NAMES, CURRENTUSERNS, GADGET, INSETID, SYSCALL, TARGETUSERNS, UNIQUE,
    VERDICT,
};
use tracelet_core::output::Document;
use tracelet_core::output::capabilities::{MAX_CONTAINERS, Needs};
use tracelet_records::Header;
use tracelet_records::system::{CAP_OPT_INSETID, CAP_OPT_NOAUDIT, CapabilityCheck, CapabilitySettings};
use zerocopy::FromBytes as _;

use super::write_syscall;
use crate::gadgets::decode::write_process;
use crate::kernel::Hook;
use crate::output::{Output, Restorer, Saver, Source};
use crate::probe_object;
use crate::tracer::{Context, Handler, Implementation, Testable};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("capabilities"),
    hooks: &[Hook::new("cap_checked", &["cap_capable"])],
    decode: Some(&decode),
    handler_reads_all: true,
    testable: Testable { numbers: &[CAP.field()], process: Some(PID.field()), ..Testable::NOTHING },
    handler: &|setup| Ok(Box::new(Checks { has_gap: setup.resumed, ..Checks::default() })),
    handler_bytes: 2 << 20,
    saved_bytes: 1 << 19,
    ..Implementation::of(&GADGET)
};

/// In the order of their numbers.
const NAMES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable \
    net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace \
    sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control \
    setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore";

/// As `capsNames` and as `capName` spell them.
static SPELLINGS: LazyLock<Vec<(&str, String)>> =
    LazyLock::new(|| NAMES.split(' ').map(|name| (name, name.to_ascii_uppercase())).collect());

/// The topic of a warning.
const PARTIAL: &str = "partial";

/// Passes each check on, and remembers for `generate` which capabilities each container has needed.
#[derive(Default, Serialize, Deserialize)]
struct Checks {
    needs: Needs,
    is_recording: bool,
    has_late_container: bool,
    has_gap: bool,
    is_full: bool,
    /// Checks come in runs, and a repeated one teaches nothing.
    #[serde(skip)]
    last_noted: Option<(Source, i32, bool)>,
}

impl Checks {
    fn note(&mut self, source: &Source, capability: i32, was_allowed: bool) {
        let is_repeat: bool = self.last_noted.as_ref().is_some_and(|last| {
            Arc::ptr_eq(last.0.container(), source.container()) && (last.1, last.2) == (capability, was_allowed)
        });
        if !is_repeat {
            self.needs.note(source.container(), &name(capability), was_allowed);
            self.last_noted = Some((source.clone(), capability, was_allowed));
        }
    }
}

impl Handler for Checks {
    fn configure(&mut self, Context { probe, params, .. }: &mut Context<'_>) -> anyhow::Result<()> {
        probe.write_settings(CapabilitySettings {
            audited_only: params.flag(AUDIT_ONLY).into(),
            unique: params.flag(UNIQUE).into(),
        })
    }

    fn record(&mut self, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        // The kernel asks without auditing where it can do without the capability.
        if output.offer_record(source, header.time, record, &decode)
            && let Ok((check, _)) = CapabilityCheck::read_from_prefix(record)
            && check.options & CAP_OPT_NOAUDIT == 0
        {
            self.note(source, check.capability, check.denied == 0);
        }
    }

    fn tick(&mut self, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.is_recording = true;
        Ok(())
    }

    fn idle_for(&self) -> Duration {
        Duration::MAX
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.has_late_container |= !self.is_recording;
        self.is_full |= !self.needs.include(source.container());
        Ok(())
    }

    fn operate(&mut self, _: Operation, Context { output, .. }: &mut Context<'_>) -> anyhow::Result<()> {
        let doubts: [(bool, String); 4] = [
            (self.has_late_container, "recording began after a container".into()),
            (self.has_gap, "the agent restarted, leaving a gap".into()),
            (output.lost() + output.skipped() > 0, "events were lost".into()),
            (self.is_full, format!("it holds only {MAX_CONTAINERS} containers")),
        ];
        match Vec::from_iter(doubts.into_iter().filter(|(holds, _)| *holds).map(|(_, doubt)| doubt)).as_slice() {
            [] => output.clear_warning(PARTIAL),
            doubts => output.warn(PARTIAL, format!("The securityContext may be partial: {}", doubts.join(", and "))),
        }
        output.answer(Document::from(self.needs.to_json()));
        Ok(())
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(self)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        let saved: Self = restorer.take()?;
        *self = Self { has_gap: self.has_gap || saved.has_gap, ..saved };
        Ok(())
    }
}

pub fn name(capability: i32) -> Cow<'static, str> {
    let known = usize::try_from(capability).ok().and_then(|number| SPELLINGS.get(number));
    known.map_or_else(|| format!("UNKNOWN ({capability})").into(), |(_, name)| name.into())
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (check, _) = CapabilityCheck::read_from_prefix(record).ok()?;
    write_process(&check.header, &check.process, event);
    write_syscall(SYSCALL, check.syscall.max(-1).into(), check.is_32_bit != 0, event);
    event
        .put(CAP, check.capability)
        .put(CAP_NAME, &*name(check.capability))
        .put(VERDICT, Word(if check.denied == 0 { "Allow" } else { "Deny" }))
        .put(AUDIT, u8::from(check.options & CAP_OPT_NOAUDIT == 0))
        .put(INSETID, check.options & CAP_OPT_INSETID != 0)
        .put_some(CURRENTUSERNS, check.own_namespace)
        .put_some(TARGETUSERNS, check.target_namespace)
        .put(CAPS, check.effective);
    if check.effective != 0 {
        let held = SPELLINGS.iter().enumerate().filter(|(bit, _)| check.effective >> bit & 1 == 1);
        event.list(CAPS_NAMES, held.map(|(_, (name, _))| Word(name)));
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
