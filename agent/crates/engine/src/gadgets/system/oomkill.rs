use tracelet_core::event::Event;
use tracelet_core::event::common::MOUNT_NAMESPACE;
use tracelet_core::gadgets::oomkill::{GADGET, KCOMM, KPID, PAGES, TCOMM, TGID, TPID, TUID};
use tracelet_core::text::until_nul;
use tracelet_records::system::{OomKill, OomSettings};
use zerocopy::FromBytes as _;

use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Handler, Implementation, Setup, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("oomkill"),
    hooks: &[Hook::new("victim_chosen", &["oom_kill_process"])],
    decode: Some(decode),
    handler: &handler,
    ..Implementation::of(&GADGET)
};

fn handler(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
    setup.probe.write_settings(OomSettings { hide_strangers: setup.tenant.is_some().into() })?;
    Ok(plain_events(|_, _| Ok(())))
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (OomKill { header, victim, trigger, pages }, _) = OomKill::read_from_prefix(record).ok()?;
    event
        .put_some(MOUNT_NAMESPACE, header.mount_namespace)
        .put_some(KPID, victim.pid)
        .put_some(KCOMM, until_nul(&victim.comm))
        .put_some(PAGES, pages)
        .put_some(TPID, trigger.pid)
        .put_some(TCOMM, until_nul(&trigger.comm))
        .put(TUID, trigger.uid)
        .put(TGID, trigger.gid);
    Some(())
}
