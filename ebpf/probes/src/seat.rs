//! The Traces that share these programs, each in a seat.
//!
//! A probe finds out once which seats want an event, and builds its record once. Only the delivery is repeated.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::generated::bpf_map_lookup_elem;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use tracelet_records::seats::{ALL_SELECTED, Control, Mark, SeatState, VERDICT_BITS, VERDICT_MASK};
use tracelet_records::selection::SELECTED;

use crate::memory::{opaque, unbounded};

#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// The bits of the seats that this load has. The verifier sees it as a constant, which ends each loop.
#[unsafe(no_mangle)]
static SEAT_BITS: Global<u32> = Global::new(0);

/// A word that the agent or another CPU may change at any time.
macro_rules! current {
    ($holder:expr, $field:ident) => {{
        let holder = $holder;
        // SAFETY: a field of a map value.
        unsafe { (&raw const (*holder).$field).read_volatile() }
    }};
}
pub(crate) use current;

#[inline(always)]
pub(crate) fn control() -> Option<*mut Control> {
    CONTROL.get_ptr_mut(0)
}

/// A cgroup, and the Traces that want its events or may turn out to.
#[derive(Clone, Copy)]
pub struct Origin {
    pub cgroup: u64,
    pub(crate) verdicts: u32,
    pub(crate) control: *mut Control,
}

/// One of the Traces of an [`Origin`].
#[derive(Clone, Copy)]
pub struct Seat {
    pub cgroup: u64,
    /// False while the cgroup's container is not identified.
    pub decided: bool,
    pub(crate) index: u32,
    pub(crate) state: *mut SeatState,
}

impl Origin {
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(Seat)) {
        let mut left: usize = unbounded(self.verdicts as usize) & SEAT_BITS.load() as usize;
        let mut index: u32 = 0;
        loop {
            if left as u32 & VERDICT_MASK != 0 {
                visit(self.seat(index, left as u32));
            }
            // Hidden, so that the compiler neither unrolls the loop nor rewrites its end.
            (left, index) = (opaque(left >> VERDICT_BITS), index + 1);
            if left == 0 {
                return;
            }
        }
    }

    /// Leaves out the seats that do not want the event.
    #[inline(always)]
    pub fn only(self, mut wants: impl FnMut(Seat) -> bool) -> Option<Self> {
        // The verifier would otherwise follow each subset of the seats as a path of its own.
        let mut verdicts: usize = unbounded(self.verdicts as usize);
        self.each(|seat| {
            if !wants(seat) {
                verdicts = unbounded(verdicts & !((VERDICT_MASK as usize) << (seat.index * VERDICT_BITS)));
            }
        });
        self.with(verdicts as u32)
    }

    /// The seats that have this mark.
    #[inline(always)]
    pub fn marked(self, mark: Mark) -> Option<Self> {
        self.with(self.verdicts & self.seats_with(mark))
    }

    #[inline(always)]
    pub(crate) fn unmarked(self, mark: Mark) -> Option<Self> {
        self.with(self.verdicts & !self.seats_with(mark))
    }

    #[inline(always)]
    fn seats_with(self, mark: Mark) -> u32 {
        // SAFETY: within a field of a map value.
        unsafe { (&raw const (*self.control).marks).cast::<u32>().add(mark as usize).read_volatile() }
    }

    /// Leaves out the seats of `other`.
    #[inline(always)]
    pub fn without(self, other: Option<Self>) -> Option<Self> {
        self.with(self.verdicts & !other.map_or(0, Self::seats))
    }

    /// Keeps only the seats of `other`.
    #[inline(always)]
    pub fn among(self, other: Self) -> Option<Self> {
        self.with(self.verdicts & other.seats())
    }

    /// Both bits of each of its seats.
    #[inline(always)]
    fn seats(self) -> u32 {
        let lower: u32 = (self.verdicts | self.verdicts >> 1) & ALL_SELECTED;
        lower | lower << 1
    }

    /// The same Trace as `seat`, if it wants this cgroup too.
    #[inline(always)]
    pub fn for_trace_of(self, seat: Seat) -> Option<Seat> {
        let verdict: u32 = self.verdicts >> (seat.index * VERDICT_BITS) & VERDICT_MASK;
        (verdict != 0).then_some(Seat { cgroup: self.cgroup, decided: verdict == SELECTED.into(), ..seat })
    }

    /// For a gadget whose Traces do not share its programs, this is the only seat.
    #[inline(always)]
    pub fn first_seat(self) -> Seat {
        self.seat(0, self.verdicts)
    }

    /// Whether some Trace knows the cgroup to be a container's.
    #[inline(always)]
    pub fn is_decided(self) -> bool {
        self.verdicts & ALL_SELECTED != 0
    }

    /// Stands for `None` in a loop, where the compiler would read that one's unset fields and the verifier refuse.
    #[inline(always)]
    pub fn emptied(self) -> Self {
        Self { verdicts: 0, ..self }
    }

    /// Keeps the verifier from following a loop once for each thing that it knows of the seats.
    #[inline(always)]
    pub fn unknown(self) -> Self {
        Self { verdicts: unbounded(self.verdicts as usize) as u32, ..self }
    }

    #[inline(always)]
    pub(crate) fn with(self, verdicts: u32) -> Option<Self> {
        (verdicts != 0).then_some(Self { verdicts, ..self })
    }

    /// The seat's verdict is in the lowest bits of `verdicts`.
    #[inline(always)]
    fn seat(self, index: u32, verdicts: u32) -> Seat {
        // SAFETY: only an address is taken, and the verifier checks each access through it.
        let state: *mut SeatState = unsafe { (&raw mut (*self.control).seats).cast::<SeatState>().add(index as usize) };
        Seat { cgroup: self.cgroup, decided: verdicts & u32::from(SELECTED) != 0, index, state }
    }
}

