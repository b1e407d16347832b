//! What each gadget is, as data. A description is the one source for validation, help, tables and the reference page.

pub mod audit_seccomp;
pub mod bindsnoop;
pub mod biolatency;
pub mod biotop;
pub mod capabilities;
pub mod dns;
pub mod ebpftop;
pub mod execsnoop;
pub mod filetop;
pub mod fsslower;
pub mod mountsnoop;
pub mod network_graph;
pub mod objectsnoop;
pub mod oomkill;
pub mod opensnoop;
pub mod process_collector;
pub mod profile;
pub mod seccomp;
pub mod sigsnoop;
pub mod snisnoop;
pub mod socket_collector;
pub mod tcp_connections;
pub mod tcpdrop;
pub mod tcpretrans;
pub mod tcptop;
pub mod traceloop;

mod description;
mod effective;
mod reference;

pub use description::{Gadget, Operation, OutputMode, Precheck, Scope, Shape};
pub use effective::{effective_parameters, normalised_parameters};
pub use reference::reference_page;

use crate::messages::quoted;

/// The key of the parameter that has a gadget resolve paths.
pub const PATHS: &str = "paths";

static ALL: &[&Gadget] = &[
    &execsnoop::GADGET,
    &opensnoop::GADGET,
    &process_collector::GADGET,
    &tcp_connections::TCPCONNECT,
    &tcp_connections::TCPTRACER,
    &bindsnoop::GADGET,
    &tcpretrans::GADGET,
    &tcpdrop::GADGET,
    &dns::GADGET,
    &snisnoop::GADGET,
    &network_graph::GADGET,
    &socket_collector::GADGET,
    &sigsnoop::GADGET,
    &oomkill::GADGET,
    &mountsnoop::GADGET,
    &capabilities::GADGET,
    &audit_seccomp::GADGET,
    &fsslower::GADGET,
    &filetop::GADGET,
    &tcptop::GADGET,
    &biotop::GADGET,
    &ebpftop::GADGET,
    &biolatency::GADGET,
    &profile::GADGET,
    &seccomp::GADGET,
    &traceloop::GADGET,
    &objectsnoop::GADGET,
];

/// Every gadget.
pub fn all() -> impl Iterator<Item = &'static Gadget> {
    ALL.iter().copied()
}

/// The gadget of exactly this name.
pub fn find(name: &str) -> Option<&'static Gadget> {
    all().find(|gadget| gadget.name == name)
}

/// Checked parameters, for tests.
#[cfg(test)]
pub(crate) fn params(gadget: &Gadget, given: &[(&str, &str)]) -> Result<crate::parameters::Params, String> {
    gadget.parse_parameters(Some(&given.iter().map(|&(key, value)| (key.into(), value.into())).collect()))
}

/// Finds a gadget by its name in any letter case.
pub fn find_gadget(name: &str) -> Result<&'static Gadget, String> {
    find(&name.trim().to_lowercase()).ok_or_else(|| format!("Unknown gadget {}", quoted(name)))
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_are_unique_and_every_default_is_a_valid_value() {
        assert_eq!(all().map(|gadget| gadget.name).collect::<BTreeSet<_>>().len(), all().count());
        for parameter in all().flat_map(|gadget| gadget.parameters) {
            if let Some(default) = parameter.default {
                assert_eq!(parameter.accept(default).as_deref(), Ok(default), "{}", parameter.key);
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn any_parameter_value_is_accepted_or_refused_in_one_line(value in "\\PC{0,6}|[-0-9, \\n]{0,24}") {
            for gadget in all() {
                for parameter in gadget.parameters {
                    let given = BTreeMap::from([(parameter.key.to_owned(), value.clone())]);
                    if let Err(message) = gadget.parse_parameters(Some(&given)) {
                        prop_assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
                    }
                }
            }
        }
    }
}
