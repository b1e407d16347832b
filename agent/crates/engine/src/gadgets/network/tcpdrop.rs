use std::time::Duration;

use anyhow::Context as _;
use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashMap;
use tracelet_core::event::Event;
use tracelet_core::event::network::{DST_ADDR, DST_PORT, SRC_ADDR, SRC_PORT};
use tracelet_core::gadgets::tcpdrop::{GADGET, REASON, STATE};
use tracelet_records::Header;
use tracelet_records::network::{Address, DropSettings, Dropped, NO_DROP_REASON};
use zerocopy::FromBytes as _;

use super::endpoint::{words, write_ends};
use super::namespaces::Namespace;
use super::whole_pods::WholePods;
use super::{SECOND, tcp};
use crate::containers::CgroupId;
use crate::kernel::btf::Types;
use crate::kernel::{Hook, clock, each_without_preemption, without_preemption};
use crate::output::{Output, Source};
use crate::probe_object;
use crate::tracer::{Context, Departure, Handler, Implementation, Setup, Testable};

const REASONS: &str = "skb_drop_reason";
/// This came with Linux 5.18. Before that, TCP freed a discarded packet as if it had been read.
const DISCARDED_BY_SOCKET: &str = "TCP_OLD_DATA";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("tcpdrop"),
    hooks: &[Hook::new("segment_arrived", &["tcp_probe"]).optional(), Hook::new("packet_freed", &["kfree_skb"])],
    handler: &|setup| Ok(Box::new(Drops::new(setup)?)),
    testable: Testable {
        numbers: &[SRC_PORT.field(), DST_PORT.field()],
        addresses: &[SRC_ADDR.field(), DST_ADDR.field()],
        ..Testable::NOTHING
    },
    ..Implementation::of(&GADGET)
};

/// A running container whose pod has a network of its own.
struct Resident {
    cgroup: CgroupId,
    namespaces: Vec<Namespace>,
}

struct Drops {
    reasons: FxHashMap<u32, String>,
    node: Namespace,
    /// By container id.
    residents: FxHashMap<String, Resident>,
    pods: WholePods,
    /// Tells the probe which container a packet without a socket belongs to. `entered` is what its map holds now.
    places: HashMap<MapData, Address, CgroupId>,
    entered: FxHashMap<Address, CgroupId>,
    next_survey: u64,
}

impl Drops {
    fn new(setup: &mut Setup<'_>) -> anyhow::Result<Self> {
        let types = Types::of_kernel([REASONS]).context("reading the kernel's BTF")?;
        let short = |name| String::from_utf8_lossy(name).trim_start_matches("SKB_DROP_REASON_").to_owned();
        let node = Namespace::of_node()?;
        setup.probe.write_settings(DropSettings { node_namespace: node.id })?;
        let places: HashMap<MapData, Address, CgroupId> = setup.probe.take_map("PLACES")?;
        Ok(Self {
            reasons: types.enumerators(REASONS).map(|(name, value)| (value, short(name))).collect(),
            node,
            residents: FxHashMap::default(),
            pods: WholePods::default(),
            // An earlier agent may have filled it.
            entered: each_without_preemption(places.iter()).collect::<Result<_, _>>()?,
            places,
            next_survey: 0,
        })
    }

    /// A container's first process, and its pod's addresses, may come after the container.
    fn survey(&mut self, context: &mut Context<'_>) {
        let mut wanted = FxHashMap::default();
        for container in context.selection.running().map(Source::container) {
            let Some(resident) = self.residents.get_mut(&container.id) else { continue };
            if resident.namespaces.is_empty() {
                resident.namespaces = Namespace::all_of(container);
            }
            let own = resident.namespaces.iter().filter(|namespace| namespace.belongs_to(&container.pod, self.node));
            let addresses = container.pod.ips.iter().copied().map(words);
            let places = own.map(|namespace| [namespace.id, 0, 0, 0]).chain(addresses);
            wanted.extend(places.map(|place| (place, resident.cgroup)));
        }
        self.entered
            .retain(|place, _| wanted.contains_key(place) || without_preemption(|| self.places.remove(place)).is_err());
        context.output.clear_warning("places");
        for (place, cgroup) in wanted {
            if self.entered.get(&place) == Some(&cgroup) {
                continue;
            }
            match without_preemption(|| self.places.insert(place, cgroup, 0)) {
                Ok(()) => drop(self.entered.insert(place, cgroup)),
                Err(error) => context.output.warn("places", format!("Drops without a socket may be missed: {error}")),
            }
        }
        self.pods.retain(|id| self.residents.contains_key(id));
        self.next_survey = clock::since_boot() + SECOND;
    }
}

impl Handler for Drops {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if !self.reasons.values().any(|reason| reason == DISCARDED_BY_SOCKET) {
            let reasons: &str = if self.reasons.is_empty() { "gives no drop reasons, and " } else { "" };
            let warning: String =
                format!("This kernel {reasons}does not report the segments that a connected socket discards");
            context.output.warn("old kernel", warning);
        }
        Ok(())
    }

    fn record(&mut self, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        let Ok(dropped) = Dropped::read_from_bytes(record) else { return output.omit(1) };
        let source: &Source = if dropped.state == 0 { self.pods.of(source) } else { source };
        output.offer_event(source, header, |event| write_drop(&dropped, &self.reasons, event));
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if clock::since_boot() >= self.next_survey {
            self.survey(context);
        }
        Ok(())
    }

    fn idle_for(&self) -> Duration {
        clock::until(self.next_survey)
    }

    fn container_joined(&mut self, source: &Source, context: &mut Context<'_>) -> anyhow::Result<()> {
        let container = source.container();
        if !container.pod.host_network
            && let Some(cgroup) = context.selection.cgroups_of(&container.id).min()
        {
            self.residents.insert(container.id.clone(), Resident { cgroup, namespaces: Vec::new() });
            self.next_survey = 0;
        }
        Ok(())
    }

    fn container_left(&mut self, source: &Source, _: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.residents.remove(&source.container().id);
        self.next_survey = 0;
        Ok(())
    }
}

fn write_drop(dropped: &Dropped, reasons: &FxHashMap<u32, String>, event: &mut Event<'_>) {
    write_ends(&dropped.ends, event);
    if dropped.state != 0 {
        event.put(STATE, tcp::state_name(dropped.state.into()));
    }
    tcp::write_flags(dropped.tcp_flags, event);
    match reasons.get(&dropped.reason) {
        Some(name) => event.put(REASON, name),
        None if dropped.reason == NO_DROP_REASON => event,
        None => event.put(REASON, dropped.reason.to_string()),
    };
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let reasons = FxHashMap::from_iter([(3, "NO_SOCKET".into())]);
    for dropped in crate::gadgets::replay::each::<Dropped>(records) {
        output.event(source, dropped.header.time, |event| write_drop(&dropped, &reasons, event));
    }
}
