//! How several Traces share one loaded object. Each takes a seat, which has two bits in every set of verdicts.
//!
//! An agent reads these of the programs that an earlier one left. A change to them needs a new [`FORMAT`].

/// The version of this module's layouts and of [`Header`](crate::Header).
pub const FORMAT: u32 = 1;

/// How many Traces one loaded object can serve. The verifier walks each loop over seats this many times.
pub const SEATS: usize = 16;
/// The bits of one seat's verdict, which is [`SELECTED`](crate::selection::SELECTED),
/// [`UNDECIDED`](crate::selection::UNDECIDED) or 0.
pub const VERDICT_BITS: u32 = 2;
pub const VERDICT_MASK: u32 = 3;
/// The verdicts in which every seat selects.
pub const ALL_SELECTED: u32 = 0x5555_5555;
/// Ends the name of a map of which each seat has its own.
pub const BY_SEAT: &str = "_BY_SEAT";

/// What a seat asks of the probes beyond its settings. Testing a mark costs an event next to nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It selects the node's own processes too, among which a container runtime cannot be told.
    Host,
    /// It wants the stacks of its events.
    Stacks,
    /// Its [`Prefilter`](crate::prefilter::Prefilter) tests numbers or addresses.
    Values,
    /// The same for the process.
    Process,
    /// The same for a text.
    Text,
}

impl Mark {
    pub const ALL: [Self; 5] = [Self::Host, Self::Stacks, Self::Values, Self::Process, Self::Text];
}

/// The agent maps this into its memory, where `Word` is atomic.
#[repr(C)]
pub struct Control<Word = u64> {
    /// Has both bits set for each seat that records.
    pub active: Word,
    /// Every seat has looked at the cgroups up to this id.
    pub watermark: Word,
    /// In jiffies: how long the probes go on without an agent.
    pub lease_term: Word,
    /// The agent renews the lease by writing 0, and the next event sets its end.
    pub lease_end: Word,
    /// The end of the latest lease after which an event was let pass.
    pub lapsed_at: Word,
    /// For each [`Mark`], half a word that has both bits set for each seat with it.
    pub marks: [Word; 3],
    pub seats: [SeatState<Word>; SEATS],
}

#[repr(C)]
pub struct SeatState<Word = u64> {
    /// How many records of selected cgroups have arisen, whether or not they fitted.
    pub submitted: Word,
    /// Those that did not fit.
    pub lost: Word,
    /// Lost records of undecided cgroups that found no ledger.
    pub unattributed: Word,
    /// Set by the reader before it sleeps, and cleared by the record that wakes it.
    pub asleep: Word,
    pub ring_bytes: Word,
    pub undecided_ring_bytes: Word,
    /// Part of each key in the seat's tables.
    pub epoch: Word,
    /// Tells this run from the seat's earlier ones, in the keys of maps that all seats share.
    pub run: Word,
}

crate::shared! {
    pub struct LedgerKey {
        pub cgroup: u64,
        pub run: u64,
    }
}
