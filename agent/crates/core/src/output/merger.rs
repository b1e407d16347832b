//! What every way of merging offers.

/// Reads each node's output once, and keeps what it has read until the result is written.
pub trait Merger: Send {
    /// Takes in one node's output, which is not empty. It may be any text, as from an agent of another version.
    fn add(&mut self, output: &str);

    /// Drops what a result of `budget` bytes would have no room for, and gives the bytes that are still held.
    /// A merger that folds each output into one result as it is added holds next to nothing.
    fn compact(&mut self, _budget: usize) -> usize {
        0
    }

    /// The result, within `budget` stored bytes unless it is a histogram or a policy, which are never cut.
    fn finish(self: Box<Self>, budget: usize) -> Merged;
}

/// The output of a cluster-wide Trace.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Merged {
    /// For `status.output`.
    pub output: String,
    /// Events that the nodes kept and the merged output has no room for.
    pub omitted: u64,
    /// What may be missing from it, a sentence each.
    pub warnings: Vec<String>,
}
