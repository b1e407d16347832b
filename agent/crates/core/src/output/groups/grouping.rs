//! The parameters `by` and `histogram`, and the rows that they lead to.

use crate::event::{Field, Type};
use crate::messages::{at_most, quoted};
use crate::output::top::{MAX_ROWS, SORT_BY};
use crate::parameters::{Params, split_list};
use crate::query::{FieldPath, Schema};

/// The key of the parameter that turns events into a top.
pub const BY: &str = "by";

/// The key of the parameter that gives each row the distribution of a field.
pub const HISTOGRAM: &str = "histogram";

const MAX_KEYS: usize = 8;

crate::fields! {
    pub FIELDS:
    COUNT: Integer = "count", "How many events the group had in this interval", column(7);
    ERRORS: Integer = "errors", "How many of them had an `error`, for a gadget that has that field", column(6);
    BYTES: Bytes = "bytes", "The sum of their `bytes`, for a gadget that has that field", column(9);
    P50: Nanoseconds = "p50", "The median of their `latency`, or of the histogram's field, in its unit", column(9);
    P95: Nanoseconds = "p95", "The 95th percentile", column(9);
    P99: Nanoseconds = "p99", "The 99th percentile", column(9);
    OVERFLOW: Flag = "overflow", "Set on the last row, if it stands for all groups that have no row", column(8);
    BUCKETS: Objects = "buckets", "With `histogram`: the `start`, `end` and `count` of each bucket that is not empty";
    LATENCIES: List = "latencies", "On one node's rows of a cluster-wide Trace: each latency, followed by its count";
}

crate::fields! {
    pub BUCKET_FIELDS:
    BUCKET_START: Integer = "buckets"."start", "The bucket's lowest value";
    BUCKET_END: Integer = "buckets"."end", "Its highest value";
    BUCKET_COUNT: Integer = "buckets"."count", "How many events it has";
}

/// How one run's events are grouped.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub(super) keys: Vec<FieldPath>,
    pub(super) error: Option<Field>,
    pub(super) bytes: Option<Field>,
    /// The field that the percentiles are of.
    pub(super) latency: Option<Field>,
    pub(super) has_buckets: bool,
    /// Each field, and whether it sorts downwards.
    pub(super) order: Vec<(Field, bool)>,
    pub(super) max_rows: usize,
    /// Whether its rows are to be merged with those of other nodes.
    pub(super) is_part: bool,
    schema: Schema,
}

impl Grouping {
    /// `None` without `by` and `histogram`.
    pub fn of(schema: Schema, params: &Params) -> Result<Option<Self>, String> {
        let typed: &str = params.text(BY).unwrap_or_default();
        let own = |key: &str| schema.fields.iter().find(|field| field.key == key).copied();
        let (bytes, latency): (Option<Field>, Option<Field>) = (own(BYTES.field().key), own("latency"));
        let key = |name: &str| match schema.find(name)? {
            key if key.field.key == BYTES.field().key => Err("bytes is summed for each group".to_owned()),
            key if FIELDS.iter().any(|own| own.key == key.field.key) => {
                Err(format!("the rows have a {} of their own", key.field.key))
            }
            key => Ok(key),
        };
        let keys = split_list(typed).map(key).collect::<Result<Vec<FieldPath>, String>>();
        let keys: Vec<FieldPath> = keys.map_err(|cause| format!("{} is not valid for {BY}: {cause}", quoted(typed)))?;
        at_most("fields in by", keys.len(), MAX_KEYS)?;
        let measured: Option<Field> = measured(schema, params.text(HISTOGRAM).unwrap_or_default())?;
        if keys.is_empty() && measured.is_none() {
            return Ok(None);
        }
        let (max_rows, is_part): (usize, bool) = (params.number(MAX_ROWS), params.is_part());
        let (error, latency, has_buckets) = (own("error"), measured.or(latency), measured.is_some());
        let grouping = Self { keys, error, bytes, latency, has_buckets, order: Vec::new(), max_rows, is_part, schema };
        let mut order: Vec<(Field, bool)> = Vec::new();
        for item in params.list(SORT_BY) {
            let (field, downwards) = grouping.sort_key(item)?;
            // A repeat changes no order, but each row would keep one more copy of its value.
            if order.iter().all(|(earlier, _)| earlier.key != field.key) {
                order.push((field, downwards));
            }
        }
        Ok(Some(Self { order, ..grouping }))
    }

    fn sort_key(&self, item: &str) -> Result<(Field, bool), String> {
        let name: &str = item.trim_start_matches('-').trim_start();
        let key: &str = self.schema.find(name).map_or(name, |path| self.schema.column_of(path.field).key);
        let columns: Vec<Field> = self.columns();
        let found = columns.iter().find(|column| column.key.eq_ignore_ascii_case(key));
        found.map(|column| (*column, item.starts_with('-'))).ok_or_else(|| {
            let keys: Vec<&str> = columns.iter().map(|column| column.key).collect();
            format!("{} is not valid for {SORT_BY}: the rows have {}", quoted(item), keys.join(", "))
        })
    }

    /// The fields that the events are grouped by.
    pub fn keys(&self) -> &[FieldPath] {
        &self.keys
    }

    /// The field that `histogram` names.
    pub fn measured(&self) -> Option<Field> {
        self.latency.filter(|_| self.has_buckets)
    }

    /// The field that each row has percentiles of.
    pub fn distributed(&self) -> Option<Field> {
        self.latency
    }

    /// The field whose presence makes an event one of the `errors`.
    pub fn error(&self) -> Option<Field> {
        self.error
    }

    /// The field that is summed in `bytes`.
    pub fn bytes(&self) -> Option<Field> {
        self.bytes
    }

    /// The fields of an event that [`Groups::add`](super::Groups::add) reads.
    pub fn inputs(&self) -> impl Iterator<Item = Field> {
        self.keys.iter().map(|key| key.field).chain(self.error).chain(self.bytes).chain(self.latency)
    }

    /// The fields of a row.
    pub fn columns(&self) -> Vec<Field> {
        let mut columns: Vec<Field> = self.keys.iter().map(|key| self.schema.column_of(key.field)).collect();
        columns.dedup_by_key(|column| column.key);
        columns.push(COUNT.field());
        columns.extend(self.error.map(|_| ERRORS.field()));
        columns.extend(self.bytes.map(|_| BYTES.field()));
        for mut percentile in [P50, P95, P99].map(Field::from).into_iter().filter(|_| self.latency.is_some()) {
            percentile.kind = self.latency.map_or(Type::Nanoseconds, |latency| latency.kind);
            columns.push(percentile);
        }
        columns.push(OVERFLOW.field());
        columns
    }
}

fn measured(schema: Schema, typed: &str) -> Result<Option<Field>, String> {
    if typed.is_empty() {
        return Ok(None);
    }
    let is_number = |field: &Field| {
        matches!(field.kind, Type::Integer | Type::Nanoseconds | Type::Microseconds | Type::Bytes | Type::Errno)
            && schema.column_of(*field).key == field.key
    };
    let field = schema.find(typed).and_then(|path| {
        let numbers: Vec<&str> = schema.fields.iter().filter(|field| is_number(field)).map(|field| field.key).collect();
        Some(path.field).filter(is_number).ok_or_else(|| format!("expected one of the numbers {}", numbers.join(", ")))
    });
    field.map(Some).map_err(|cause| format!("{} is not valid for {HISTOGRAM}: {cause}", quoted(typed)))
}
