//! Which of a gadget's fields a table shows.

use tracelet_core::event::context::{ANCESTRY_FIELDS, STACK_FIELDS};
use tracelet_core::event::{Field, Type, Value, identity};
use tracelet_core::gadgets::{Gadget, Query, Scope, Shape};
use tracelet_core::text::{nearest, quoted};

use super::cell::Style;
use super::{Extent, Format, Options};

/// Stands for a missing value, so that each row has as many words as the heading.
const ABSENT: &str = "-";

#[derive(Clone, Copy, Debug)]
pub struct Column {
    field: Field,
    /// The heading, and what `--columns` calls it.
    pub name: &'static str,
    pub width: usize,
}

const TIME: Column = Column { field: identity::TIMESTAMP.field(), name: "time", width: 12 };
const NODE: Column = Column::named("node", identity::NODE.field());
const NAMESPACE: Column = Column::named("namespace", identity::NAMESPACE.field());
const POD: Column = Column::named("pod", identity::POD_NAME.field());
const CONTAINER: Column = Column::named("container", identity::CONTAINER_NAME.field());

/// What the lines of every gadget have.
pub const COMMON: [Column; 9] = [
    TIME,
    NODE,
    NAMESPACE,
    POD,
    CONTAINER,
    Column::named("workload", identity::OWNER_NAME.field()),
    Column::named("labels", identity::POD_LABELS.field()),
    Column::named("image", identity::IMAGE_NAME.field()),
    Column::named("containerId", identity::CONTAINER_ID.field()),
];

pub fn choose(gadget: &Gadget, query: &Query, options: &Options, extent: Extent) -> Result<Vec<Column>, String> {
    let (known, usual): (Vec<Column>, Vec<Column>) = match &query.grouping {
        Some(grouping) => {
            let all: Vec<Column> = grouping.columns().into_iter().map(Column::of).collect();
            (all.clone(), all)
        }
        None => of_events(gadget, query, extent, options.output == Format::Wide),
    };
    let adjusts = options.columns.iter().all(|name| name.starts_with(['+', '-']));
    let mut chosen = if adjusts { usual } else { Vec::new() };
    for typed in &options.columns {
        let name = typed.trim().trim_start_matches(['+', '-']);
        let is_it =
            |column: &&Column| [column.name, column.field.key].iter().any(|known| known.eq_ignore_ascii_case(name));
        let Some(column) = known.iter().find(is_it) else {
            let nearest = nearest(name, known.iter().map(|column| column.name)).unwrap_or_default();
            return Err(format!("{} has no column {}; did you mean {nearest:?}?", gadget.name, quoted(name)));
        };
        chosen.retain(|other| other.field.key != column.field.key);
        if !typed.starts_with('-') {
            chosen.push(*column);
        }
    }
    Ok(chosen)
}

/// Those that can be chosen, and the usual ones.
fn of_events(gadget: &Gadget, query: &Query, extent: Extent, wide: bool) -> (Vec<Column>, Vec<Column>) {
    let added: [(bool, &[Field]); 2] = [(query.ancestry.is_some(), ANCESTRY_FIELDS), (query.has_stack, STACK_FIELDS)];
    let added = added.into_iter().filter(|(is_on, _)| *is_on).flat_map(|(_, fields)| fields);
    let cgroup: Option<Column> = query.has_host.then(|| Column::of(identity::CGROUP.field()));
    let known =
        gadget.fields.iter().chain(added.clone()).copied().map(Column::of).chain(COMMON).chain(cgroup).collect();
    let (mut shown, hidden): (Vec<&Field>, Vec<&Field>) =
        gadget.fields.iter().partition(|it| it.column_width.is_some());
    // The last usual column is the one that may be long, so it stays last, but for stacks.
    let (last, stacks) = (shown.pop(), added.clone().filter(|field| field.kind == Type::Stack));
    let others = hidden.into_iter().chain(added.filter(|field| field.kind != Type::Stack));
    let own =
        shown.into_iter().chain(others.filter(|field| wide || field.column_width.is_some())).chain(last).chain(stacks);
    (known, origin(gadget, extent, wide).into_iter().chain(cgroup).chain(own.copied().map(Column::of)).collect())
}

fn origin(gadget: &Gadget, extent: Extent, wide: bool) -> Vec<Column> {
    let in_cluster = extent != Extent::Host;
    let of_pods = in_cluster && matches!(gadget.scope, Scope::Container | Scope::Pod);
    let wanted = [
        (TIME, matches!(gadget.shape, Shape::Events | Shape::Recorder)),
        (NODE, (of_pods && wide) || (in_cluster && gadget.scope == Scope::Node)),
        (NAMESPACE, of_pods && (wide || extent == Extent::Namespaces)),
        (POD, of_pods),
        (CONTAINER, of_pods && (wide || gadget.scope == Scope::Container)),
    ];
    wanted.into_iter().filter_map(|(column, wanted)| wanted.then_some(column)).collect()
}

impl Column {
    pub fn heading(&self) -> String {
        self.name.to_uppercase()
    }

    pub fn cell(&self, row: &Value, style: &Style) -> String {
        let text: Option<String> = row.get(self.field).map(|value| style.cell(self.field.kind, value));
        text.filter(|text| !text.is_empty()).unwrap_or_else(|| ABSENT.into())
    }

    fn of(field: Field) -> Self {
        let own = Self { field, name: field.key, width: field.column_width.unwrap_or(0).into() };
        COMMON.into_iter().find(|common| common.field.key == field.key).unwrap_or(own)
    }

    const fn named(name: &'static str, field: Field) -> Self {
        Self { field, name, width: 0 }
    }
}
