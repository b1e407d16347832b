//! Arguments that standalone mode and the plugin share.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::Duration;

use clap::builder::{PossibleValue, TypedValueParser};
use tracelet_core::declaration::check_name;
use tracelet_core::gadgets;
use tracelet_core::gadgets::{Gadget, Operation, Shape, effective_parameters, find_gadget, nearest_gadget};
use tracelet_core::messages::quoted;
use tracelet_core::parameters::{Kind, Parameter, Params};
use tracelet_core::query::{Condition, WHERE};
use tracelet_core::units::parse_duration;

use crate::Exit;

/// Reads a gadget's name, and offers the names to shell completion.
#[derive(Clone)]
pub struct GadgetName;

impl TypedValueParser for GadgetName {
    type Value = &'static Gadget;

    fn parse_ref(&self, _: &clap::Command, _: Option<&clap::Arg>, name: &OsStr) -> Result<Self::Value, clap::Error> {
        let name = name.to_string_lossy();
        find_gadget(&name).map_err(|_| invalid(&name))
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(gadgets::all().map(|gadget| PossibleValue::new(gadget.name))))
    }
}

/// The same for a command that can also look for a CustomGadget.
#[derive(Clone)]
pub(crate) struct AnyGadgetName;

/// What that reads.
#[derive(Clone)]
pub(crate) enum Named {
    BuiltIn(&'static Gadget),
    Custom(String),
}

impl Named {
    pub fn name(&self) -> &str {
        match self {
            Self::BuiltIn(gadget) => gadget.name,
            Self::Custom(name) => name,
        }
    }
}

impl TypedValueParser for AnyGadgetName {
    type Value = Named;

    fn parse_ref(&self, _: &clap::Command, _: Option<&clap::Arg>, name: &OsStr) -> Result<Named, clap::Error> {
        let typed = name.to_string_lossy();
        let name: String = typed.trim().to_lowercase();
        let custom = |_| check_name(&name).map(|()| Named::Custom(name)).map_err(|_| invalid(&typed));
        find_gadget(&typed).map(Named::BuiltIn).or_else(custom)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        GadgetName.possible_values()
    }
}

fn invalid(typed: &str) -> clap::Error {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{}\n", unknown_gadget(typed, &[])))
}

/// With the nearest name, which may be one of the `custom` ones.
pub(crate) fn unknown_gadget(typed: &str, custom: &[String]) -> String {
    let nearest: &str = nearest_gadget(typed, custom).unwrap_or_default();
    format!("Unknown gadget {}; did you mean {nearest:?}?", quoted(typed))
}

/// A run's parameters and duration.
#[derive(clap::Args)]
pub struct GadgetArgs {
    /// A parameter of the gadget, or KEY alone for KEY=true; may be repeated
    #[arg(short, long = "param", value_name = "KEY=VALUE", value_parser = parameter)]
    params: Vec<(String, String)>,
    /// Keep only what matches, such as 'err!=0,path^=/etc'; may be repeated
    #[arg(short = 'F', long = "filter", visible_alias = "where", value_name = "CONDITIONS", value_parser = conditions)]
    filters: Vec<String>,
    /// Stop after this long, such as 10s or 5m
    #[arg(short, long, value_parser = parse_duration)]
    pub duration: Option<Duration>,
}

fn parameter(text: &str) -> Result<(String, String), std::convert::Infallible> {
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    Ok((key.into(), value.into()))
}

/// A variable that is not set must not show everything.
fn conditions(text: &str) -> Result<String, &'static str> {
    if Condition::join([text]).is_empty() { Err("expected a condition, such as err!=0") } else { Ok(text.into()) }
}

