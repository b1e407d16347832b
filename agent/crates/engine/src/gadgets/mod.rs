//! Each gadget's implementation: its probe, where that is attached, and what becomes of its records.
//!
//! What a gadget is called, takes and writes is its description, in [`tracelet_core::gadgets`].

mod blackbox;
pub mod declared;
pub mod decode;
pub(crate) mod network;
mod objectsnoop;
mod open_flags;
mod process;
#[cfg(test)]
mod recorded;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod replay;
mod snapshot;
pub(crate) mod summary;
mod syscall;
mod system;
mod uprobes;

pub use network::endpoint;
use tracelet_core::gadgets::Gadget;

use crate::tracer::Implementation;

/// Each family lists its own gadgets.
const FAMILIES: &[&[&Implementation]] = &[
    process::GADGETS,
    network::GADGETS,
    system::GADGETS,
    summary::GADGETS,
    syscall::GADGETS,
    &[&objectsnoop::IMPLEMENTATION, &blackbox::IMPLEMENTATION],
];

/// What runs `gadget`.
pub fn implementation(gadget: &Gadget) -> Result<&'static Implementation, String> {
    let unknown = || Err(format!("This agent cannot run the gadget {:?}", gadget.name));
    named(gadget.name).map(Ok).or_else(|| declared::implementation(gadget)).unwrap_or_else(unknown)
}

/// The implementation of the gadget of this name. It is `const` so that other crates can build tables from it.
pub const fn named(name: &str) -> Option<&'static Implementation> {
    let mut families: &[&[&Implementation]] = FAMILIES;
    while let [family, later_families @ ..] = families {
        let mut members: &[&Implementation] = family;
        while let [member, later_members @ ..] = members {
            if member.gadget.name.eq_ignore_ascii_case(name) {
                return Some(member);
            }
            members = later_members;
        }
        families = later_families;
    }
    None
}

#[cfg(test)]
mod tests {
    use tracelet_core::config::DEFAULT_RING_BYTES;
    use tracelet_core::gadgets::{OutputMode, Shape};

    use super::*;
    use crate::kernel::Cpus;
    use crate::tracer::{footprint, query_footprint};

    #[test]
    fn each_description_has_one_implementation() {
        let mut implemented = Vec::from_iter(FAMILIES.iter().copied().flatten().map(|member| member.gadget.name));
        let mut described = Vec::from_iter(tracelet_core::gadgets::all().map(|gadget| gadget.name));
        implemented.sort_unstable();
        described.sort_unstable();
        assert_eq!(implemented, described);
    }

    #[test]
    fn the_manual_has_each_gadgets_figure() {
        let manual = include_str!("../../../../../docs/reference/configuration.md");
        let rows = manual.lines().skip_while(|line| *line != "## Memory").filter(|line| line.ends_with(" MiB |"));
        let rows: Vec<&str> = rows.collect();
        let mut wrong = Vec::new();
        for gadget in tracelet_core::gadgets::all().filter(|gadget| gadget.shape != Shape::Snapshot) {
            let bytes = footprint(
                implementation(gadget).unwrap(),
                OutputMode::Status,
                DEFAULT_RING_BYTES,
                if gadget.shape == Shape::Recorder { 1 << 20 } else { 256 << 10 },
                Cpus { possible: 2, online: 2 },
            );
            let row = rows.iter().find(|row| row.contains(&format!("`{}`", gadget.name))).or(rows.last()).unwrap();
            let stated: Vec<u64> = row.split_whitespace().filter_map(|word| word.parse().ok()).collect();
            let mebibytes = bytes.unwrap().div_ceil(1 << 20);
            if !(stated[0]..=stated[stated.len() - 1]).contains(&mebibytes) {
                wrong.push((gadget.name, mebibytes));
            }
        }
        assert_eq!(wrong, []);
    }

    #[test]
    fn the_manual_has_what_each_common_parameter_adds() {
        let added =
            [("by", "comm"), ("ancestry", "true"), ("stack", "true"), ("export", "otlp")].map(|(key, value)| {
                let gadget = &tracelet_core::gadgets::opensnoop::GADGET;
                let query = gadget.query(&gadget.parse_parameters(Some(&[(key.into(), value.into())].into())).unwrap());
                query_footprint(implementation(gadget).unwrap(), &query.unwrap(), Cpus { possible: 2, online: 2 })
                    .unwrap()
                    .div_ceil(1 << 20)
            });
        let [by, ancestry, stack, export] = added;
        let sentence = format!("`by` adds {by} MiB, `ancestry` {ancestry}, `export` {export} and `stack` {stack};");
        assert!(include_str!("../../../../../docs/reference/configuration.md").contains(&sentence), "{sentence}");
    }
}
