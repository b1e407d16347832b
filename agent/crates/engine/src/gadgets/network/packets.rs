//! What the gadgets that watch packets share: their hooks, and the process behind a packet.

use std::fs::File;
use std::time::Duration;

use anyhow::Context as _;
use aya::programs::CgroupSkbAttachType;
use serde::{Deserialize, Serialize};
use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::event::network::{NETWORK_NAMESPACE, PACKET_TYPE};
use tracelet_records::network::{Packet, TCP};

use super::SECOND;
use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, clock};
use crate::output::Output;
use crate::tracer::{Context, Setup};

const RECEIVED: &str = "packet_received";
const SENT: &str = "packet_sent";
const FIND_OWNERS: &str = "find_owners";
/// A search for owners visits every open file of the node.
const SEARCH_PAUSE: u64 = 10 * SECOND;

/// Those that a [`Tap`] needs, and those that note the owners of listeners.
pub const TAP_HOOKS: [Hook; 5] = [
    Hook::new("owner_bound4", &["inet_bind"]),
    Hook::new("owner_bound6", &["inet6_bind"]).optional(),
    Hook::new(FIND_OWNERS, &["task_file"]),
    Hook::new(RECEIVED, &["cgroup ingress"]),
    Hook::new(SENT, &["cgroup egress"]),
];

pub const HOOKS: &[Hook] = &{
    let [bound4, bound6, find_owners, received, sent] = TAP_HOOKS;
    [
        Hook::new("owner_connects", &["tcp_connect"]),
        Hook::new("owner_sends4", &["udp_sendmsg"]),
        Hook::new("owner_sends6", &["udpv6_sendmsg"]).optional(),
        bound4,
        bound6,
        find_owners,
        received,
        sent,
    ]
};

/// The packet programs, attached for as long as their probe is.
#[derive(Default)]
pub struct Tap {
    search_wanted: bool,
    next_search: u64,
}

impl Tap {
    pub fn attach(setup: &mut Setup<'_>) -> anyhow::Result<Self> {
        attach_to_all_sockets(setup).map(|()| Self::default())
    }

    /// Its processes may have sockets already.
    pub fn container_joined(&mut self) {
        self.search_wanted = true;
    }

    pub fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.search_wanted && clock::since_boot() >= self.next_search {
            context.probe.iterate(FIND_OWNERS).context("finding the owners of sockets")?;
            *self = Self { search_wanted: false, next_search: clock::since_boot() + SEARCH_PAUSE };
        }
        Ok(())
    }

    pub fn idle_for(&self) -> Duration {
        if self.search_wanted { clock::until(self.next_search) } else { Duration::MAX }
    }
}

/// Attaches the programs of [`RECEIVED`] and [`SENT`].
pub fn attach_to_all_sockets(setup: &mut Setup<'_>) -> anyhow::Result<()> {
    let folder = &setup.node.cgroup_root;
    let root = File::open(folder).with_context(|| format!("opening {}", folder.display()))?;
    for (hook, direction) in [(RECEIVED, CgroupSkbAttachType::Ingress), (SENT, CgroupSkbAttachType::Egress)] {
        setup.probe.attach_to_cgroup(hook, &root, direction).context("attaching to the root cgroup")?;
    }
    Ok(())
}

pub fn protocol_name(protocol: u8) -> &'static str {
    if protocol == TCP { "TCP" } else { "UDP" }
}

/// Writes `netnsid`, `pktType`, and the process if it is known.
pub fn write_origin(packet: &Packet, event: &mut Event<'_>) {
    const TYPES: [&str; 8] = ["HOST", "BROADCAST", "MULTICAST", "OTHERHOST", "OUTGOING", "LOOPBACK", "USER", "KERNEL"];
    let packet_type = TYPES.get(usize::from(packet.packet_type)).unwrap_or(&"UNKNOWN");
    event.put_some(NETWORK_NAMESPACE, packet.ends.namespace).put(PACKET_TYPE, Word(packet_type));
    write_process(&packet.header, &packet.owner.process, event);
}

/// Counts the packets that could not be parsed.
#[derive(Default, Serialize, Deserialize)]
pub struct Unreadable(u64);

impl Unreadable {
    pub fn count(&mut self, what: &str, output: &mut Output) {
        self.0 += 1;
        output.omit(1);
        output.warn("unreadable", format!("Malformed or incomplete {what}, counted as omitted: {}", self.0));
    }
}
