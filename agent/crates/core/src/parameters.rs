//! A gadget's typed parameters, read as people type them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::text::{nearest, quoted};
use crate::units::{parse_bytes, parse_count_of};

/// How many unknown keys get a warning of their own.
const WARNINGS: usize = 8;

/// The values that a parameter takes.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// True or false; see [`parse_flag`].
    Flag,
    /// A whole number.
    Integer {
        /// The lowest value that is allowed.
        min: i64,
        /// The highest value that is allowed.
        max: i64,
    },
    /// Matched in any letter case.
    Choice(&'static [&'static str]),
    /// Any text.
    Text,
    /// `accept` gives the value in its normal form, or the whole error message. An empty error stands for the
    /// parameter's [`Refusal`].
    Custom {
        /// Describes the values, for help and the reference page.
        values: &'static str,
        /// Checks one value.
        accept: fn(&str) -> Result<String, String>,
    },
}

/// The Trace API words its refusals differently for each parameter.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// `"<value>" is not valid for "<key>"`
    QuotedKey,
    /// `"<value>" is not valid for <key>: <cause>`
    WithCause,
    /// `"<value>" is not valid for <name>`
    Named(&'static str),
    /// Is given the quoted value.
    Custom(fn(&str) -> String),
}

/// The declaration of one of a gadget's parameters.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its key in `spec.parameters`.
    pub key: &'static str,
    /// What it does, for help and the reference page.
    pub help: &'static str,
    /// The values that it takes.
    pub kind: Kind,
    /// Its value when none is given.
    pub default: Option<&'static str>,
    /// How an invalid value is reported.
    pub refusal: Refusal,
}

impl Parameter {
    /// A parameter without a default.
    pub const fn new(key: &'static str, kind: Kind, help: &'static str) -> Self {
        Self { key, help, kind, default: None, refusal: Refusal::WithCause }
    }

    /// Off by default.
    pub const fn flag(key: &'static str, help: &'static str) -> Self {
        Self::new(key, Kind::Flag, help).default("false")
    }

    /// Gives it a default.
    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    /// Changes how an invalid value is reported.
    pub const fn refusal(self, refusal: Refusal) -> Self {
        Self { refusal, ..self }
    }

    /// The values it takes, in words.
    pub fn values(&self) -> String {
        match self.kind {
            Kind::Flag => "true or false".into(),
            Kind::Integer { min, max } => format!("a whole number from {min} to {max}"),
            Kind::Choice(choices) => format!("one of {}", choices.join(", ")),
            Kind::Text => "text".into(),
            Kind::Custom { values, .. } => values.into(),
        }
    }

    /// The value in its normal form.
    pub fn accept(&self, given: &str) -> Result<String, String> {
        let value = given.trim();
        let accepted = match self.kind {
            Kind::Flag => parse_flag(value).map(|flag| flag.to_string()),
            Kind::Integer { min, max } => {
                value.parse::<i64>().ok().filter(|n| (min..=max).contains(n)).map(|n| n.to_string())
            }
            Kind::Choice(choices) => {
                choices.iter().find(|choice| choice.eq_ignore_ascii_case(value)).map(|&choice| choice.into())
            }
            Kind::Text => Some(value.into()),
            Kind::Custom { accept, .. } => match accept(value) {
                Err(message) if message.is_empty() => None,
                outcome => return outcome,
            },
        };
        accepted.ok_or_else(|| {
            let value = quoted(given);
            match self.refusal {
                Refusal::QuotedKey => format!("{value} is not valid for \"{}\"", self.key),
                Refusal::WithCause => format!("{value} is not valid for {}: expected {}", self.key, self.values()),
                Refusal::Named(name) => format!("{value} is not valid for {name}"),
                Refusal::Custom(message) => message(&value),
            }
        })
    }

    /// Keys match in any letter case, with or without `-` and `_`.
    pub fn is_called(&self, key: &str) -> bool {
        let letters = |key: &str| -> Vec<u8> {
            key.trim().bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase()).collect()
        };
        letters(self.key) == letters(key)
    }
}

/// Reads the usual spellings of true and false, in any letter case.
pub fn parse_flag(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

/// For a [`Kind::Custom`] whose normal form is a number of `unit`s, and that also takes `2s`.
pub(crate) fn accept_duration(value: &str, unit: Duration, range: RangeInclusive<u64>) -> Result<String, String> {
    parse_count_of(unit, value)
        .filter(|count| range.contains(count))
        .map(|count| count.to_string())
        .ok_or(String::new())
}

/// For a [`Kind::Custom`] whose normal form is a number of bytes, and that also takes `1Ki`.
pub(crate) fn accept_size(value: &str, range: RangeInclusive<u64>) -> Result<String, String> {
    parse_bytes(value).ok().filter(|bytes| range.contains(bytes)).map(|bytes| bytes.to_string()).ok_or(String::new())
}

/// Valid values in their normal form, defaults included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params {
    values: BTreeMap<&'static str, String>,
    warnings: Vec<String>,
    is_part: bool,
}

