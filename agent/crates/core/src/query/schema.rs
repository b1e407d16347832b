//! Finds a field by the name that a user typed, and its values in an event.

use std::borrow::Cow;

use crate::event::{Field, Type, Value, context, identity};
use crate::messages::quoted;
use crate::text::nearest;

/// The names of a table's columns, and Inspektor Gadget's. The first that the gadget has counts.
const ALIASES: &[(&str, &str)] = &[
    ("node", "k8s.node"),
    ("namespace", "k8s.namespace"),
    ("pod", "k8s.podName"),
    ("container", "k8s.containerName"),
    ("workload", "k8s.owner.name"),
    ("labels", "k8s.podLabels"),
    ("k8s.labels", "k8s.podLabels"),
    ("image", "runtime.containerImageName"),
    ("containerId", "runtime.containerId"),
    ("time", "timestamp"),
    ("proc.comm", "comm"),
    ("proc.pid", "pid"),
    ("proc.tid", "tid"),
    ("proc.creds.uid", "uid"),
    ("proc.creds.gid", "gid"),
    ("proc.creds.user", "user"),
    ("proc.creds.group", "group"),
    ("proc.parent.pid", "ppid"),
    ("proc.parent.comm", "pcomm"),
    ("proc.mntns_id", "mountnsid"),
    ("fname", "path"),
    ("error", "err"),
    ("error", "ret"),
    ("error_raw", "err"),
    ("error_raw", "ret"),
];

/// The fields that one gadget's events or rows can have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schema {
    /// Its own.
    pub fields: &'static [Field],
    /// Those of the items in its lists of objects.
    pub item_fields: &'static [Field],
    /// Whether each has a `timestamp`.
    pub has_time: bool,
    /// Whether it takes the parameter `ancestry`.
    pub has_ancestry: bool,
    /// Whether it takes the parameter `stack`.
    pub has_stack: bool,
}

/// A field, or one of the labels in it.
#[derive(Clone, Debug)]
pub struct FieldPath {
    /// Its declaration.
    pub field: Field,
    label: Option<String>,
}

impl Schema {
    /// Every field that can be named, the gadget's own first.
    pub fn all(&self) -> impl Iterator<Item = Field> {
        let only_if = |has: bool, fields: &'static [Field]| if has { fields } else { &[] };
        let added = [
            only_if(self.has_ancestry, context::ANCESTRY_FIELDS),
            only_if(self.has_ancestry, context::ANCESTOR_FIELDS),
            only_if(self.has_stack, context::STACK_FIELDS),
            only_if(self.has_time, const { &[identity::TIMESTAMP.field()] }),
        ];
        let unwritten: [&str; 2] = [identity::CONTAINER_PID.field().key, identity::STARTED_AT.field().key];
        let all = [self.fields, self.item_fields, identity::FIELDS].into_iter().chain(added).flatten().copied();
        all.filter(move |field| !unwritten.contains(&field.key))
    }

    /// Takes a name in any letter case. The error names the nearest field.
    pub fn find(&self, typed: &str) -> Result<FieldPath, String> {
        let label = |(dot, _): (usize, &str)| {
            let field: Field = self.named(&typed[..dot]).filter(|field| field.kind == Type::Labels)?;
            Some(FieldPath { field, label: Some(typed[dot + 1..].into()) })
        };
        let whole: Option<FieldPath> = self.named(typed).map(|field| FieldPath { field, label: None });
        whole.or_else(|| typed.match_indices('.').find_map(label)).ok_or_else(|| {
            let aliases = ALIASES.iter().map(|(alias, _)| *alias).filter(|alias| self.named(alias).is_some());
            let known: Vec<&str> = aliases.chain(self.all().map(|field| field.key)).collect();
            format!(
                "there is no field {}; did you mean {:?}?",
                quoted(typed),
                nearest(typed, known).unwrap_or_default()
            )
        })
    }

    fn named(&self, typed: &str) -> Option<Field> {
        let meant = ALIASES.iter().filter(|(alias, _)| alias.eq_ignore_ascii_case(typed)).map(|(_, key)| *key);
        [typed].into_iter().chain(meant).find_map(|key| self.all().find(|field| field.key.eq_ignore_ascii_case(key)))
    }

    /// The field itself or, for one of an item, the list that holds it.
    pub fn column_of(&self, field: Field) -> Field {
        let outermost: Option<Field> = field.key.split('.').next().and_then(|first| self.named(first));
        outermost.filter(|list| list.kind == Type::Objects).unwrap_or(field)
    }
}

impl FieldPath {
    /// The name under which [`Schema::find`] finds it.
    pub fn name(&self) -> String {
        self.steps().collect::<Vec<&str>>().join(".")
    }

    /// One label is text.
    pub(super) fn kind(&self) -> Type {
        if self.label.is_some() { Type::Text } else { self.field.kind }
    }

    /// Whether `ancestry` or `stack` adds it.
    pub fn is_context(&self) -> bool {
        matches!(self.field.needs, Some(context::ANCESTRY | context::STACK))
    }

    fn steps(&self) -> impl Iterator<Item = &str> + Clone {
        self.field.key.split('.').chain(self.label.as_deref())
    }

    /// Whether `holds` for its value in `event`, or for any item of a list. `None` if the field is absent.
    pub(super) fn any(&self, event: &Value, holds: &impl Fn(&Value) -> bool) -> Option<bool> {
        any_below(event, self.steps(), holds)
    }

    /// Its value in `event`, or those of each item of a list.
    pub fn values<'a>(&self, event: &'a Value) -> Vec<&'a Value> {
        let items =
            |value: &'a Value| if let Value::List(items) = value { &items[..] } else { std::slice::from_ref(value) };
        let step = |values: Vec<&'a Value>, name: &str| {
            values.iter().filter_map(|it| it.member(name)).flat_map(items).collect()
        };
        self.steps().fold(vec![event], step)
    }

    /// `event` without all that none of the `paths` leads to, in their order.
    pub fn extract(paths: &[Self], event: &Value) -> Value {
        keep(event, &paths.iter().map(|path| path.steps().collect()).collect::<Vec<Vec<&str>>>(), 0)
    }
}

fn any_below<'a>(
    value: &Value,
    mut steps: impl Iterator<Item = &'a str> + Clone,
    holds: &impl Fn(&Value) -> bool,
) -> Option<bool> {
    if let Value::List(items) = value {
        return Some(items.iter().any(|item| any_below(item, steps.clone(), holds) == Some(true)));
    }
    match steps.next() {
        Some(name) => any_below(value.member(name)?, steps, holds),
        None => Some(holds(value)),
    }
}

fn keep(value: &Value, paths: &[Vec<&str>], depth: usize) -> Value {
    if paths.iter().any(|path| path.len() == depth) {
        return value.clone();
    }
    if let Value::List(items) = value {
        return Value::List(items.iter().map(|item| keep(item, paths, depth)).collect());
    }
    let mut kept: Vec<(Cow<'static, str>, Value)> = Vec::new();
    for step in paths.iter().map(|path| path[depth]) {
        if let Some((name, member)) = value.members().iter().find(|(name, _)| name == step)
            && kept.iter().all(|(earlier, _)| earlier != name)
        {
            let below: Vec<Vec<&str>> = paths.iter().filter(|path| path[depth] == step).cloned().collect();
            kept.push((name.clone(), keep(member, &below, depth + 1)));
        }
    }
    Value::Object(kept)
}
