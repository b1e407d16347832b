use tracelet_core::event::Event;
use tracelet_core::event::common::{GID, MOUNT_NAMESPACE, UID};
use tracelet_core::gadgets::oomkill::{CHOSEN, GADGET, KCOMM, KPID, LIMIT, PAGES, RSS, TCOMM, TGID, TPID, TUID};
use tracelet_core::text::until_nul;
use tracelet_records::system::{OomKill, OomSettings, OomVictim};
use zerocopy::FromBytes as _;

use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Handler, Implementation, Setup, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("oomkill"),
    hooks: &[
        Hook::new("victim_chosen", &["oom_kill_process"]),
        Hook::new("victim_killed", &["__oom_kill_process"]).or(&Hook::new("only_the_chosen", &["oom_kill_process"])),
    ],
    decode: Some(&decode),
    handler: &handler,
    ..Implementation::of(&GADGET)
};

fn handler(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
    setup.probe.write_settings(OomSettings { hide_strangers: setup.tenant.is_some().into() })?;
    Ok(plain_events(|_, _| Ok(())))
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (OomVictim { kill, resident_pages, was_chosen }, _) = OomVictim::read_from_prefix(record).ok()?;
    let (OomKill { header, victim, trigger, pages }, page_bytes) = (kill, rustix::param::page_size() as u64);
    event
        .put_some(MOUNT_NAMESPACE, header.mount_namespace_id())
        .put_some(KPID, victim.pid)
        .put_some(KCOMM, until_nul(&victim.comm))
        .put(RSS, resident_pages.saturating_mul(page_bytes))
        .put_some(LIMIT, pages.saturating_mul(page_bytes))
        .put_some(PAGES, pages)
        .put_some(CHOSEN, was_chosen != 0)
        .put_some(TPID, trigger.pid)
        .put_some(TCOMM, until_nul(&trigger.comm))
        .put(TUID, trigger.uid)
        .put(TGID, trigger.gid)
        .put(UID, victim.uid)
        .put(GID, victim.gid);
    Some(())
}
