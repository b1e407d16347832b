//! A run's parameters come from several places. This is the one rule for which of them counts.

use std::collections::BTreeMap;

use super::Gadget;
use crate::api::Parameters;
use crate::messages::{at_most, quoted};
use crate::query::{Condition, REDACT, Redactor, WHERE};

const MAX_PARAMETERS: usize = 32;
const MAX_PARAMETER_BYTES: usize = 8 << 10;

/// The parameters of a run or an operation, as text. `None` when nothing gives any.
///
/// Each source replaces the keys of those before it, however it spells them: the GadgetConfig's `defaults` or a
/// CustomGadget's own, then the `spec`, then the `overrides` of `start`, then those of a later operation.
pub fn effective_parameters(
    gadget: &Gadget,
    defaults: Option<&BTreeMap<String, String>>,
    spec: Option<&Parameters>,
    overrides: &[&Parameters],
) -> Result<Option<BTreeMap<String, String>>, String> {
    let mut effective: Option<BTreeMap<String, String>> = defaults.cloned();
    for (key, value) in gadget.default_parameters().into_iter().flatten() {
        effective.get_or_insert_default().insert(gadget.parameter_key(key).into(), value.trim().into());
    }
    for given in spec.into_iter().chain(overrides.iter().copied().filter(|given| !given.is_empty())) {
        effective.get_or_insert_default().extend(normalised_parameters(gadget, given)?);
    }
    Ok(effective)
}

/// Puts the GadgetConfig's `enforced` parameters on top of a run's, and gives the keys whose value that has changed.
///
/// A Trace may still show less than it has to: its own `where` holds too, and so does its own expression for `redact`.
pub fn enforce(
    gadget: &Gadget,
    enforced: &BTreeMap<String, String>,
    effective: &mut Option<BTreeMap<String, String>>,
) -> Result<Vec<String>, String> {
    let mut overridden: Vec<String> = Vec::new();
    let is_custom = |value: &str| Redactor::parse(value).map(|redactor| redactor.is_some_and(|it| it.is_custom()));
    for (key, value) in enforced {
        let all: &mut BTreeMap<String, String> = effective.get_or_insert_default();
        let normal = |value: &str| gadget.all_parameters().find(|known| known.key == key)?.accept(value).ok();
        let value: String = match (key.as_str(), all.get(key)) {
            (WHERE, Some(own)) => {
                // A mistake's position must be that in the user's own text.
                Condition::parse_all(own, &gadget.schema())?;
                Condition::join([value.as_str(), own])
            }
            (REDACT, Some(own)) if !is_custom(value)? && is_custom(own)? => own.clone(),
            (_, own) => {
                overridden.extend(own.filter(|own| normal(own) != normal(value)).map(|_| key.clone()));
                value.clone()
            }
        };
        all.insert(key.clone(), value);
    }
    Ok(overridden)
}

/// Trims keys and values, and spells each key that the gadget knows as the gadget does.
pub fn normalised_parameters(gadget: &Gadget, given: &Parameters) -> Result<BTreeMap<String, String>, String> {
    at_most("parameters", given.len(), MAX_PARAMETERS)?;
    let bytes = given.iter().map(|(key, value)| key.len() + value.0.len()).sum();
    at_most("bytes in parameters", bytes, MAX_PARAMETER_BYTES)?;
    let mut parameters = BTreeMap::new();
    for (key, value) in given {
        let key: &str = gadget.parameter_key(key);
        if parameters.insert(key.to_owned(), value.0.trim().to_owned()).is_some() {
            return Err(format!("parameter {} is given twice", quoted(key)));
        }
    }
    Ok(parameters)
}
