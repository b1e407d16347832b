//! The groups of `by` and `histogram` as cumulative series, apart for each container of each pod.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use heck::ToSnakeCase as _;
use jiff::Timestamp;
use tracelet_core::containers::Container;
use tracelet_core::event::identity::{CONTAINER_NAME, NAMESPACE, NODE, POD_NAME};
use tracelet_core::event::{Field, Type, Value};
use tracelet_core::output::groups::Grouping;
use tracelet_core::query::FieldPath;

/// In seconds.
const DURATIONS: [f64; 20] = [
    1e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0,
];
/// Other numbers have buckets at 0 and at the powers of two below this one.
const POWERS: u32 = 31;
const MEMORY_BYTES: usize = 4 << 20;
/// What a group takes beside its texts and buckets, roughly.
const GROUP_BYTES: usize = 320;
const VALUE_BYTES: usize = 256;
/// How long the series of a container outlast it. A restart within this time goes on with them.
const AFTERLIFE: Duration = Duration::from_secs(600);

/// The last of all has neither a pod nor values: it sums the events for which there was no room.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub is_overflow: bool,
    /// The namespace, the pod and the container.
    pub place: [String; 3],
    /// One for each of the [`Series::labels`].
    pub values: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Sums {
    /// Nanoseconds since the Unix epoch.
    pub since: u64,
    pub events: u64,
    pub errors: u64,
    pub bytes: u64,
    /// One more than there are [`Series::bounds`].
    pub buckets: Vec<u64>,
    pub total: f64,
    retired_at: Option<Instant>,
}

/// Reads one counter of a group.
pub type Reading = fn(&Sums) -> u64;
/// With its name, its unit and its help.
pub type Counter = (&'static str, Unit, &'static str, Reading);

#[derive(Clone)]
pub struct Series {
    grouping: Grouping,
    /// The grouping's keys, without those that every series has.
    labels: Vec<FieldPath>,
    pub bounds: Vec<f64>,
    pub groups: BTreeMap<Key, Sums>,
    memory: usize,
    events: u64,
}

