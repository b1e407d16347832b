//! Where a run's results go.

pub use tracelet_core::api::Counts;
pub use tracelet_core::spec::file_path;
pub use tracelet_engine::output::{
    Destination, Earlier, Format, LineSink, Output, Report, Resource, SinkError, Source,
};

/// Fitting output into `status.output`.
pub mod budget {
    pub use tracelet_core::output::budget::{fit_array, into_text, stored_size};
}

/// Writes JSON straight into a buffer.
pub mod json {
    pub use tracelet_core::event::json::{Object, Value, Word};
}

/// Joins the outputs of several nodes.
pub mod merge {
    pub use tracelet_core::output::merge::{Merge, Merged, arrays_joined, events_by_time};
}

/// `outputMode: Stream`.
pub mod stream {
    pub use tracelet_core::stream::{Cursor, MISSED_MESSAGE, Request, Start};
    pub use tracelet_engine::output::stream::{SOCKET, Stream, Streams, client};
}