impl GadgetArgs {
    /// The parameters as typed, once each key is known and each value valid. The last of a key counts, but all
    /// conditions hold. Without a `gadget`, that is left to the agent.
    pub fn given(&self, gadget: Option<&Gadget>) -> Result<BTreeMap<String, String>, Exit> {
        let (wheres, others): (Vec<_>, Vec<_>) =
            self.params.iter().cloned().partition(|(key, _)| key.trim().eq_ignore_ascii_case(WHERE));
        let mut given: BTreeMap<String, String> = others.into_iter().collect();
        let expressions: Vec<&str> =
            wheres.iter().map(|(_, value)| value).chain(&self.filters).map(|it| &**it).collect();
        // Each alone first, so that a mistake's position is in the text that was typed.
        for expression in
            expressions.iter().map(|&it| it.to_owned()).chain([Condition::join(expressions.iter().copied())])
        {
            given.extend((!expressions.is_empty()).then(|| (WHERE.into(), expression)));
            gadget.map_or(Ok(()), |it| it.check_some_parameters(&with_defaults(it, &given)?)).map_err(Exit::Usage)?;
        }
        Ok(given)
    }

    /// For a run that has no configured defaults to fill in what is required.
    pub fn complete(&self, gadget: &Gadget) -> Result<Params, Exit> {
        let params =
            with_defaults(gadget, &self.given(Some(gadget))?).and_then(|all| gadget.parse_parameters(Some(&all)));
        params.map_err(|error| Exit::Usage(with_hint(gadget, &error)))
    }
}

/// With those of a CustomGadget that are not `given`.
pub(crate) fn with_defaults(
    gadget: &Gadget,
    given: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, String> {
    let is_given = |key: &str| given.keys().any(|typed| gadget.parameter_key(typed) == key);
    let defaults = effective_parameters(gadget, None, None, &[])?.into_iter().flatten();
    Ok(defaults.filter(|(key, _)| !is_given(key)).chain(given.clone()).collect())
}

/// The Trace API's words for a missing parameter do not say what to type.
pub fn with_hint(gadget: &Gadget, error: &str) -> String {
    let is_required = |parameter: &&Parameter| parameter.default.is_none() && !matches!(parameter.kind, Kind::Flag);
    match gadget
        .parameters
        .iter()
        .find(is_required)
        .filter(|_| gadget.precheck.is_some() && error.starts_with("missing "))
    {
        Some(required) => format!("{error}: {} needs -p {}=VALUE ({})", gadget.name, required.key, required.values()),
        None => error.into(),
    }
}

/// The operation that gives a result of this shape, where `stop` does not.
pub fn final_operation(shape: Shape) -> Option<Operation> {
    match shape {
        Shape::Policy => Some(Operation::Generate),
        Shape::Snapshot | Shape::Recorder => Some(Operation::Collect),
        Shape::Events | Shape::Top | Shape::Histogram | Shape::Stacks => None,
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches as _};

    use super::*;

    fn parsed(words: &[&str]) -> Result<GadgetArgs, clap::Error> {
        let command = GadgetArgs::augment_args(clap::Command::new("run").no_binary_name(true));
        GadgetArgs::from_arg_matches(&command.try_get_matches_from(words)?)
    }

    #[test]
    fn all_filters_hold_together_and_an_empty_one_is_refused() {
        let opensnoop = find_gadget("trace_open").ok();
        let args = parsed(&["-F", "err!=0", "-p", "Where=uid==0", "--filter", "'path^=/etc'"]).unwrap();
        assert_eq!(args.given(opensnoop).unwrap()[WHERE], "uid==0,err!=0,path^=/etc");
        assert!(parsed(&["-F", " "]).is_err());
        let mistake = parsed(&["-F", "err!=0", "-F", "pth==a"]).unwrap().given(opensnoop).unwrap_err().to_string();
        assert!(mistake.contains("position 1") && mistake.contains("\"path\""), "{mistake}");
    }

    #[test]
    fn a_missing_parameter_says_what_to_type() {
        let error = parsed(&[]).unwrap().complete(&gadgets::fsslower::GADGET).unwrap_err().to_string();
        assert!(error.contains("-p filesystem=") && error.contains("xfs"), "{error}");
    }
}
