//! The series of `by` and `histogram`, as Prometheus scrapes them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use heck::ToSnakeCase as _;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::Origin;
use super::outlet::Channel;
use super::series::{Key, Reading, Series, Unit};

const PLACE: [&str; 3] = ["namespace", "pod", "container"];
/// Prometheus, or the agent, gives these another meaning.
const TAKEN: [&str; 10] =
    ["namespace", "pod", "container", "trace", "trace_namespace", "overflow", "le", "job", "instance", "quantile"];

pub fn encode(channels: Vec<Arc<Channel>>) -> Result<String, fmt::Error> {
    let copy = |channel: &Arc<Channel>| {
        let mut state = channel.state.lock();
        let series: &mut Series = state.series.as_mut()?;
        series.expire();
        Some((channel.origin.clone(), series.clone()))
    };
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Runs(channels.iter().filter_map(copy).collect())));
    text::encode(&mut page, &registry).map(|()| page)
}

struct Runs(Vec<(Origin, Series)>);

impl fmt::Debug for Runs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} runs", self.0.len())
    }
}

/// A run's part in a family: one of its counters, or else its histogram.
type Member<'a> = (&'a Origin, &'a Series, Option<Reading>);

impl Collector for Runs {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        // The runs of one gadget share their families, each of which must be written in one piece.
        let mut families: BTreeMap<String, (&str, Vec<Member<'_>>)> = BTreeMap::new();
        for (origin, series) in &self.0 {
            let counters =
                series.counters().map(|(name, unit, help, reading)| (name.into(), unit, help, Some(reading)));
            let histogram = series
                .distributed()
                .map(|field| (histogram_name(field.key), Unit::of(field), "A field's values", None));
            for (name, unit, help, reading) in counters.chain(histogram) {
                let family = families.entry(family_name(origin, &name, unit)).or_insert((help, Vec::new()));
                family.1.push((origin, series, reading));
            }
        }
        for (name, (help, members)) in &families {
            let is_counter: bool = members.iter().any(|(_, _, reading)| reading.is_some());
            let kind: MetricType = if is_counter { MetricType::Counter } else { MetricType::Histogram };
            let mut family: MetricEncoder<'_> = encoder.encode_descriptor(name, help, None, kind)?;
            members.iter().try_for_each(|member| encode_member(*member, &mut family))?;
        }
        Ok(())
    }
}

fn encode_member((origin, series, reading): Member<'_>, family: &mut MetricEncoder<'_>) -> fmt::Result {
    let names: Vec<String> = series.labels().map(|name| label_name(&name)).collect();
    for (key, sums) in &series.groups {
        let labels: Vec<(&str, &str)> = labels(origin, &names, key);
        let mut metric: MetricEncoder<'_> = family.encode_family(&labels)?;
        if let Some(reading) = reading {
            metric.encode_counter::<NoLabelSet, _, u64>(&reading(sums), None)?;
        } else {
            let buckets: Vec<(f64, u64)> =
                series.bounds.iter().copied().chain([f64::INFINITY]).zip(sums.buckets.iter().copied()).collect();
            metric.encode_histogram::<NoLabelSet>(sums.total, sums.buckets.iter().sum(), &buckets, None)?;
        }
    }
    Ok(())
}

fn labels<'a>(origin: &'a Origin, names: &'a [String], key: &'a Key) -> Vec<(&'a str, &'a str)> {
    let trace = [("trace", &*origin.trace), ("trace_namespace", &*origin.namespace)];
    let own = PLACE.into_iter().zip(&key.place).chain(names.iter().map(String::as_str).zip(&key.values));
    let all = trace
        .into_iter()
        .chain(own.map(|(name, value)| (name, &**value)))
        .chain(key.is_overflow.then_some(("overflow", "true")));
    all.filter(|(_, value)| !value.is_empty()).collect()
}

/// A CustomGadget may have a field of a counter's name.
pub fn histogram_name(field: &str) -> String {
    let name: String = field.to_snake_case();
    if ["events", "errors", "transferred"].contains(&&*name) { format!("field_{name}") } else { name }
}

fn family_name(origin: &Origin, name: &str, unit: Unit) -> String {
    let unit: &str = match unit {
        Unit::Seconds(_) => "_seconds",
        Unit::Bytes => "_bytes",
        Unit::None => "",
    };
    let name: String = format!("tracelet_{}_{name}", origin.gadget.name.to_snake_case());
    if name.ends_with(unit) { name } else { name + unit }
}

/// A user may ask for a pod's label of any name.
fn label_name(field: &str) -> String {
    let name: String = field.to_snake_case().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if TAKEN.contains(&&*name) { format!("field_{name}") } else { name }
}
