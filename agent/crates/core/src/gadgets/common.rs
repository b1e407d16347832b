//! The parameters that gadgets have in common, and what they ask of a run.

use std::collections::BTreeMap;

use super::{Gadget, Scope, Shape};
use crate::event::context::{ANCESTRY, STACK};
use crate::event::{Field, Value};
use crate::messages::quoted;
use crate::output::groups::{BY, Grouping, HISTOGRAM};
use crate::output::{Merge, top};
use crate::parameters::{self, Kind, Parameter, Params, Refusal, split_list};
use crate::query::{Condition, REDACT, Redactor, Schema, WHERE};

/// The key of the parameter that also selects the node's own processes.
pub const HOST: &str = "host";

/// The key of the parameter that names an Exporter.
pub const EXPORT: &str = "export";

const fn text(key: &'static str, values: &'static str, help: &'static str) -> Parameter {
    Parameter::new(key, Kind::Custom { values, accept: |value| Ok(value.into()) }, help)
}

/// None has a default, so that a field which needs one can turn it on unless the user has turned it off.
pub const COMMON_PARAMETERS: [Parameter; 8] = [
    text(WHERE, "conditions such as err!=0,path^=/etc", "Keep only the events or rows that match"),
    text(BY, "fields joined by commas", "Count the events by these fields, in one line for each interval"),
    text(HISTOGRAM, "a numeric field", "Count the events by the size of this field, in buckets that double"),
    Parameter::new(ANCESTRY, Kind::Flag, "Also report `ancestors`, `origin`, `user` and `group`"),
    Parameter::new(STACK, Kind::Flag, "Also report `userStack` and `kernelStack`"),
    text(REDACT, "true, false or a regular expression", "Mask the usual secrets, and what the expression matches"),
    Parameter::new(HOST, Kind::Flag, "Also trace the node's own processes; for admin namespaces"),
    Parameter::new(
        EXPORT,
        Kind::Custom { values: "an Exporter's name", accept: exporter_name },
        "Also send the results there",
    ),
];

/// An empty one turns a default off.
fn exporter_name(typed: &str) -> Result<String, String> {
    let name: String = typed.to_lowercase();
    let is_name: bool = name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    is_name.then_some(name).ok_or_else(String::new)
}

/// Those that a gadget takes along with `by` or `histogram`.
pub const GROUPING_PARAMETERS: [Parameter; 3] = [
    top::interval(Refusal::WithCause),
    top::max_rows(Refusal::WithCause),
    text(top::SORT_BY, "fields joined by commas; `-` before one sorts downwards", "The order of the rows")
        .default("-count"),
];

/// What the common parameters ask of a run.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The fields that its events can have.
    pub schema: Schema,
    /// `where`.
    pub conditions: Vec<Condition>,
    /// `redact`.
    pub redactor: Option<Redactor>,
    /// `by` and `histogram`.
    pub grouping: Option<Grouping>,
    /// With `ancestry`: the field that holds the id of an event's process.
    pub ancestry: Option<Field>,
    /// `stack`.
    pub has_stack: bool,
    /// `host`.
    pub has_host: bool,
    /// `export`.
    pub exporter: Option<String>,
}

impl Query {
    /// The fields that `where` and `by` read.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let tested = self.conditions.iter().map(|condition| condition.path.field);
        tested.chain(self.grouping.iter().flat_map(Grouping::inputs))
    }

    /// Masks the secrets in an event, or in some of its fields.
    pub fn redact(&self, event: &mut Value) {
        self.redactor.iter().for_each(|redactor| redactor.apply(&self.schema, event));
    }

    /// Masks an event, and then says whether `where` keeps it. In the other order, `where` could guess a secret.
    pub fn sift(&self, event: &mut Value) -> bool {
        self.redact(event);
        self.conditions.iter().all(|condition| condition.holds(event))
    }
}

impl Gadget {
    /// Whether it takes the common parameter with this key.
    pub fn takes(&self, key: &str) -> bool {
        let has_events: bool = self.shape == Shape::Events;
        (key == EXPORT || !self.fields.is_empty())
            && self.parameters.iter().all(|own| own.key != key)
            && match key {
                WHERE | REDACT => has_events || matches!(self.shape, Shape::Top | Shape::Snapshot | Shape::Recorder),
                BY | HISTOGRAM => has_events,
                ANCESTRY => has_events && self.fields.iter().any(|field| field.key == self.process.key),
                STACK => has_events && self.has_stacks,
                HOST => matches!(self.scope, Scope::Container | Scope::Pod),
                EXPORT => true,
                _ => false,
            }
    }

