//! OTLP's metrics: of `by` and `histogram`, of a top's interval, and of a gadget's own histogram.

use std::collections::BTreeMap;

use heck::ToSnakeCase as _;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum,
};
use tracelet_core::event::identity::{CONTAINER_NAME, NAMESPACE, POD_NAME, TIMESTAMP};
use tracelet_core::event::{Field, Type, Value};
use tracelet_core::output::histogram;
use tracelet_core::output::top::STATS;

use super::Origin;
use super::conventions::{PLACE, text, trace};
use super::prometheus::histogram_name;
use super::series::{Key, Series, Sums, Unit, label_value};

/// Keeps a metric within a batch.
const POINTS_PER_METRIC: usize = 256;
const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;
/// The numbers in a top's row that say what it is about, and those that are of no use in a metric.
const IDS: [&str; 9] = ["pid", "tid", "src.port", "dst.port", "ipversion", "fileType", "major", "minor", "progid"];
const UNUSED: [&str; 2] = ["mountnsid", "netnsid"];

pub struct Points {
    pub metric: Metric,
    pub count: u64,
}

/// `now` is in nanoseconds since the Unix epoch.
pub fn of_series(origin: &Origin, series: &Series, now: u64) -> Vec<Points> {
    let names: Vec<String> = series.labels().collect();
    let attributes = |key: &Key| {
        let own = PLACE.into_iter().zip(&key.place).chain(names.iter().map(String::as_str).zip(&key.values));
        attributes(
            origin,
            own.map(|(name, value)| (name, &**value))
                .chain(key.is_overflow.then_some(("otel.metric.overflow", "true"))),
        )
    };
    let (groups, mut all): (Vec<(&Key, &Sums)>, Vec<Points>) = (series.groups.iter().collect(), Vec::new());
    for groups in groups.chunks(POINTS_PER_METRIC) {
        for (name, unit, help, reading) in series.counters() {
            let point = |(key, sums): &(&Key, &Sums)| NumberDataPoint {
                attributes: attributes(key),
                start_time_unix_nano: sums.since,
                time_unix_nano: now,
                value: Some(Number::AsInt(reading(sums).try_into().unwrap_or(i64::MAX))),
                ..NumberDataPoint::default()
            };
            let sum = Sum {
                data_points: groups.iter().map(point).collect(),
                aggregation_temporality: CUMULATIVE,
                is_monotonic: true,
            };
            all.push(metric(origin, (name, unit, help), Data::Sum(sum), groups.len()));
        }
        if let Some(field) = series.distributed() {
            let point = |(key, sums): &(&Key, &Sums)| HistogramDataPoint {
                attributes: attributes(key),
                start_time_unix_nano: sums.since,
                time_unix_nano: now,
                count: sums.buckets.iter().sum(),
                sum: Some(sums.total),
                bucket_counts: sums.buckets.clone(),
                explicit_bounds: series.bounds.clone(),
                ..HistogramDataPoint::default()
            };
            let data = Data::Histogram(Histogram {
                data_points: groups.iter().map(point).collect(),
                aggregation_temporality: CUMULATIVE,
            });
            all.push(metric(origin, (&histogram_name(field.key), Unit::of(field), field.help), data, groups.len()));
        }
    }
    all
}

/// A gauge for each measure of the top's rows. Rows that its attributes do not tell apart are added up.
pub fn of_interval(origin: &Origin, line: &Value) -> Vec<Points> {
    let fields =
        origin.gadget.fields.iter().filter(|field| field.kind != Type::Objects && !UNUSED.contains(&field.key));
    let is_number =
        |field: &Field| matches!(field.kind, Type::Integer | Type::Decimal) || Unit::of(*field) != Unit::None;
    let (measures, others): (Vec<Field>, Vec<Field>) =
        fields.partition(|field| is_number(field) && !IDS.contains(&field.key));
    let place = PLACE.into_iter().zip([NAMESPACE, POD_NAME, CONTAINER_NAME].map(Field::from));
    let labels: Vec<(&str, Field)> = place.chain(others.into_iter().map(|field| (field.key, field))).collect();
    let time: u64 = line.get(TIMESTAMP).and_then(Value::as_integer).unwrap_or_default();
    let mut all: Vec<Points> = Vec::new();
    for measure in measures {
        let mut sums: BTreeMap<Vec<String>, f64> = BTreeMap::new();
        for row in line.list(STATS) {
            let number: f64 = match row.get(measure) {
                Some(Value::Integer(number)) => *number as f64,
                Some(Value::Decimal(number)) => *number,
                _ => continue,
            };
            let key: Vec<String> = labels.iter().map(|(_, field)| label_value(row.get(*field).as_slice())).collect();
            *sums.entry(key).or_default() += Unit::of(measure).scale(number);
        }
        let point = |(key, sum): &(Vec<String>, f64)| NumberDataPoint {
            attributes: attributes(origin, labels.iter().zip(key).map(|((name, _), value)| (*name, &**value))),
            time_unix_nano: time,
            value: Some(Number::AsDouble(*sum)),
            ..NumberDataPoint::default()
        };
        for sums in Vec::from_iter(sums).chunks(POINTS_PER_METRIC) {
            let data = Data::Gauge(Gauge { data_points: sums.iter().map(point).collect() });
            all.push(metric(origin, (&measure.key.to_snake_case(), Unit::of(measure), measure.help), data, sums.len()));
        }
    }
    all
}

pub fn of_histogram(origin: &Origin, document: &Value, now: u64) -> Vec<Points> {
    let (unit, buckets) = (Unit::of(histogram::END.field()), document.list(histogram::INTERVALS));
    let number = |bucket: &Value, key| bucket.get_in_item(key).and_then(Value::as_integer::<u64>).unwrap_or(0);
    let bucket_counts: Vec<u64> = buckets.iter().map(|bucket| number(bucket, histogram::COUNT)).chain([0]).collect();
    let point = HistogramDataPoint {
        attributes: attributes(origin, std::iter::empty()),
        time_unix_nano: now,
        count: bucket_counts.iter().sum(),
        bucket_counts,
        explicit_bounds: buckets.iter().map(|bucket| unit.scale(number(bucket, histogram::END) as f64)).collect(),
        ..HistogramDataPoint::default()
    };
    let data = Data::Histogram(Histogram { data_points: vec![point], aggregation_temporality: CUMULATIVE });
    vec![metric(origin, ("latency", unit, origin.gadget.summary), data, 1)]
}

/// They are on each point, since Prometheus does not make labels of a resource's or a scope's.
fn attributes<'a>(origin: &Origin, own: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<KeyValue> {
    let own = own.filter(|(_, value)| !value.is_empty()).map(|(name, value)| text(name, value));
    trace(origin).into_iter().chain([text("k8s.node.name", &origin.node)]).chain(own).collect()
}

fn metric(origin: &Origin, (name, unit, help): (&str, Unit, &str), data: Data, points: usize) -> Points {
    let unit: &str = match unit {
        Unit::Seconds(_) => "s",
        Unit::Bytes => "By",
        Unit::None => "",
    };
    let name: String = format!("tracelet.{}.{name}", origin.gadget.name.to_snake_case());
    let metric = Metric { name, description: help.into(), unit: unit.into(), data: Some(data), ..Metric::default() };
    Points { metric, count: points as u64 }
}
