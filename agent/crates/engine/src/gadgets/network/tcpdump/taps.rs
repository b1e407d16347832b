//! A packet socket in the network namespace of each selected pod that has its own.

use std::collections::hash_map::Entry;
use std::os::fd::{AsFd as _, OwnedFd};
use std::time::Duration;

use anyhow::Context as _;
use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashMap;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::containers::CgroupId;
use crate::gadgets::network::SECOND;
use crate::gadgets::network::namespaces::Namespace;
use crate::kernel::{Probe, clock, without_preemption};
use crate::output::Source;
use crate::tracer::Context;

pub const PROGRAM: &str = "packet_tapped";

pub struct Taps {
    node: Namespace,
    /// By id: the selected containers that are not on the node's network, each with its namespace once that is known.
    residents: FxHashMap<String, Option<Namespace>>,
    /// By namespace. A socket keeps its namespace alive.
    sockets: FxHashMap<u32, OwnedFd>,
    tapped: HashMap<MapData, u32, CgroupId>,
    next_survey: u64,
}

impl Taps {
    pub fn new(probe: &mut Probe) -> anyhow::Result<Self> {
        let (node, tapped) = (Namespace::of_node()?, probe.take_map("TAPPED")?);
        Ok(Self { node, residents: FxHashMap::default(), sockets: FxHashMap::default(), tapped, next_survey: 0 })
    }

    pub fn container_joined(&mut self, source: &Source) {
        if !source.container().pod.host_network {
            self.residents.insert(source.container().id.clone(), None);
            self.next_survey = 0;
        }
    }

    pub fn container_left(&mut self, source: &Source) {
        self.residents.remove(&source.container().id);
        self.next_survey = 0;
    }

    pub fn idle_for(&self) -> Duration {
        clock::until(self.next_survey)
    }

    pub fn tick(&mut self, context: &mut Context<'_>) {
        if clock::since_boot() < self.next_survey {
            return;
        }
        let mut wanted: FxHashMap<u32, (Namespace, CgroupId)> = FxHashMap::default();
        let mut is_complete: bool = true;
        for container in context.selection.running().map(Source::container) {
            let Some(known) = self.residents.get_mut(&container.id) else { continue };
            let Some(cgroup) = context.selection.cgroups_of(&container.id).min() else { continue };
            // A container's first process may come after the container.
            let own = || Namespace::all_of(container).into_iter().find(|it| it.belongs_to(&container.pod, self.node));
            *known = known.or_else(own);
            wanted.extend(known.map(|namespace| (namespace.id, (namespace, cgroup))));
            is_complete &= known.is_some();
        }
        for (id, _socket) in self.sockets.extract_if(|id, _| !wanted.contains_key(id)) {
            let _ = without_preemption(|| self.tapped.remove(&id));
        }
        context.output.clear_warning("taps");
        for (namespace, cgroup) in wanted.into_values() {
            if let Err(error) = self.tap(namespace, cgroup, context.probe) {
                context.output.warn("taps", format!("Of some pods only the sockets' packets are captured: {error:#}"));
                self.residents.values_mut().for_each(|known| _ = known.take_if(|it| it.id == namespace.id));
                is_complete = false;
            }
        }
        self.next_survey = if is_complete { u64::MAX } else { clock::since_boot() + SECOND };
    }

    /// The entry in the map silences the programs on sockets and enables the filter, both at once.
    fn tap(&mut self, namespace: Namespace, cgroup: CgroupId, probe: &Probe) -> anyhow::Result<()> {
        if let Entry::Vacant(room) = self.sockets.entry(namespace.id) {
            let all = Some(rustix::net::eth::ALL);
            let open =
                || Ok(rustix::net::socket_with(AddressFamily::PACKET, SocketType::DGRAM, SocketFlags::CLOEXEC, all)?);
            let socket: OwnedFd = namespace.within(open)?.context("its process has ended")?;
            probe.attach_to_socket(PROGRAM, socket.as_fd()).context("attaching to a packet socket")?;
            room.insert(socket);
        }
        without_preemption(|| self.tapped.insert(namespace.id, cgroup, 0)).context("too many pods").inspect_err(|_| {
            self.sockets.remove(&namespace.id);
        })
    }
}
