//! What each gadget is, as data. A description is the one source for validation, help, tables and the reference page.

pub mod audit_seccomp;
pub mod bindsnoop;
pub mod biolatency;
pub mod biotop;
pub mod blackbox;
pub mod capabilities;
pub mod declared;
pub mod dns;
pub mod ebpftop;
pub mod execsnoop;
pub mod file_collector;
pub mod filetop;
pub mod fsslower;
pub mod memleak;
pub mod mountsnoop;
pub mod network_graph;
pub mod objectsnoop;
pub mod offcpu;
pub mod oomkill;
pub mod opensnoop;
pub mod process_collector;
pub mod processtop;
pub mod profile;
pub mod requests;
pub mod seccomp;
pub mod sigsnoop;
pub mod snisnoop;
pub mod socket_collector;
pub mod tcp_connections;
pub mod tcpdrop;
pub mod tcpdump;
pub mod tcpretrans;
pub mod tcptop;
pub mod traceloop;
pub mod walltime;

mod catalogue;
mod common;
mod description;
mod effective;
mod reference;

pub use catalogue::{Catalogue, Entry};
pub use common::{COMMON_PARAMETERS, EXPORT, GROUPING_PARAMETERS, HOST, Query};
pub use description::{Gadget, Operation, OutputMode, Precheck, Scope, Shape};
pub use effective::{effective_parameters, enforce, normalised_parameters};
pub use reference::reference_page;

use crate::api::{RunRecord, Trace};
use crate::declaration::Outline;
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
    &processtop::GADGET,
    &walltime::GADGET,
    &offcpu::GADGET,
    &memleak::GADGET,
    &requests::GADGET,
    &tcpdump::GADGET,
    &file_collector::GADGET,
    &blackbox::GADGET,
];

/// Inspektor Gadget's current names.
const ALIASES: &[(&str, &str)] = &[
    ("advise_networkpolicy", "network-graph"),
    ("advise_seccomp", "seccomp"),
    ("audit_seccomp", "audit-seccomp"),
    ("bpfstats", "ebpftop"),
    ("profile_blockio", "biolatency"),
    ("profile_cpu", "profile"),
    ("snapshot_file", "file-collector"),
    ("snapshot_process", "process-collector"),
    ("snapshot_socket", "socket-collector"),
    ("top_blockio", "biotop"),
    ("top_file", "filetop"),
    ("top_process", "processtop"),
    ("top_tcp", "tcptop"),
    ("trace_bind", "bindsnoop"),
    ("trace_capabilities", "capabilities"),
    ("trace_dns", "dns"),
    ("trace_exec", "execsnoop"),
    ("trace_fsslower", "fsslower"),
    ("trace_mount", "mountsnoop"),
    ("trace_oomkill", "oomkill"),
    ("trace_open", "opensnoop"),
    ("trace_signal", "sigsnoop"),
    ("trace_sni", "snisnoop"),
    ("trace_tcp", "tcptracer"),
    ("trace_tcpconnect", "tcpconnect"),
    ("trace_tcpdrop", "tcpdrop"),
    ("trace_tcpretrans", "tcpretrans"),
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

/// Finds a gadget by its name in any letter case, or by Inspektor Gadget's, which may have an image's tag.
pub fn find_gadget(name: &str) -> Result<&'static Gadget, String> {
    let typed: String = name.trim().to_lowercase();
    let untagged: &str = typed.split_once(':').map_or(&typed, |(untagged, _)| untagged);
    let alias = ALIASES.iter().find(|(alias, _)| *alias == untagged);
    find(alias.map_or(untagged, |(_, own)| own)).ok_or_else(|| format!("Unknown gadget {}", quoted(name)))
}

/// The gadget of a Trace's newest run, or else the built-in one that its spec names.
pub fn gadget_of(trace: &Trace) -> Result<&'static Gadget, String> {
    find_gadget(&trace.spec.gadget).or_else(|unknown| {
        trace.status.as_ref().and_then(|status| declared_in(status.run.as_ref()?)).unwrap_or(Err(unknown))
    })
}

/// The CustomGadget that a run was begun with.
pub(crate) fn declared_in(run: &RunRecord) -> Option<Result<&'static Gadget, String>> {
    Outline::take_from(&mut run.spec.clone()).map(Gadget::outlined)
}

/// The name of the gadget that is most like `typed`, by its own or by Inspektor Gadget's. It may be one of the `custom` ones.
pub fn nearest_gadget<'a>(typed: &str, custom: &'a [String]) -> Option<&'a str> {
    let names = ALIASES.iter().map(|(alias, _)| *alias).chain(all().map(|gadget| gadget.name));
    let nearest: &str = crate::text::nearest(typed, names.chain(custom.iter().map(String::as_str)))?;
    Some(find_gadget(nearest).map_or(nearest, |gadget| gadget.name))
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

    #[test]
    fn inspektor_gadgets_names_lead_to_ours() {
        assert!(ALIASES.iter().all(|(alias, own)| find_gadget(alias).is_ok_and(|found| found.name == *own)));
        assert_eq!(find_gadget(" Trace_Exec:latest").unwrap().name, "execsnoop");
        assert_eq!(
            ["trace_exe", "opensnop"].map(|typed| nearest_gadget(typed, &[]).unwrap()),
            ["execsnoop", "opensnoop"]
        );
    }

    #[test]
    fn a_duration_may_have_its_unit() {
        let value = |gadget, key, typed| {
            params(gadget, &[(key, typed), ("filesystem", "xfs")]).map(|params| params.number::<u64>(key)).ok()
        };
        let intervals =
            ["2", "2s", "2 S", "1m", "1500ms", "0s", "2d"].map(|it| value(&filetop::GADGET, "interval", it));
        assert_eq!(intervals, [Some(2), Some(2), Some(2), Some(60), None, None, None]);
        assert_eq!(value(&dns::GADGET, "timeout", "3s"), Some(3));
        assert_eq!(value(&fsslower::GADGET, "minlatency", "1s"), Some(1000));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn any_parameter_value_is_accepted_or_refused_in_one_line(value in "\\PC{0,6}|[-0-9, \\n]{0,24}") {
            for gadget in all() {
                for parameter in gadget.all_parameters() {
                    let given = BTreeMap::from([(parameter.key.to_owned(), value.clone())]);
                    if let Err(message) = gadget.parse_parameters(Some(&given)) {
                        prop_assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
                    }
                }
            }
        }
    }
}
