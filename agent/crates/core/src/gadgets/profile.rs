//! The description of `profile`.

use super::{Gadget, Shape};
use crate::output::{Merge, profile};
use crate::parameters::{Kind, Parameter, parse_flag};

/// The key of the parameter `user`.
pub const USER: &str = "user";

/// The key of the parameter `kernel`.
pub const KERNEL: &str = "kernel";

/// The key of the parameter `frequency`.
pub const FREQUENCY: &str = "frequency";

/// The Trace API turns these on by their presence.
const PRESENCE: Kind = Kind::Custom {
    values: "`false` for off; any other value, even an empty one, for on",
    accept: |value| Ok(parse_flag(value).unwrap_or(true).to_string()),
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "profile",
    summary: "Where CPU time goes: kernel and user stacks, sampled by a timer.",
    notes: profile::notes!(
        "With both `user` and `kernel`, it counts samples for each process, without stacks. Idle time is not sampled."
    ),
    shape: Shape::Stacks,
    parameters: &[
        Parameter::new(USER, PRESENCE, "Leave out kernel stacks"),
        Parameter::new(KERNEL, PRESENCE, "Leave out user stacks"),
        Parameter::new(FREQUENCY, Kind::Integer { min: 1, max: 999 }, "Samples a second on each CPU").default("49"),
        profile::FORMAT_PARAMETER,
    ],
    fields: profile::FIELDS,
    merge: Merge::Profile,
    ..Gadget::EVENTS
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gadgets::params;

    #[test]
    fn presence_turns_a_switch_on_unless_it_says_false() {
        let is_on = |value| params(&GADGET, &[(USER, value)]).unwrap().flag(USER);
        assert_eq!(["", "yes", "true", "false", "False"].map(is_on), [true, true, true, false, false]);
    }
}
