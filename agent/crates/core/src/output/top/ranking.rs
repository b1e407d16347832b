//! The `sort_by` parameter, and the order that it gives to rows.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::net::IpAddr;

use serde_json::Value;

use super::SORT_BY;
use crate::event::Field;
use crate::parameters::{Params, split_list};
use crate::text::quoted;

const IDENTITY: &[&str] = &[
    "k8s.node",
    "k8s.namespace",
    "k8s.podName",
    "k8s.podLabels",
    "k8s.containerName",
    "k8s.hostNetwork",
    "k8s.owner.kind",
    "k8s.owner.name",
    "runtime.runtimeName",
    "runtime.containerId",
    "runtime.containerName",
    "runtime.containerImageName",
    "runtime.containerImageDigest",
    "runtime.containerPid",
    "runtime.containerStartedAt",
];
const COMMON_ALIASES: &[(&str, &str)] = &[("k8s.labels", "k8s.podLabels"), ("mntns", "mountnsid")];

/// What a top's rows can be sorted by.
pub struct Columns {
    pub fields: &'static [Field],
    /// The Trace API's sort keys, where they differ from the field's name.
    pub aliases: &'static [(&'static str, &'static str)],
    pub default_order: &'static str,
    /// The fields that add up to a row's samples. Without any, a row is one sample.
    pub sample_fields: &'static [&'static str],
}

impl Columns {
    /// A value of `sort_by` in its normal form, which has each field once and by its own name.
    pub fn accept(&self, value: &str) -> Result<String, String> {
        let (mut keys, mut unknown) = (Vec::<(&str, &str)>::new(), Vec::new());
        for item in split_list(value) {
            let (sign, name) = item.strip_prefix('-').map_or(("", item), |name| ("-", name.trim_start()));
            match self.field_called(name) {
                Some(field) if keys.iter().any(|(_, earlier)| *earlier == field) => {}
                Some(field) => keys.push((sign, field)),
                None => unknown.push(item),
            }
        }
        if !unknown.is_empty() {
            return Err(format!("{} are not valid for \"{SORT_BY}\"", quoted(&unknown.join(","))));
        }
        let keys: Vec<String> = keys.into_iter().map(|(sign, field)| [sign, field].concat()).collect();
        Ok(if keys.is_empty() { self.default_order.into() } else { keys.join(",") })
    }

    fn field_called(&self, name: &str) -> Option<&'static str> {
        let fields = || self.fields.iter().map(|field| field.key).chain(IDENTITY.iter().copied());
        let mut aliases = self.aliases.iter().chain(COMMON_ALIASES);
        let name = aliases.find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, field)| field);
        fields().find(|field| field.eq_ignore_ascii_case(name))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Absent,
    Number(u64),
    Address(IpAddr),
    Text(String),
}

