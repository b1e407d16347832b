//! Arguments that standalone mode and the plugin share.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::Duration;

use clap::builder::{PossibleValue, TypedValueParser};
use tracelet_core::gadgets;
use tracelet_core::gadgets::{Gadget, Operation, Shape, find_gadget};
use tracelet_core::parameters::Params;
use tracelet_core::text::nearest;
use tracelet_core::units::parse_duration;

use crate::Exit;

/// Reads a gadget's name, and offers the names to shell completion.
#[derive(Clone)]
pub struct GadgetName;

impl TypedValueParser for GadgetName {
    type Value = &'static Gadget;

    fn parse_ref(&self, _: &clap::Command, _: Option<&clap::Arg>, name: &OsStr) -> Result<Self::Value, clap::Error> {
        let name = name.to_string_lossy();
        find_gadget(&name).map_err(|unknown| {
            let nearest = nearest(&name, gadgets::all().map(|gadget| gadget.name)).unwrap_or_default();
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{unknown}; did you mean {nearest:?}?\n"))
        })
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(gadgets::all().map(|gadget| PossibleValue::new(gadget.name))))
    }
}

/// The gadget to run, with its parameters and duration.
#[derive(clap::Args)]
pub struct GadgetArgs {
    /// The gadget, such as execsnoop; `gadgets` lists them
    #[arg(value_parser = GadgetName, hide_possible_values = true)]
    pub gadget: &'static Gadget,
    /// A parameter of the gadget, or KEY alone for KEY=true; may be repeated
    #[arg(short, long = "param", value_name = "KEY=VALUE", value_parser = parameter)]
    params: Vec<(String, String)>,
    /// Stop after this long, such as 10s or 5m
    #[arg(short, long, value_parser = parse_duration)]
    pub duration: Option<Duration>,
}

fn parameter(text: &str) -> Result<(String, String), std::convert::Infallible> {
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    Ok((key.into(), value.into()))
}

impl GadgetArgs {
    /// The parameters as typed, once each key is known and each value valid. The last of a key counts.
    pub fn given(&self) -> Result<BTreeMap<String, String>, Exit> {
        let given = self.params.iter().cloned().collect();
        self.gadget.check_some_parameters(&given).map_err(Exit::Usage)?;
        Ok(given)
    }

    /// For a run that has no configured defaults to fill in what is required.
    pub fn complete(&self) -> Result<Params, Exit> {
        self.gadget.parse_parameters(Some(&self.given()?)).map_err(Exit::Usage)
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