impl Params {
    /// `None` for a parameter that was not given and has no default.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The value of a flag. One that is not set is false.
    pub fn flag(&self, key: &str) -> bool {
        self.text(key) == Some("true")
    }

    /// Zero when absent. The parameter's range must fit `T`.
    pub fn number<T: std::str::FromStr + Default>(&self, key: &str) -> T {
        self.text(key).and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    /// The items of a comma-separated value.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        split_list(self.text(key).unwrap_or_default())
    }

    /// About keys that the gadget does not have.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The same for one node of a cluster-wide Trace, whose output must be fit for merging.
    pub fn for_part(self) -> Self {
        Self { is_part: true, ..self }
    }

    pub(crate) fn is_part(&self) -> bool {
        self.is_part
    }

    pub(crate) fn set(&mut self, key: &'static str, value: &str) {
        self.values.insert(key, value.into());
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }
}

/// The items between commas, trimmed, without empty ones.
pub fn split_list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn parse<'a>(
    gadget: &str,
    parameters: &[Parameter],
    given: impl Iterator<Item = (&'a String, &'a String)>,
) -> Result<Params, String> {
    let mut params = Params::default();
    for (key, value) in given {
        let Some(parameter) = parameters.iter().find(|parameter| parameter.is_called(key)) else {
            if params.warnings.len() < WARNINGS {
                params.warnings.push(unknown_key(gadget, parameters, key));
            }
            continue;
        };
        let value = parameter.accept(value)?;
        if params.values.insert(parameter.key, value.clone()).is_some_and(|other| other != value) {
            return Err(format!("Parameter \"{}\" is given twice, with different values", parameter.key));
        }
    }
    for parameter in parameters {
        if let Some(default) = parameter.default {
            params.values.entry(parameter.key).or_insert_with(|| default.into());
        }
    }
    Ok(params)
}

fn unknown_key(gadget: &str, parameters: &[Parameter], key: &str) -> String {
    match nearest(key, parameters.iter().map(|parameter| parameter.key)) {
        Some(nearest) => format!("Unknown parameter {} is ignored; did you mean \"{nearest}\"?", quoted(key)),
        None => format!("Unknown parameter {} is ignored; {gadget} takes none", quoted(key)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARAMETERS: &[Parameter] = &[
        Parameter::flag("show-threads", ""),
        Parameter::new("max_rows", Kind::Integer { min: 1, max: 9 }, "").default("5").refusal(Refusal::QuotedKey),
        Parameter::new("protocol", Kind::Choice(&["tcp", "udp"]), "").refusal(Refusal::Named("PROTO")),
    ];

    fn parsed(given: &[(&str, &str)]) -> Result<Params, String> {
        let given: BTreeMap<String, String> =
            given.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        parse("test", PARAMETERS, given.iter())
    }

    #[test]
    fn case_and_spaces_do_not_matter() {
        let params = parsed(&[("ShowThreads", " T "), ("protocol ", "UDP")]).unwrap();
        assert!(params.flag("show-threads") && params.warnings().is_empty());
        assert_eq!((params.text("protocol"), params.number("max_rows")), (Some("udp"), 5));
    }

    #[test]
    fn each_refusal_has_its_wording() {
        let error = |key, value| parsed(&[(key, value)]).unwrap_err();
        assert_eq!(error("max_rows", "10"), r#""10" is not valid for "max_rows""#);
        assert_eq!(error("protocol", "x\n"), r#""x\n" is not valid for PROTO"#);
        assert_eq!(error("show-threads", "yes"), r#""yes" is not valid for show-threads: expected true or false"#);
    }

    #[test]
    fn an_unknown_key_warns_with_the_nearest() {
        let params = parsed(&[("proto", "tcp")]).unwrap();
        assert_eq!(params.warnings(), [r#"Unknown parameter "proto" is ignored; did you mean "protocol"?"#]);
    }

    #[test]
    fn two_spellings_may_not_disagree() {
        assert!(parsed(&[("max_rows", "1"), ("maxRows", "2")]).unwrap_err().contains("given twice"));
    }
}
