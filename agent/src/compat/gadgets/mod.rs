//! The gadgets of the first release, each as one value with its description and its implementation.

mod built_in;
mod field;
mod gadget;
mod recorder;

pub use built_in::{all, find};
pub use field::Field;
pub use gadget::Gadget;
pub use recorder::{Context, Recorder, plain_events};
pub use tracelet_core::gadgets::{Operation, OutputMode, Scope, Shape};
pub use tracelet_core::parameters::{Parameter, Params};
pub use tracelet_engine::tracer::{Attribution, Departure, NodeContext, Peer, PeerKind, PeerLookup, Setup};

/// Gadgets that watch the cluster.
pub mod cluster {
    pub use tracelet_engine::tracer::{Change, Feed, FeedHealth, ObjectSource};

    pub use super::built_in::CLUSTER as GADGETS;
}

/// Pieces of records that several gadgets share.
pub mod decode {
    use tracelet_core::event::{Event, common};
    use tracelet_engine::gadgets::decode;
    pub use tracelet_engine::gadgets::decode::{flag_names, limited, syscall_name, walked_path};
    use tracelet_records::{Header, Process};

    use super::Field;
    use crate::compat::output::json::Object;

    pub const MOUNT_NAMESPACE: Field = Field::of(common::MOUNT_NAMESPACE.field());
    pub const PID: Field = Field::of(common::PID.field());
    pub const TID: Field = Field::of(common::TID.field());
    pub const COMM: Field = Field::of(common::COMM.field());
    pub const UID: Field = Field::of(common::UID.field());
    pub const GID: Field = Field::of(common::GID.field());

    #[deprecated(note = "use `tracelet_engine::gadgets::decode::write_process`")]
    pub fn write_process(header: &Header, process: &Process, object: &mut Object<'_>) {
        Event::append_to(object, |event| decode::write_process(header, process, event));
    }
}

/// Gadgets that follow sockets and packets.
pub mod network {
    pub use super::built_in::NETWORK as GADGETS;

    /// The ends of a socket.
    pub mod endpoint {
        use tracelet_core::event::{Event, network};
        use tracelet_engine::gadgets::endpoint;
        pub use tracelet_engine::gadgets::endpoint::{address, version, words};
        use tracelet_records::network::Ends;

        use crate::compat::gadgets::Field;
        use crate::compat::output::json::Object;

        pub const IP_VERSION: Field = Field::of(network::IP_VERSION.field());
        pub const SRC_ADDR: Field = Field::of(network::SRC_ADDR.field());
        pub const SRC_PORT: Field = Field::of(network::SRC_PORT.field());
        pub const DST_ADDR: Field = Field::of(network::DST_ADDR.field());
        pub const DST_PORT: Field = Field::of(network::DST_PORT.field());
        pub const NETWORK_NAMESPACE: Field = Field::of(network::NETWORK_NAMESPACE.field());

        #[deprecated(note = "use `tracelet_engine::gadgets::endpoint::write_ends`")]
        pub fn write_ends(ends: &Ends, object: &mut Object<'_>) {
            Event::append_to(object, |event| endpoint::write_ends(ends, event));
        }
    }
}

/// A gadget's parameters.
pub mod parameters {
    pub use tracelet_core::parameters::{Kind, Parameter, Params, Refusal, parse_flag, split_list};
}

/// The reference page.
pub mod reference {
    pub use tracelet_core::gadgets::reference_page as markdown;
}

/// Gadgets that aggregate in the kernel.
pub mod summary {
    use tracelet_core::output::profile::Folded;

    pub use super::built_in::SUMMARY as GADGETS;

    #[deprecated(note = "use `tracelet_core::output::profile::Folded`")]
    pub fn to_flame_graph(document: &str, title: &str) -> anyhow::Result<String> {
        Folded::parse(document)?.to_flame_graph(title)
    }

    #[deprecated(note = "use `tracelet_core::output::profile::Folded`")]
    pub fn to_folded(document: &str) -> anyhow::Result<String> {
        Ok(Folded::parse(document)?.text())
    }

    #[deprecated(note = "use `tracelet_core::output::profile::Folded`")]
    pub fn to_pprof(document: &str) -> anyhow::Result<Vec<u8>> {
        Folded::parse(document)?.to_pprof()
    }
}