impl Series {
    pub fn new(grouping: Grouping) -> Self {
        let implied: [&str; 4] = [NODE, NAMESPACE, POD_NAME, CONTAINER_NAME].map(|key| key.field().key);
        let mut labels: Vec<FieldPath> = Vec::new();
        for key in grouping.keys().iter().filter(|key| !implied.contains(&key.field.key)) {
            // Labels that differ only in punctuation would be one to Prometheus.
            if labels.iter().all(|earlier| earlier.name().to_snake_case() != key.name().to_snake_case()) {
                labels.push(key.clone());
            }
        }
        let bounds: Vec<f64> = match grouping.distributed().map(Unit::of) {
            None => Vec::new(),
            Some(Unit::Seconds(_)) => DURATIONS.into(),
            Some(_) => [0.0].into_iter().chain((0..POWERS).map(|power| f64::from(1_u32 << power))).collect(),
        };
        Self { grouping, labels, bounds, groups: BTreeMap::new(), memory: 0, events: 0 }
    }

    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.labels.iter().map(FieldPath::name)
    }

    pub fn counters(&self) -> impl Iterator<Item = Counter> {
        let all: [(bool, Counter); 3] = [
            (true, ("events", Unit::None, "Events", |sums| sums.events)),
            (self.grouping.error().is_some(), ("errors", Unit::None, "Events that had an error", |sums| sums.errors)),
            (
                self.grouping.bytes().is_some(),
                ("transferred", Unit::Bytes, "The sum of the events' bytes", |sums| sums.bytes),
            ),
        ];
        all.into_iter().filter(|(exists, _)| *exists).map(|(_, counter)| counter)
    }

    /// The field that the buckets are of.
    pub fn distributed(&self) -> Option<Field> {
        self.grouping.distributed()
    }

    /// How many it has been given.
    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn has_overflow(&self) -> bool {
        self.groups.last_key_value().is_some_and(|(key, _)| key.is_overflow)
    }

    /// `max_series` counts as Prometheus does, with each bucket.
    pub fn add(&mut self, container: &Container, event: &Value, max_series: usize) {
        let values: Vec<String> = self.labels.iter().map(|label| label_value(&label.values(event))).collect();
        let mut key = Key { is_overflow: false, place: place_of(container), values };
        if !self.groups.contains_key(&key) {
            let each: usize = self.counters().count() + if self.bounds.is_empty() { 0 } else { self.bounds.len() + 3 };
            // The overflow's own series count too.
            let groups: usize = self.groups.len() + 1 + usize::from(!self.has_overflow());
            if groups * each > max_series || self.memory >= MEMORY_BYTES {
                key = Key { is_overflow: true, ..Key::default() };
            } else {
                self.memory += self.weight(&key);
            }
        }
        let sums: &mut Sums = self.groups.entry(key).or_insert_with(|| Sums { since: now(), ..Sums::default() });
        let number = |field: Option<Field>| event.get(field?)?.as_integer::<u64>();
        (self.events, sums.events, sums.retired_at) = (self.events + 1, sums.events + 1, None);
        sums.errors +=
            u64::from(self.grouping.error().and_then(|field| event.text(field)).is_some_and(|it| !it.is_empty()));
        sums.bytes = sums.bytes.saturating_add(number(self.grouping.bytes()).unwrap_or(0));
        if let Some(field) = self.grouping.distributed() {
            sums.buckets.resize(self.bounds.len() + 1, 0);
            if let Some(value) = number(Some(field)).map(|number| Unit::of(field).scale(number as f64)) {
                sums.buckets[self.bounds.partition_point(|bound| *bound < value)] += 1;
                sums.total += value;
            }
        }
    }

    pub fn retire(&mut self, container: &Container) {
        let first = Key { place: place_of(container), ..Key::default() };
        let own = self.groups.range_mut(&first..).take_while(|(key, _)| key.place == first.place && !key.is_overflow);
        own.for_each(|(_, sums)| sums.retired_at = Some(Instant::now()));
    }

    /// Makes room by forgetting the containers that are long gone.
    pub fn expire(&mut self) {
        self.groups.retain(|_, sums| sums.retired_at.is_none_or(|at| at.elapsed() < AFTERLIFE));
        self.memory = self.groups.keys().map(|key| self.weight(key)).sum();
    }

    fn weight(&self, key: &Key) -> usize {
        GROUP_BYTES
            + 8 * self.bounds.len()
            + key.place.iter().chain(&key.values).map(|text| text.len() + 32).sum::<usize>()
    }
}

/// Metrics are in seconds and bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// With how many of the field's own make one.
    Seconds(f64),
    Bytes,
    None,
}

impl Unit {
    pub fn of(field: Field) -> Self {
        match field.kind {
            Type::Nanoseconds => Self::Seconds(1e9),
            Type::Microseconds => Self::Seconds(1e6),
            Type::Bytes => Self::Bytes,
            _ => Self::None,
        }
    }

    pub fn scale(self, number: f64) -> f64 {
        if let Self::Seconds(parts) = self { number / parts } else { number }
    }
}

/// Nanoseconds since the Unix epoch.
pub fn now() -> u64 {
    Timestamp::now().as_nanosecond().try_into().unwrap_or_default()
}

fn place_of(container: &Container) -> [String; 3] {
    [&container.pod.namespace, &container.pod.name, &container.name].map(String::clone)
}

/// The items of a list are joined by commas.
pub fn label_value(values: &[&Value]) -> String {
    let word = |value: &&Value| match value {
        Value::Text(text) => text.clone(),
        Value::Address(address) => address.to_string(),
        other => other.to_json(),
    };
    let mut text: String = values.iter().map(word).collect::<Vec<String>>().join(",");
    text.truncate(text.floor_char_boundary(VALUE_BYTES));
    text
}
