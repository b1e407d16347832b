//! The `sort_by` parameter, and the order that it gives to rows.

use std::cmp::Reverse;
use std::net::IpAddr;

use super::SORT_BY;
use crate::event::{Event, Field, Type, Value, identity};
use crate::parameters::{Params, split_list};
use crate::text::quoted;

const COMMON_ALIASES: &[(&str, &str)] = &[("k8s.labels", "k8s.podLabels"), ("mntns", "mountnsid")];

/// What a top's rows can be sorted by.
pub struct Columns {
    /// The top's fields.
    pub fields: &'static [Field],
    /// The Trace API's sort keys, where they differ from the field's name.
    pub aliases: &'static [(&'static str, &'static str)],
    /// The default of `sort_by`.
    pub default_order: &'static str,
    /// The fields that add up to a row's samples. Without any, a row is one sample.
    pub sample_fields: &'static [Field],
}

impl Columns {
    /// A value of `sort_by` in its normal form, which has each field once and by its own name.
    pub fn accept(&self, value: &str) -> Result<String, String> {
        let (mut keys, mut unknown) = (Vec::<(&str, &str)>::new(), Vec::new());
        for item in split_list(value) {
            let (sign, name) = item.strip_prefix('-').map_or(("", item), |name| ("-", name.trim_start()));
            match self.field_called(name).map(|field| field.key) {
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

    fn field_called(&self, name: &str) -> Option<Field> {
        let mut aliases = self.aliases.iter().chain(COMMON_ALIASES);
        let name: &str = aliases.find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, field)| field);
        self.fields.iter().chain(identity::FIELDS).find(|field| field.key.eq_ignore_ascii_case(name)).copied()
    }
}

/// A value in a form that has an order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ordered {
    Absent,
    Number(i128),
    Address(IpAddr),
    Text(String),
}

impl Ordered {
    fn of(row: &Value, field: Field) -> Self {
        match row.get(field) {
            None => Self::Absent,
            Some(Value::Flag(flag)) => Self::Number((*flag).into()),
            Some(Value::Integer(number)) => Self::Number(*number),
            // No field holds a negative float, and the bits of non-negative floats sort in the order of their values.
            Some(Value::Decimal(number)) => Self::Number(number.to_bits().into()),
            Some(value) if field.kind == Type::Address => value.as_address().map_or(Self::Absent, Self::Address),
            Some(Value::Text(text)) => Self::Text(text.clone()),
            Some(other) => Self::Text(serde_json::to_string(other).unwrap_or_default()),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Directed {
    Upwards(Ordered),
    Downwards(Reverse<Ordered>),
}

/// Rows are in rank when their keys ascend.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::output) struct SortKey(Vec<Directed>);

/// The order that `sort_by` gives to a top's rows.
pub struct Ranking {
    fields: Vec<Field>,
    /// For each of the fields, whether it sorts downwards.
    downwards: Vec<bool>,
}

impl Ranking {
    /// `params` are those of the top that has these `columns`.
    pub fn of(columns: &Columns, params: &Params) -> Self {
        let key = |item: &str| Some((columns.field_called(item.trim_start_matches('-'))?, item.starts_with('-')));
        let (fields, downwards) = params.list(SORT_BY).filter_map(key).unzip();
        Self { fields, downwards }
    }

    /// Each field comes with whether it sorts downwards.
    pub(in crate::output) fn by(order: &[(Field, bool)]) -> Self {
        let (fields, downwards) = order.iter().copied().unzip();
        Self { fields, downwards }
    }

    /// `write` puts a row's fields, of which only those that are sorted by are read. Equal rows keep their order.
    pub fn sort<T>(&self, rows: &mut [T], write: impl Fn(&T, &mut Event<'_>)) {
        rows.sort_by_cached_key(|row| self.key(&Event::pick(&self.fields, |event| write(row, event))));
    }

    pub(in crate::output) fn key(&self, row: &Value) -> SortKey {
        let part = |(field, downwards): (&Field, &bool)| {
            let value = Ordered::of(row, *field);
            if *downwards { Directed::Downwards(Reverse(value)) } else { Directed::Upwards(value) }
        };
        SortKey(self.fields.iter().zip(&self.downwards).map(part).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gadgets::{Gadget, biotop, ebpftop, filetop, params, tcptop};
    use crate::output::Merge;

    fn normal_form(gadget: &Gadget, value: &str) -> Result<String, String> {
        params(gadget, &[(SORT_BY, value)]).map(|params| params.text(SORT_BY).unwrap().into())
    }

    fn sorted(gadget: &Gadget, order: &str, mut rows: Vec<&'static str>) -> Vec<&'static str> {
        let Merge::Top(columns) = gadget.merge else { panic!("not a top") };
        let ranking = Ranking::of(columns, &params(gadget, &[(SORT_BY, order)]).unwrap());
        rows.sort_by_key(|row| ranking.key(&Value::from_json(row).unwrap()));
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
