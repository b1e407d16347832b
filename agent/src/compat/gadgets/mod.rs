//! The gadgets of the first release, each as one value with its description and its implementation.

mod built_in;
mod gadget;
mod recorder;

pub use built_in::{all, find};
pub use gadget::Gadget;
pub use recorder::{Recorder, plain_events};
pub use tracelet_core::event::Field;
pub use tracelet_core::gadgets::{Operation, OutputMode, Scope, Shape};
pub use tracelet_core::parameters::{Parameter, Params};
pub use tracelet_engine::tracer::{Attribution, Context, Departure, NodeContext, Peer, PeerKind, PeerLookup, Setup};

/// Gadgets that watch the cluster.
pub mod cluster {
    pub use tracelet_engine::tracer::{Change, Feed, FeedHealth, ObjectSource};

    pub use super::built_in::CLUSTER as GADGETS;
}

/// Pieces of records that several gadgets share.
pub mod decode {
    pub use tracelet_core::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
    pub use tracelet_engine::gadgets::decode::{flag_names, limited, syscall_name, walked_path, write_process};
}

/// Gadgets that follow sockets and packets.
pub mod network {
    pub use super::built_in::NETWORK as GADGETS;

    /// The ends of a socket.
    pub mod endpoint {
        pub use tracelet_core::event::network::{
            DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT,
        };
        pub use tracelet_engine::gadgets::endpoint::{address, version, words, write_ends};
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
    pub use tracelet_core::output::profile::{to_flame_graph, to_folded, to_pprof};

    pub use super::built_in::SUMMARY as GADGETS;
}