impl Seat {
    /// A number that no other run of these programs has had.
    #[inline(always)]
    pub fn run(self) -> u64 {
        current!(self.state, run)
    }
}

/// A map of which each seat has its own. Declare it with `#[map]`, under a name that ends in `_BY_SEAT`.
///
/// The declaration is that of one seat's map. The loader puts an array of such maps in its place.
#[repr(transparent)]
pub struct BySeat<M>(pub M);

impl<M> BySeat<M> {
    #[inline(always)]
    pub fn of(&'static self, seat: Seat) -> Option<&'static M> {
        let index: u32 = seat.index;
        // SAFETY: a map's address is all that its type is used for.
        unsafe {
            bpf_map_lookup_elem(core::ptr::from_ref(self).cast_mut().cast(), (&raw const index).cast())
                .cast::<M>()
                .as_ref()
        }
    }
}

/// What each seat's Trace has set. See [`seat_settings!`](crate::seat_settings).
#[repr(transparent)]
pub struct Settings<T>(Array<T>);

impl<T> Settings<T> {
    /// The loader sets the number of entries.
    pub const fn empty() -> Self {
        Self(Array::with_max_entries(1, 0))
    }

    #[inline(always)]
    pub fn of(&self, seat: Seat) -> Option<&T> {
        self.0.get(seat.index)
    }

    #[inline(always)]
    pub fn hold(&self, seat: Seat, condition: impl FnOnce(&T) -> bool) -> bool {
        self.of(seat).is_some_and(condition)
    }

    /// The seats whose settings meet `condition`.
    #[inline(always)]
    pub fn filter(&self, origin: Origin, condition: impl Fn(&T) -> bool) -> Option<Origin> {
        origin.only(|seat| self.hold(seat, &condition))
    }
}

/// Declares `SETTINGS`, in which each Trace fills its own entry through `Probe::write_settings`.
#[macro_export]
macro_rules! seat_settings {
    ($type:ty) => {
        #[aya_ebpf::macros::map]
        static SETTINGS: $crate::seat::Settings<$type> = $crate::seat::Settings::empty();
    };
}
