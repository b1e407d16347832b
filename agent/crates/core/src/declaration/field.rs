//! One of a probe's fields.

use std::collections::BTreeMap;

use serde::Deserialize as _;
use serde_json::Value;

use super::{Form, MAX_TEXT_BYTES, Source, Width, one_line};
use crate::api::Scalar;
use crate::messages::{at_most, no_value, quoted, refuse_unknown};
use crate::units::{parse_bytes, parse_integer};

const KEYS: [&str; 7] = ["from", "as", "length", "size", "relativeTo", "values", "help"];
const MAX_NAMES: usize = 256;
const MAX_NAME_BYTES: usize = 64;
const MAX_HELP_BYTES: usize = 200;

/// A field as it is declared.
#[derive(Clone, Debug)]
pub struct DeclaredField {
    /// Its key in an event.
    pub name: String,
    /// `from`.
    pub from: Source,
    /// `as`.
    pub form: Option<Form>,
    /// What `as` says of an integer.
    pub width: Option<Width>,
    /// How many bytes there are.
    pub length: Option<Source>,
    /// How many of them are reported at most.
    pub size: Option<u64>,
    /// The descriptor of the folder from which a relative path is looked up.
    pub relative_to: Option<Source>,
    /// `values`.
    pub names: Option<Names>,
    pub(super) help: Option<String>,
}

/// The names of an enum's values, or of flags.
#[derive(Clone, Debug)]
pub enum Names {
    /// Those of the kernel's enum of this name.
    OfEnum(String),
    /// Each value with its name, lowest first.
    Listed(Vec<(u64, String)>),
}

impl DeclaredField {
    /// `typed` is an object, or just its `from`.
    pub(super) fn of(name: &str, typed: &Value) -> Result<Self, String> {
        let mut keys: BTreeMap<String, Value> = match typed {
            Value::Object(members) => members.clone().into_iter().collect(),
            other => [("from".into(), other.clone())].into(),
        };
        if let Some((key, _)) = keys.iter().find(|(_, value)| value.is_null()) {
            return Err(no_value(&quoted(key)));
        }
        let names: Option<Names> = keys.remove("values").map(Names::of).transpose()?;
        let [from, form, length, size, relative_to, _, help] =
            KEYS.map(|key| Some(Scalar::deserialize(keys.remove(key)?).ok()?.0));
        refuse_unknown("the field", &keys, &KEYS)?;
        let source = |key: &str, text: Option<String>| {
            text.map(|text| Source::parse(&text).map_err(|cause| format!("{key}: {cause}"))).transpose()
        };
        let (form, width) = form.map(|form| Form::parse(&form)).transpose()?.unzip();
        let size: Option<u64> =
            size.map(|size| parse_bytes(&size)).transpose().map_err(|cause| format!("size: {cause}"))?;
        if let Some(size) = size.filter(|size| !(1..=MAX_TEXT_BYTES).contains(size)) {
            return Err(format!("size: {size} is not between 1 and {MAX_TEXT_BYTES}"));
        }
        at_most("bytes in help", help.as_ref().map_or(0, String::len), MAX_HELP_BYTES)?;
        Ok(Self {
            name: name.into(),
            from: source("from", from)?.ok_or("it needs \"from\"")?,
            form: form.or(relative_to.as_ref().map(|_| Form::Path)).or(names.as_ref().map(|_| Form::Enum)),
            width: width.flatten(),
            length: source("length", length)?,
            size,
            relative_to: source("relativeTo", relative_to)?,
            names,
            help: help.as_deref().map(one_line),
        })
    }

    /// Its own value and those of its helpers.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        [&self.from].into_iter().chain(&self.length).chain(&self.relative_to)
    }

    /// Refuses a key that would have no effect with this form.
    pub fn check_suits(&self, form: Form) -> Result<(), String> {
        let is_text: bool = matches!(form, Form::String | Form::Bytes);
        let keys: [(&str, bool, bool); 4] = [
            ("length", self.length.is_some(), is_text || form == Form::Sockaddr),
            ("size", self.size.is_some(), is_text || form == Form::GoString || self.relative_to.is_some()),
            ("relativeTo", self.relative_to.is_some(), form == Form::Path),
            ("values", self.names.is_some(), matches!(form, Form::Enum | Form::Flags)),
        ];
        let idle = keys.into_iter().find(|(_, is_given, suits)| *is_given && !suits);
        idle.map_or(Ok(()), |(key, ..)| Err(format!("{key:?} does not go with the form {}", form.name())))
    }
}

impl Names {
    fn of(typed: Value) -> Result<Self, String> {
        let members = match typed {
            Value::String(name) => return Ok(Self::OfEnum(name.trim().trim_start_matches("enum ").trim().into())),
            Value::Object(members) if !members.is_empty() => members,
            _ => {
                return Err(
                    "values: expected names with their numbers, or the name of one of the kernel's enums".into()
                );
            }
        };
        at_most("values", members.len(), MAX_NAMES)?;
        let read = |(key, value): (String, Value)| {
            let value: String = Scalar::deserialize(value).unwrap_or_default().0;
            let named = |name: &str, number: &str| Some((parse_integer(number.trim())? as u64, one_line(name)));
            let found = named(&key, &value).or_else(|| named(&value, &key));
            let found = found.filter(|(_, name)| (1..=MAX_NAME_BYTES).contains(&name.len()));
            found.ok_or_else(|| format!("values: {} needs a name and a number such as 4 or 0x10", quoted(&key)))
        };
        let mut all: Vec<(u64, String)> = members.into_iter().map(read).collect::<Result<_, _>>()?;
        all.sort();
        Ok(Self::Listed(all))
    }
}
