//! What one agent adds to a CustomGadget's status. It only ever adds, so agents never undo each other's writes.

use jiff::Timestamp;
use tracelet_core::api::{CustomGadget, CustomGadgetStatus, SUITS_KERNEL, VALID};
use tracelet_core::declaration::Declaration;
use tracelet_core::gadgets::Gadget;
use tracelet_core::lifecycle::MAX_MESSAGE_CHARS;
use tracelet_core::messages::shortened;

const MAX_KERNELS: usize = 16;

/// What this node makes of a CustomGadget.
#[derive(Clone)]
pub enum Outcome {
    Runs(&'static Gadget),
    /// It may suit another kernel.
    Unsuited(Box<Declaration>, String),
    Malformed(String),
}

/// `None` if the status has all that this agent could say.
pub fn with(object: &CustomGadget, release: &str, outcome: &Outcome, now: Timestamp) -> Option<CustomGadgetStatus> {
    let mut status: CustomGadgetStatus = object.current_status().cloned().unwrap_or_else(|| CustomGadgetStatus {
        conditions: object.status.as_ref().map(|earlier| earlier.conditions.clone()).unwrap_or_default(),
        ..CustomGadgetStatus::default()
    });
    let known: Option<&str> = status.kernels.get(release).map(String::as_str);
    let has_room: bool = known.is_some() || status.kernels.len() < MAX_KERNELS;
    match outcome {
        Outcome::Malformed(cause) if status.observed_generation.is_none() => {
            status.error = Some(shortened(cause, MAX_MESSAGE_CHARS))
        }
        Outcome::Unsuited(_, cause) if known.is_none() && has_room => {
            status.kernels.insert(release.into(), shortened(cause, MAX_MESSAGE_CHARS));
        }
        Outcome::Runs(gadget) if known != Some(SUITS_KERNEL) && has_room => {
            status.kernels.insert(release.into(), SUITS_KERNEL.into());
            for (name, field) in gadget.declared.iter().flat_map(|declared| &declared.outline.fields) {
                status.fields.entry(name.clone()).or_insert_with(|| field.form.name().into());
            }
        }
        _ => return None,
    }
    let is_valid: bool = status.kernels.values().any(|verdict| verdict == SUITS_KERNEL);
    if !status.kernels.is_empty() {
        let failure = status.kernels.iter().find(|(_, verdict)| *verdict != SUITS_KERNEL);
        status.error = failure.map(|(release, cause)| format!("On Linux {release}: {cause}"));
    }
    let (reason, message) =
        if is_valid { ("Compiled", "") } else { ("Invalid", status.error.as_deref().unwrap_or_default()) };
    status.conditions.set(VALID, is_valid, reason, message, now);
    status.conditions.observe(object.metadata.generation);
    status.observed_generation = object.metadata.generation;
    Some(status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tracelet_core::declaration::Form;

    use super::*;

    #[test]
    fn each_kernel_is_reported_once_and_one_that_suits_makes_it_valid_until_an_edit() {
        let spec = json!({"probes": [{"function": "vfs_read", "fields": {"wanted": "count"}}]});
        let mut object = CustomGadget::new("reads", serde_json::from_value(spec).unwrap());
        object.metadata.generation = Some(1);
        let declaration = Declaration::of(&object).unwrap();
        let runs =
            Outcome::Runs(Gadget::outlined(declaration.outline(&[("wanted".into(), Form::Size)].into())).unwrap());
        let unsuited = Outcome::Unsuited(Box::new(declaration), "no vfs_read".into());
        let report = |object: &mut CustomGadget, release, outcome| {
            let status = with(object, release, outcome, Timestamp::UNIX_EPOCH)?;
            object.status = Some(status.clone());
            Some((status.conditions.holds(VALID).unwrap(), status.error, status.fields.len()))
        };
        let error = Some("On Linux 5.10: no vfs_read".to_owned());
        assert_eq!(report(&mut object, "5.10", &unsuited), Some((false, error.clone(), 0)));
        assert_eq!(report(&mut object, "5.10", &unsuited), None);
        assert_eq!(report(&mut object, "6.12", &runs), Some((true, error.clone(), 1)));
        // Another node with that kernel lacks the module, and one with the first has loaded it.
        assert_eq!(report(&mut object, "6.12", &unsuited), None);
        assert_eq!(report(&mut object, "5.10", &runs), Some((true, None, 1)));
        object.metadata.generation = Some(2);
        assert_eq!(report(&mut object, "5.10", &unsuited), Some((false, error, 0)));
    }
}
