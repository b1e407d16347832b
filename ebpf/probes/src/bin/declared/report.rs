//! Hands a record to the Traces whose `where` it passes.

use tracelet_probes::call::Context;
use tracelet_probes::memory::{at_most, now};
use tracelet_probes::records::declared::{BODY_BYTES, Declared, FIELDS, Span};
use tracelet_probes::records::prefilter::{ADDRESSES, IN_SLOT, NUMBERS, Place, Prefilter, TEXT_WORDS};
use tracelet_probes::records::seats::Mark;
use tracelet_probes::select::Origin;
use tracelet_probes::stack::Level;
use tracelet_probes::{Call, Task, prefilters, stacks};

use crate::room::{Record, Room};
use crate::site::Site;

prefilters!();
stacks!();

/// `is_current` says whether the event is the current task's.
#[inline(never)]
pub fn report(context: Context, origin: &Origin, room: &mut Room, site: Site, is_current: bool) -> Option<()> {
    let (record, task): (&mut Record, Task) = (&mut room.record, Task::current());
    let mut origin: Origin = WHERE.sift(*origin, Mark::Values, || (), |tests, ()| passes(tests, record))?;
    if is_current {
        origin = WHERE.process(origin, task)?;
    }
    let (level, witness) = if is_current { (Level::Task, Some(task)) } else { (Level::Interrupt, None) };
    let stack: Option<u32> =
        stacks().capture_preemptibly(origin, Call::of_words(context), level, witness, !site.is_user());
    record.head.header.time = now();
    record.head.header = record.head.header.with_stack(stack.unwrap_or(0));
    origin.unknown().submit_prefix(record, size_of::<Declared>() + usize::from(record.head.used));
    Some(())
}

/// A field that is unreadable, or not this probe's, is left to the agent.
#[inline(never)]
fn passes(tests: &Prefilter, record: &Record) -> bool {
    let holds = |index: usize, test: &dyn Fn(*const u8, Place) -> bool| {
        let place: Place = tests.places[index];
        let slot: usize = usize::from(place.slot) % FIELDS * 8;
        // SAFETY: within the slots.
        let span: &Span = unsafe { &*record.body.as_ptr().add(slot).cast() };
        let at: usize =
            if place.offset == IN_SLOT { slot } else { usize::from(span.start) + usize::from(place.offset) };
        !record.is_readable(place.slot) || test(record.body.as_ptr().wrapping_add(at_most(at, BODY_BYTES)), place)
    };
    // SAFETY: the body goes on well past any place. Both architectures can read a word at any address.
    unsafe {
        let number =
            |at: *const u8, place: Place| *at.cast::<i64>() & if place.offset == IN_SLOT { -1 } else { 0xffff };
        (0..NUMBERS).all(|index| holds(index, &|at, place| tests.numbers[index].passes(number(at, place))))
            && (0..ADDRESSES)
                .all(|index| holds(NUMBERS + index, &|at, _| tests.addresses[index].passes(&*at.cast::<[u64; 2]>())))
            && holds(NUMBERS + ADDRESSES, &|at, _| tests.text.passes(&*at.cast::<[u64; TEXT_WORDS]>()))
    }
}
