//! The gadgets. Each has a description ([`Gadget`]), which is the one source for validation, help, tables
//! and the reference page, and a [`Recorder`], which turns what its probe collects into output.
//!
//! Gadgets know nothing of Kubernetes clients.

pub mod cluster;
pub mod decode;
mod description;
pub mod network;
pub mod parameters;
mod process;
#[cfg(test)]
mod recorded;
pub(crate) mod recorder;
mod recording;
pub mod reference;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod replay;
mod snapshot;
pub mod summary;
mod system;

pub use description::{Field, Gadget, Operation, OutputMode, Scope, Shape};
pub use parameters::{Parameter, Params};
pub use recording::{
    Attribution, Context, Departure, NodeContext, Peer, PeerKind, PeerLookup, Recorder, Setup, plain_events,
};

/// Each family lists its own gadgets.
const FAMILIES: &[&[&Gadget]] =
    &[process::GADGETS, network::GADGETS, system::GADGETS, summary::GADGETS, recorder::GADGETS, cluster::GADGETS];

pub fn all() -> impl Iterator<Item = &'static Gadget> {
    FAMILIES.iter().copied().flatten().copied()
}

pub fn find(name: &str) -> Option<&'static Gadget> {
    all().find(|gadget| gadget.name == name)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;
    use crate::output::json::Object;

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
        fn any_record_gives_valid_json_or_is_refused(record in prop::collection::vec(prop_oneof![0_u8..3, any::<u8>()], 0..1200)) {
            for format in all().filter_map(|gadget| gadget.format) {
                let (mut line, mut accepted) = (Vec::new(), None);
                Object::write(&mut line, |object| accepted = format(&record, object));
                prop_assert!(accepted.is_none() || serde_json::from_slice::<serde_json::Value>(&line).is_ok());
            }
        }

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
