use tracelet_core::event::json::Object;
use tracelet_core::gadgets::oomkill::GADGET;
use tracelet_core::text::until_nul;
use tracelet_records::system::{OomKill, OomSettings};
use zerocopy::FromBytes as _;

use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Handler, Implementation, Setup, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("oomkill"),
    hooks: &[Hook::new("victim_chosen", &["oom_kill_process"])],
    format: Some(format),
    handler: &handler,
    ..Implementation::of(&GADGET)
};

fn handler(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
    setup.probe.write_settings(OomSettings { hide_strangers: setup.tenant.is_some().into() })?;
    Ok(plain_events(|_, _| Ok(())))
}

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (OomKill { header, victim, trigger, pages }, _) = OomKill::read_from_prefix(record).ok()?;
    object
        .put_some("mountnsid", header.mount_namespace)
        .put_some("kpid", victim.pid)
        .put_some("kcomm", until_nul(&victim.comm))
        .put_some("pages", pages)
        .put_some("tpid", trigger.pid)
        .put_some("tcomm", until_nul(&trigger.comm))
        .put("tuid", trigger.uid)
        .put("tgid", trigger.gid);
    Some(())
}
