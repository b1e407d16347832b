//! Packets to and from the DNS ports. The agent parses them.
#![no_std]
#![no_main]

use aya_ebpf::macros::map;
use tracelet_probes::memory::{Scratch, Tail, has_bit};
use tracelet_probes::network::{PacketProbe, Slots, Traffic};
use tracelet_probes::path::{WALK_ROOM, push_path};
use tracelet_probes::records::network::{DnsSettings, OwnerPaths, PAYLOAD_BYTES};
use tracelet_probes::select::Origin;
use tracelet_probes::{Task, field, seat_settings};

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct PathsRecord {
    paths: OwnerPaths,
    tail: [u8; 2 * WALK_ROOM],
}

seat_settings!(DnsSettings);

#[map]
static SLOTS: Slots<PAYLOAD_BYTES> = Slots::new();
/// A slot for each hook that notes an owner.
#[map]
static PATHS: Scratch<PathsRecord> = Scratch::with_slots(5);

tracelet_probes::packet_programs!(Dns);

struct Dns;

impl PacketProbe for Dns {
    #[inline(always)]
    fn inspect(traffic: &Traffic) -> Option<()> {
        let ends = &traffic.headers.ends;
        let origin: Origin = Some(traffic.origin).filter(|_| traffic.payload_len() > 0)?;
        Self::following(origin, ends.local_port, ends.remote_port).map(|origin| traffic.submit(origin, &SLOTS))
    }

    #[inline(always)]
    fn following(origin: Origin, local_port: u16, remote_port: u16) -> Option<Origin> {
        SETTINGS.filter(origin, |DnsSettings { ports, .. }| {
            has_bit(ports, local_port.into()) | has_bit(ports, remote_port.into())
        })
    }

    #[inline(always)]
    fn owner_noted(origin: Origin, slot: u32) {
        if let Some(origin) = SETTINGS.filter(origin, |settings| settings.resolve != 0)
            && let Some(record) = PATHS.take(slot)
        {
            let (task, paths) = (Task::current(), &mut record.paths);
            (paths.header, paths.pid) = (origin.header(task), task.pid());
            let mut tail = Tail::new(&mut record.tail);
            paths.cwd_walk = push_path(&mut tail, task.working_directory());
            paths.cwd_len = tail.used() as u16;
            paths.exe_walk = push_path(&mut tail, task.executable().at(field!("file.f_path")));
            let len = size_of::<OwnerPaths>() + tail.used();
            origin.submit_prefix(record, len);
        }
    }
}
