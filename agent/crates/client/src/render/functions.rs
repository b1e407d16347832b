//! A profile as a table of the functions that its samples were in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use tracelet_core::event::common::COMM;
use tracelet_core::event::identity::{NAMESPACE, POD_NAME};
use tracelet_core::event::{Type, Value};
use tracelet_core::output::profile::{COUNT, KERNEL_STACK, USER_STACK, Unit};

use super::cell::Style;
use super::{Extent, Listing};

/// How many rows a table that is not wide has.
pub const HOTTEST: usize = 25;

#[derive(Default)]
struct Samples {
    /// The samples that were in the function itself.
    own: u64,
    /// The samples that were in the function or in anything that it called.
    total: u64,
}

pub fn hottest(stacks: &[Value], unit: Unit, extent: Extent, rows: usize) -> Listing {
    let mut functions = BTreeMap::<_, Samples>::new();
    let mut all = 0_u64;
    for stack in stacks {
        let count: u64 = stack.get(COUNT).and_then(Value::as_integer).unwrap_or(0);
        all = all.saturating_add(count);
        let process = [NAMESPACE, POD_NAME, COMM].map(|key| stack.text(key).unwrap_or("-"));
        let frames = |key| stack.list(key).iter().filter_map(Value::as_str);
        // Every wait ends in the scheduler, so the function to blame is the process's.
        let depth: usize =
            if unit == Unit::Microseconds && frames(USER_STACK).next().is_some() { 0 } else { usize::MAX };
        let kernel = frames(KERNEL_STACK).take(depth).map(|name| (name, " [kernel]"));
        let innermost_first = kernel.chain(frames(USER_STACK).map(|name| (name, "")));
        // A recursive function is counted once.
        let mut seen = BTreeSet::new();
        for (depth, function) in innermost_first.enumerate().filter(|(_, function)| seen.insert(*function)) {
            let samples = functions.entry((process, function)).or_default();
            samples.own = samples.own.saturating_add(if depth == 0 { count } else { 0 });
            samples.total = samples.total.saturating_add(count);
        }
    }
    let mut functions: Vec<_> = functions.into_iter().collect();
    functions.sort_by_key(|(_, samples)| Reverse((samples.own, samples.total)));

    let unnamed = match extent {
        Extent::Namespaces => 0,
        Extent::Namespace => 1,
        Extent::Host => 2,
    };
    let (amount, kind): (&str, Type) = match unit {
        Unit::Samples => ("SAMPLES", Type::Integer),
        Unit::Microseconds => ("BLOCKED", Type::Microseconds),
        Unit::Bytes => ("MEMORY", Type::Bytes),
    };
    let style = Style { zone: TimeZone::UTC, for_people: true };
    let headings = ["NAMESPACE", "POD", "COMM", amount, "SELF", "TOTAL", "FUNCTION"];
    let mut listing = Listing::new(headings.get(unnamed..).unwrap_or_default());
    let share = |samples: u64| format!("{:5.1}%", 100.0 * samples as f64 / all.max(1) as f64);
    for ((process, (name, side)), Samples { own, total }) in functions.into_iter().take(rows) {
        let figures =
            [style.cell(kind, &Value::Integer(own.into())), share(own), share(total), format!("{name}{side}")];
        listing.row(process.map(String::from).into_iter().skip(unnamed).chain(figures));
    }
    listing
}
