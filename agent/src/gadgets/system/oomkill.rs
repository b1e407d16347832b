use tracelet_records::system::{OomKill, OomSettings};
use zerocopy::FromBytes as _;

use crate::gadgets::{Field, Gadget, Recorder, Setup, decode, plain_events};
use crate::kernel::Hook;
use crate::output::json::Object;
use crate::probe_object;
use crate::text::until_nul;

pub static GADGET: Gadget = Gadget {
    name: "oomkill",
    summary: "Processes that the kernel kills for want of memory.",
    notes: "The filter selects the victim. Where the kernel then kills the rest of the container too, as Kubernetes \
        asks it to by default, the one event names the process that it chose. A Trace outside the admin namespaces \
        is not told of a triggering task in another cgroup: `tpid` and `tcomm` are absent, and `tuid` and `tgid` are \
        4294967295.",
    fields: &[
        Field::new("kpid", "The victim's process id, as the host sees it").column(7),
        Field::new("kcomm", "The victim's name").column(15),
        Field::new("pages", "The size of the memory that ran out, such as the container's limit, in pages").column(8),
        Field::new("tpid", "The process whose allocation triggered the kill").column(7),
        Field::new("tcomm", "Its name").column(15),
        Field::new("tuid", "Its user id"),
        Field::new("tgid", "Its group id"),
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("oomkill"),
    hooks: &[Hook::new("victim_chosen", &["oom_kill_process"])],
    format: Some(format),
    recorder,
    ..Gadget::EVENTS
};

fn recorder(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Recorder>> {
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
