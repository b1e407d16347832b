//! Leaves out the Traces whose `where` rejects an event, before its record is built.

use core::hint::black_box;

use aya_ebpf::maps::Array;
use tracelet_records::network::Address;
use tracelet_records::prefilter::{Prefilter, TEXT_WORDS};
use tracelet_records::seats::{Mark, SEATS};

use crate::Task;
use crate::memory::{From, copy_string};
use crate::seat::Origin;

/// Declares `WHERE`. The gadget's `Implementation` says which field each of its numbers and addresses is.
#[macro_export]
macro_rules! prefilters {
    () => {
        #[aya_ebpf::macros::map]
        static WHERE: $crate::prefilter::Prefilters = $crate::prefilter::Prefilters::empty();
    };
}

/// Each seat's.
#[repr(transparent)]
pub struct Prefilters(Array<Prefilter>);

impl Prefilters {
    pub const fn empty() -> Self {
        Self(Array::with_max_entries(SEATS as u32, 0))
    }

    /// The gadget's first numbers and addresses.
    #[inline(always)]
    pub fn values<const N: usize, const A: usize>(
        &self,
        origin: Origin,
        numbers: [i64; N],
        addresses: [&Address; A],
    ) -> Option<Origin> {
        self.sift(
            origin,
            Mark::Values,
            || (),
            |tests, ()| {
                let words =
                    |&[a, b, c, d]: &Address| [u64::from(a) | u64::from(b) << 32, u64::from(c) | u64::from(d) << 32];
                tests.numbers.iter().zip(numbers).all(|(test, number)| test.passes(number))
                    && tests.addresses.iter().zip(addresses).all(|(test, address)| test.passes(&words(address)))
            },
        )
    }

    #[inline(always)]
    pub fn process(&self, origin: Origin, task: Task) -> Option<Origin> {
        let read = || {
            let process = task.process();
            let comm: [u64; 2] = zerocopy::transmute!(process.comm);
            ([process.pid, process.uid, process.gid], comm)
        };
        self.sift(origin, Mark::Process, read, |tests, ([pid, uid, gid], comm)| {
            tests.pid.passes((*pid).into())
                && tests.uid.passes((*uid).into())
                && tests.gid.passes((*gid).into())
                && tests.comm.passes(comm)
        })
    }

    /// A C string. One that cannot be read counts as empty.
    #[inline(always)]
    pub fn text(&self, origin: Origin, text: From) -> Option<Origin> {
        let read = || {
            // Zeros that the compiler knows of would be written by a loop over their bytes.
            let mut words: [u64; TEXT_WORDS] = [black_box(0); TEXT_WORDS];
            // SAFETY: the room and its size belong together.
            unsafe { copy_string(words.as_mut_ptr().cast(), size_of_val(&words), text) };
            words
        };
        self.sift(origin, Mark::Text, read, |tests, words| tests.text.passes(words))
    }

    /// Asks each seat that has `mark` whether what was `read` passes its tests.
    #[inline(always)]
    pub fn sift<T>(
        &self,
        origin: Origin,
        mark: Mark,
        read: impl FnOnce() -> T,
        passes: impl Fn(&Prefilter, &T) -> bool,
    ) -> Option<Origin> {
        let Some(testing) = origin.marked(mark) else { return Some(origin) };
        let (untested, subject): (u32, T) = (origin.verdicts ^ testing.verdicts, read());
        let kept = testing.only(|seat| self.0.get(seat.index).is_none_or(|tests| passes(tests, &subject)));
        origin.with(untested | kept.map_or(0, |kept| kept.verdicts))
    }
}
