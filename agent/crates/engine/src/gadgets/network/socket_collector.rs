use std::collections::BTreeMap;
use std::sync::Arc;

use tracelet_core::containers::Pod;
use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::Operation;
use tracelet_core::gadgets::socket_collector::{GADGET, INODE_NUMBER, ONLY_PROTOCOL, PROTOCOL, STATUS};
use tracelet_records::network::{ListingSettings, LiveSocket, TCP, state};
use zerocopy::FromBytes as _;

use super::endpoint::write_ends;
use super::namespaces::Namespace;
use super::tcp;
use crate::containers::host_cgroup;
use crate::gadgets::snapshot::Snapshot;
use crate::kernel::{Hook, Probe};
use crate::output::Source;
use crate::probe_object;
use crate::tracer::{Attribution, Context, Handler, Implementation};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("socket_collector"),
    hooks: &[Hook::new("list_tcp", &["tcp"]), Hook::new("list_udp", &["udp"])],
    handler: &|_| Ok(Box::new(Collector)),
    ..Implementation::of(&GADGET)
};

struct Collector;

impl Handler for Collector {
    fn operate(&mut self, _: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        let programs: &[&str] = match context.params.text(ONLY_PROTOCOL) {
            Some("tcp") => &["list_tcp"],
            Some("udp") => &["list_udp"],
            _ => &["list_tcp", "list_udp"],
        };
        let mut listing = Listing { snapshot: Snapshot::sized_for(context.output), sources: BTreeMap::new() };
        for (namespace, owner) in namespaces_to_visit(context)? {
            context.probe.write_settings(ListingSettings { whole_namespace: owner.is_some().into() })?;
            for program in programs {
                // The kernel lists the sockets of the reader's namespace.
                let probe: &mut Probe = context.probe;
                let records: Vec<u8> = namespace.within(|| probe.iterate(program))?.unwrap_or_default();
                let records = records.chunks_exact(size_of::<LiveSocket>());
                for socket in records.filter_map(|record| LiveSocket::read_from_bytes(record).ok()) {
                    match (&owner, context.attribute(socket.cgroup)) {
                        (Some(pod), _) => listing.add(pod, &socket),
                        (None, Attribution::Selected(source)) if host_cgroup(source.container()).is_some() => {
                            listing.snapshot.add(source, |event| write_socket(&socket, event));
                        }
                        (None, Attribution::Selected(source)) => listing.add(&source.container().pod, &socket),
                        (None, _) => {}
                    }
                }
            }
        }
        listing.snapshot.write(context.output);
        Ok(())
    }
}

/// Each namespace once, in the order of the pods' names, with the pod that all of it belongs to.
fn namespaces_to_visit(context: &Context<'_>) -> anyhow::Result<Vec<(Namespace, Option<Arc<Pod>>)>> {
    let node = Namespace::of_node()?;
    let mut found = BTreeMap::new();
    for container in context.selection.running().map(Source::container) {
        for namespace in Namespace::all_of(container) {
            let owner = namespace.belongs_to(&container.pod, node).then(|| Arc::clone(&container.pod));
            let (_, known) = found.entry(namespace.id).or_insert((namespace, None));
            *known = known.take().or(owner);
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_cached_key(|(_, owner)| owner.as_ref().map(|pod| (pod.namespace.clone(), pod.name.clone())));
    Ok(found)
}

struct Listing {
    snapshot: Snapshot,
    /// By pod uid.
    sources: BTreeMap<String, Source>,
}

impl Listing {
    fn add(&mut self, pod: &Pod, socket: &LiveSocket) {
        let without_labels = || Source::of_pod(Arc::new(Pod { labels: BTreeMap::new(), ..pod.clone() }));
        let source = self.sources.entry(pod.uid.clone()).or_insert_with(without_labels);
        self.snapshot.add(source, |event| write_socket(socket, event));
    }
}

fn write_socket(socket: &LiveSocket, event: &mut Event<'_>) {
    let (protocol, status) = if socket.protocol == u32::from(TCP) {
        ("TCP", tcp::state_name(socket.state))
    } else {
        ("UDP", Word(if socket.state == u32::from(state::ESTABLISHED) { "ACTIVE" } else { "INACTIVE" }))
    };
    write_ends(&socket.ends, event.put(PROTOCOL, Word(protocol)));
    event.put(STATUS, status).put(INODE_NUMBER, socket.inode);
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut crate::output::Output) {
    let mut listing = Listing { snapshot: Snapshot::sized_for(output), sources: BTreeMap::new() };
    crate::gadgets::replay::each(records).for_each(|socket| listing.add(&source.container().pod, &socket));
    listing.snapshot.write(output);
}

#[cfg(test)]
mod tests {
    use tracelet_core::gadgets::socket_collector::GADGET;

    #[test]
    fn an_unknown_protocol_gets_the_trace_apis_message() {
        let given = [("protocol".into(), "sctp".into())].into();
        assert_eq!(GADGET.parse_parameters(Some(&given)).unwrap_err(), r#""sctp" is not a valid protocol value"#);
    }
}
