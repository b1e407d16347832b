//! A run's parameters come from several places. This is the one rule for which of them counts.

use std::collections::BTreeMap;

use super::Gadget;
use crate::api::Parameters;
use crate::messages::{at_most, quoted};

const MAX_PARAMETERS: usize = 32;
const MAX_PARAMETER_BYTES: usize = 8 << 10;

/// The parameters of a run or an operation, as text. `None` when nothing gives any.
///
/// Each source replaces the keys of those before it, however it spells them: the GadgetConfig's `defaults`, then
/// the `spec`, then the `overrides` of `start`, then those of a later operation.
pub fn effective_parameters(
    gadget: &Gadget,
    defaults: Option<&BTreeMap<String, String>>,
    spec: Option<&Parameters>,
    overrides: &[&Parameters],
) -> Result<Option<BTreeMap<String, String>>, String> {
    let mut effective: Option<BTreeMap<String, String>> = defaults.cloned();
    for given in spec.into_iter().chain(overrides.iter().copied().filter(|given| !given.is_empty())) {
        effective.get_or_insert_default().extend(normalised_parameters(gadget, given)?);
    }
    Ok(effective)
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