    /// The common parameters that it takes, without those that go with `by`.
    pub fn common_parameters(&self) -> impl Iterator<Item = &'static Parameter> {
        const { &COMMON_PARAMETERS }.iter().filter(|parameter| self.takes(parameter.key))
    }

    /// Its own parameters, then the common ones.
    pub fn all_parameters(&self) -> impl Iterator<Item = &'static Parameter> {
        let of_groups = const { &GROUPING_PARAMETERS }.iter().filter(|_| self.takes(BY));
        self.parameters.iter().chain(self.common_parameters()).chain(of_groups)
    }

    /// The fields that `where` and `by` can name.
    pub fn schema(&self) -> Schema {
        Schema {
            fields: self.fields,
            item_fields: self.item_fields,
            has_time: matches!(self.shape, Shape::Events | Shape::Recorder),
            has_ancestry: self.takes(ANCESTRY),
            has_stack: self.takes(STACK),
        }
    }

    /// It cannot fail for what [`Self::parse_parameters`] has given.
    pub fn query(&self, params: &Params) -> Result<Query, String> {
        let (schema, value) = (self.schema(), |key: &str| params.text(key).filter(|_| self.takes(key)));
        let is_on = |key: &str| self.takes(key) && params.flag(key);
        Ok(Query {
            schema,
            conditions: Condition::parse_all(value(WHERE).unwrap_or_default(), &schema)?,
            redactor: value(REDACT).map_or(Ok(None), Redactor::parse)?,
            grouping: value(BY).or(value(HISTOGRAM)).map_or(Ok(None), |_| Grouping::of(schema, params))?,
            ancestry: is_on(ANCESTRY).then_some(self.process),
            has_stack: is_on(STACK),
            has_host: is_on(HOST),
            exporter: value(EXPORT).filter(|name| !name.is_empty()).map(String::from),
        })
    }

    fn is_grouped(&self, params: &Params) -> bool {
        self.takes(BY) && params.list(BY).chain(params.list(HISTOGRAM)).next().is_some()
    }

    /// `by` or `histogram` makes a top of it.
    pub fn shape_with(&self, params: &Params) -> Shape {
        if self.is_grouped(params) { Shape::Top } else { self.shape }
    }

    /// How the outputs of several nodes are joined under these parameters.
    pub fn merge_with(&self, params: &Params) -> Merge {
        if self.is_grouped(params) { Merge::Groups(self.schema()) } else { self.merge }
    }

    /// Checks each value, and each field that one names, but not that all required ones are given.
    pub fn parse_some_parameters(&self, given: &BTreeMap<String, String>) -> Result<Params, String> {
        given.keys().try_for_each(|key| self.refuse_lost_restriction(key))?;
        let value_of = |key: &str| given.iter().find(|(typed, _)| self.parameter_key(typed) == key).map(|(_, it)| it);
        let has_groups: bool =
            [BY, HISTOGRAM].into_iter().filter_map(value_of).flat_map(|it| split_list(it)).next().is_some();
        let is_idle = |key: &str| {
            self.takes(BY) && !has_groups && GROUPING_PARAMETERS.iter().any(|parameter| parameter.is_called(key))
        };
        let known: Vec<Parameter> = self.all_parameters().filter(|known| !is_idle(known.key)).copied().collect();
        let mut params: Params = parameters::parse(self.name, &known, given.iter().filter(|(key, _)| !is_idle(key)))?;
        for key in given.keys().filter(|key| is_idle(key)) {
            params.warn(format!("Parameter {} has no effect without \"{BY}\"", quoted(key)));
        }
        if self.redacts_by_default && params.text(REDACT).is_none() {
            params.set(REDACT, "true");
        }
        for field in self.query(&params)?.fields() {
            match field.needs {
                Some(flag) if value_of(flag).is_some() && !params.flag(flag) => {
                    return Err(format!("The field {} needs the parameter {flag}, which is turned off", field.key));
                }
                Some(flag) => params.set(flag, "true"),
                None => {}
            }
        }
        Ok(params)
    }

    /// An unknown key is ignored, but without `where` or `redact` a Trace would show more than was asked for.
    fn refuse_lost_restriction(&self, key: &str) -> Result<(), String> {
        if self.fields.is_empty() || self.all_parameters().any(|parameter| parameter.is_called(key)) {
            return Ok(());
        }
        let typed: String = key.trim().to_lowercase();
        match [WHERE, REDACT].into_iter().find(|meant| strsim::damerau_levenshtein(&typed, meant) <= 1) {
            Some(meant) if self.takes(meant) => {
                Err(format!("Unknown parameter {}; did you mean {meant:?}?", quoted(key)))
            }
            Some(WHERE) => Err(format!("{} has no events or rows, so it takes no \"{WHERE}\"", self.name)),
            _ => Ok(()),
        }
    }
}