impl Cell {
    fn of(row: &Value, field: &str) -> Self {
        match field.split('.').try_fold(row, |value, key| value.get(key)) {
            None => Self::Absent,
            Some(Value::Bool(flag)) => Self::Number((*flag).into()),
            // No field is negative or has both kinds of number, and the bits of such floats are in order.
            Some(Value::Number(number)) => {
                number.as_u64().or(number.as_f64().map(f64::to_bits)).map_or(Self::Absent, Self::Number)
            }
            Some(Value::String(text)) => text.parse().map_or_else(|_| Self::Text(text.clone()), Self::Address),
            Some(other) => Self::Text(other.to_string()),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Upwards(Cell),
    Downwards(Reverse<Cell>),
}

pub struct Ranking<'a> {
    /// Each field, and whether it sorts downwards.
    keys: Vec<(&'a str, bool)>,
}

impl<'a> Ranking<'a> {
    pub fn of(params: &'a Params) -> Self {
        let key = |item: &'a str| item.strip_prefix('-').map_or((item, false), |field| (field, true));
        Self { keys: params.list(SORT_BY).map(key).collect() }
    }

    /// Equal rows keep their order. `counter` is a short cut: a row is written out by `json`, and read
    /// back, only for the fields that it does not know.
    pub fn sort<T, J: AsRef<[u8]>>(
        &self,
        rows: &mut [T],
        counter: impl Fn(&T, &str) -> Option<u64>,
        json: impl Fn(&T) -> J,
    ) {
        rows.sort_by_cached_key(|row| {
            let parsed = LazyCell::new(|| serde_json::from_slice::<Value>(json(row).as_ref()).unwrap_or_default());
            let place = |&(field, downwards): &(&str, bool)| {
                let cell = counter(row, field).map_or_else(|| Cell::of(&parsed, field), Cell::Number);
                if downwards { Place::Downwards(Reverse(cell)) } else { Place::Upwards(cell) }
            };
            self.keys.iter().map(place).collect::<Vec<_>>()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gadgets::{Gadget, biotop, ebpftop, filetop, params, tcptop};

    fn normal_form(gadget: &Gadget, value: &str) -> Result<String, String> {
        params(gadget, &[(SORT_BY, value)]).map(|params| params.text(SORT_BY).unwrap().into())
    }

    fn sorted(gadget: &Gadget, order: &str, mut rows: Vec<&'static str>) -> Vec<&'static str> {
        Ranking::of(&params(gadget, &[(SORT_BY, order)]).unwrap()).sort(&mut rows, |_, _| None, |row| *row);
        rows
    }

    #[test]
    fn every_sort_key_of_the_trace_api_is_accepted() {
        let common = "k8s.node,k8s.namespace,k8s.podName,k8s.containerName,k8s.labels,k8s.hostnetwork,k8s.owner.kind,runtime.containerId";
        for (gadget, keys) in [
            (&biotop::GADGET, "mntns,pid,comm,r/w,major,minor,bytes,time,ops"),
            (&filetop::GADGET, "mntns,pid,tid,comm,reads,writes,rbytes,wbytes,T,file"),
            (&tcptop::GADGET, "mntns,pid,comm,ip,sent,recv,src.addr,dst.port"),
            (&ebpftop::GADGET, "progid,type,name,runtime,runcount,cumulruntime,cumulruncount,totalruntime"),
            (&ebpftop::GADGET, "totalruncount,mapmemory,mapcount,totalcpu,percpu"),
        ] {
            let given = format!("{keys},{common}");
            assert_eq!(normal_form(gadget, &given).unwrap().split(',').count(), given.split(',').count());
        }
    }

    #[test]
    fn keys_and_json_names_mean_the_same_in_any_case() {
        assert_eq!(normal_form(&biotop::GADGET, " -TIME, r/w,us,").unwrap(), "-us,write");
        assert_eq!(normal_form(&biotop::GADGET, "").unwrap(), "-ops,-bytes,-us");
    }

    #[test]
    fn all_unknown_keys_are_named() {
        let error = normal_form(&ebpftop::GADGET, "all,name,-mntns").unwrap_err();
        assert_eq!(error, r#""all,-mntns" are not valid for "sort_by""#);
    }

    #[test]
    fn later_keys_break_ties_and_addresses_sort_as_numbers() {
        let rows = vec![
            r#"{"sent":10,"dst":{"addr":"10.0.0.9"}}"#,
            r#"{"sent":10,"dst":{"addr":"10.0.0.10"}}"#,
            r#"{"sent":9,"dst":{"addr":"10.0.0.1"}}"#,
        ];
        assert_eq!(sorted(&tcptop::GADGET, "-sent,dst.addr", rows.iter().rev().copied().collect()), rows);
    }

    #[test]
    fn fractions_sort_by_value() {
        let rows = vec![r#"{"perCpuUsage":0.0}"#, r#"{"perCpuUsage":2e-7}"#, r#"{"perCpuUsage":11.0}"#];
        assert_eq!(sorted(&ebpftop::GADGET, "percpu", rows.iter().rev().copied().collect()), rows);
    }
}
