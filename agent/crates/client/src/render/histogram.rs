//! Histograms with bars.

use std::collections::BTreeMap;

use tracelet_core::api::total;
use tracelet_core::event::{Field, Type, Value};
use tracelet_core::output::groups::{self, BUCKET_COUNT, BUCKET_END, BUCKET_START, BUCKETS, Grouping, OVERFLOW};
use tracelet_core::output::histogram::{COUNT, END, INTERVALS, START, UNIT};

use super::cell::{Style, plain};
use super::escape_controls;
use super::terminal::{Colour, Terminal};

const LONGEST_BAR: u128 = 40;
/// Beyond this many groups, the rest are summed as the others.
const MAX_GROUPS: usize = 256;
const OTHERS: &str = "all others";

/// The counts by each bucket's lowest and highest value.
type Buckets = BTreeMap<[u64; 2], u64>;

pub fn bars(document: &Value, terminal: Terminal, with_heading: bool) -> String {
    let buckets: Buckets = read(document.list(INTERVALS), [START, END, COUNT].map(Field::from)).collect();
    draw(&buckets, document.text(UNIT).unwrap_or_default(), &|number| number.to_string(), terminal, with_heading)
}

fn read(items: &[Value], fields: [Field; 3]) -> impl Iterator<Item = ([u64; 2], u64)> {
    items.iter().map(move |item| {
        let [start, end, count] = fields.map(|field| item.get_in_item(field).and_then(Value::as_integer).unwrap_or(0));
        ([start, end], count)
    })
}

fn draw(
    buckets: &Buckets,
    title: &str,
    show: &dyn Fn(u64) -> String,
    terminal: Terminal,
    with_heading: bool,
) -> String {
    let largest: u64 = buckets.values().copied().max().unwrap_or(0).max(1);
    let heading =
        terminal.paint(Colour::Bold, &format!("{:>22}  {:>9}  DISTRIBUTION", escape_controls(title), "COUNT"));
    let line = |([start, end], count): (&[u64; 2], &u64)| {
        // Rounded up, so that a rare outlier still shows.
        let bar = "█".repeat((u128::from(*count) * LONGEST_BAR).div_ceil(largest.into()) as usize);
        let bar = if bar.is_empty() { bar } else { format!("  {}", terminal.paint(Colour::Cyan, &bar)) };
        format!("{:>9} .. {:>9}  {count:>9}{bar}", show(*start), show(*end))
    };
    let lines = buckets.iter().skip_while(|(_, count)| **count == 0).map(line);
    with_heading.then_some(heading).into_iter().chain(lines).map(|line| line + "\n").collect()
}

/// The parameter `histogram`: each group's buckets, added up over all intervals.
pub struct Totals {
    field: Field,
    keys: Vec<Field>,
    /// By each group's title: its events, and the buckets of those that had a value.
    groups: BTreeMap<String, (u64, Buckets)>,
}

impl Totals {
    pub fn of(grouping: &Grouping) -> Option<Self> {
        let keys = grouping.columns().into_iter().take_while(|column| column.key != groups::COUNT.field().key);
        Some(Self { field: grouping.measured()?, keys: keys.collect(), groups: BTreeMap::new() })
    }

    pub fn add(&mut self, rows: &[Value]) {
        for row in rows {
            let pair = |key: &Field| format!("{}={}", key.key, row.get(*key).map_or("-".into(), plain));
            let title: String = self.keys.iter().map(pair).collect::<Vec<String>>().join(" ");
            let is_own: bool =
                row.get(OVERFLOW).is_none() && (self.groups.len() < MAX_GROUPS || self.groups.contains_key(&title));
            let (events, buckets) = self.groups.entry(if is_own { title } else { OTHERS.into() }).or_default();
            *events = total([*events, row.get(groups::COUNT).and_then(Value::as_integer).unwrap_or(0)]);
            for (ends, count) in read(row.list(BUCKETS), [BUCKET_START, BUCKET_END, BUCKET_COUNT].map(Field::from)) {
                let sum: &mut u64 = buckets.entry(ends).or_default();
                *sum = sum.saturating_add(count);
            }
        }
    }

    pub fn text(self, terminal: Terminal, with_heading: bool) -> String {
        let style =
            Style { zone: jiff::tz::TimeZone::UTC, for_people: terminal.interactive && self.field.kind != Type::Errno };
        let show = |number: u64| style.cell(self.field.kind, &Value::Integer(number.into()));
        let section = |(title, (events, mut buckets)): (String, (u64, Buckets))| {
            let (lowest, highest) = (buckets.keys().next().copied(), buckets.keys().last().copied());
            for ends in (0..64)
                .map(|bit| [1 << bit, u64::MAX >> (63 - bit)])
                .filter(|&it| (lowest..highest).contains(&Some(it)))
            {
                buckets.entry(ends).or_default();
            }
            let title: String = if title.is_empty() { title } else { format!("{}\n", escape_controls(&title)) };
            let rest: String = match events.saturating_sub(total(buckets.values().copied())) {
                0 => String::new(),
                count => format!("{count} more had no {}, or one below 0.\n", self.field.key),
            };
            title + &draw(&buckets, self.field.key, &show, terminal, with_heading) + &rest
        };
        self.groups.into_iter().map(section).collect::<Vec<String>>().join("\n")
    }
}
