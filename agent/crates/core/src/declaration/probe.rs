//! One of a declaration's probes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{DeclaredField, MAX_FIELDS, Root, Source, one_line};
use crate::api::{Parameters, ProbeSpec, Scalar};
use crate::messages::{at_most, quoted, refuse_unknown};
use crate::parameters::parse_flag;
use crate::units::parse_integer;

const KEYS: &[&str] =
    &["name", "function", "tracepoint", "syscall", "uprobe", "since", "at", "when", "owner", "optional", "fields"];
const MAX_ALTERNATIVES: usize = 4;
const MAX_NAME_BYTES: usize = 256;

/// A hook, and what is read there.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The value of the field `probe`.
    pub name: String,
    /// Where it is attached.
    pub hook: Hook,
    /// Whether it reports as the call returns.
    pub at_return: bool,
    /// Whether the arguments are read at its entry even so.
    pub reads_early: bool,
    /// Whether a kernel may lack the hook.
    pub is_optional: bool,
    /// `when`.
    pub when: Option<When>,
    /// `owner`.
    pub owner: Option<Source>,
    /// In the order of their names.
    pub fields: Vec<DeclaredField>,
}

/// Of several names, the first counts that the kernel has.
#[derive(Clone, Debug)]
pub enum Hook {
    /// `function`.
    Function(Vec<String>),
    /// `tracepoint`.
    Tracepoint(Vec<String>, Option<Since>),
    /// `syscall`.
    Syscall(Vec<String>),
    /// `uprobe`.
    Uprobe {
        /// A path in the container, or how the name of a loaded file begins.
        path: String,
        /// The function's name in that file.
        symbol: String,
    },
}

/// The tracepoint from which another's duration counts.
#[derive(Clone, Debug)]
pub struct Since {
    /// Its names.
    pub tracepoint: Vec<String>,
    /// A value that is the same at both.
    pub key: Source,
}

/// The condition without which there is no event.
#[derive(Clone, Debug)]
pub struct When {
    /// The value that is tested.
    pub source: Source,
    /// The numbers that it is compared with; `None` if it only must not be 0.
    pub range: Option<RangeInclusive<i128>>,
    /// Whether it must lie outside those.
    pub is_negated: bool,
}

impl Probe {
    pub(super) fn of(spec: &ProbeSpec) -> Result<Self, String> {
        refuse_unknown("the probe", &spec.unknown, KEYS)?;
        let hook: Hook = Hook::of(spec)?;
        at_most("fields", spec.fields.len(), MAX_FIELDS)?;
        let field = |(name, typed): (&String, _)| {
            DeclaredField::of(name.trim(), typed).map_err(|cause| format!("field {}: {cause}", quoted(name)))
        };
        let fields: Vec<DeclaredField> = spec.fields.iter().map(field).collect::<Result<_, _>>()?;
        if let Some([twice, _]) = fields.array_windows().find(|[one, next]| one.name == next.name) {
            return Err(format!("field {} is given twice", quoted(&twice.name)));
        }
        let when = spec.when.as_ref().map(|when| When::parse(&when.0).map_err(|cause| format!("when: {cause}")));
        let owner = spec.owner.as_ref().map(|it| Source::parse(&it.0).map_err(|cause| format!("owner: {cause}")));
        let optional =
            spec.optional.as_ref().map(|it| parse_flag(it.0.trim()).ok_or("optional: expected true or false"));
        let name: String = spec.name.as_ref().map_or_else(|| hook.first_name().into(), |name| one_line(&name.0));
        at_most("bytes in name", name.len(), MAX_NAME_BYTES)?;
        let mut probe = Self {
            name,
            hook,
            at_return: false,
            reads_early: false,
            is_optional: optional.transpose()?.unwrap_or(false),
            when: when.transpose()?,
            owner: owner.transpose()?,
            fields,
        };
        probe.set_moment(spec.at.as_ref().map(|at| at.0.trim().to_lowercase()).as_deref())?;
        Ok(probe)
    }

    fn set_moment(&mut self, at: Option<&str>) -> Result<(), String> {
        if self.owner.as_ref().is_some_and(Source::is_late) {
            return Err("owner: it must be an argument, or be reached from one".into());
        }
        if let Hook::Tracepoint(_, since) = &self.hook {
            return match () {
                () if at.is_some() || self.uses(&Root::Return) => Err("a tracepoint has no entry and no return".into()),
                () if since.is_none() && self.uses(&Root::Duration) => {
                    Err("a tracepoint's duration needs \"since\"".into())
                }
                () => Ok(()),
            };
        }
        let is_late: bool = self.sources().any(Source::is_late);
        // By the time that these return, the memory and the registers are another program's.
        let replaces_memory: bool =
            matches!(self.hook, Hook::Syscall(_)) && self.hook.first_name().starts_with("execve");
        (self.at_return, self.reads_early) = match at {
            None => (is_late, is_late && replaces_memory),
            Some("entry") => (is_late, is_late),
            Some("return" | "exit") => (true, false),
            Some(other) => return Err(format!("at: expected entry or return, not {}", quoted(other))),
        };
        Ok(())
    }

    /// All that it reads.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let key = if let Hook::Tracepoint(_, Some(since)) = &self.hook { Some(&since.key) } else { None };
        let when = self.when.as_ref().map(|when| &when.source);
        self.fields.iter().flat_map(DeclaredField::sources).chain(when).chain(&self.owner).chain(key)
    }

    /// Whether any of that starts there.
    pub fn uses(&self, root: &Root) -> bool {
        self.sources().any(|source| source.has_root(root))
    }
}

impl Hook {
    fn of(spec: &ProbeSpec) -> Result<Self, String> {
        if spec.since.is_some() && spec.tracepoint.is_none() {
            return Err("\"since\" is for a tracepoint; a call has a duration of its own".into());
        }
        match (&spec.function, &spec.tracepoint, &spec.syscall, &spec.uprobe) {
            (Some(typed), None, None, None) => names("function", &typed.0).map(Self::Function),
            (None, Some(typed), None, None) => {
                let since = |keys: &Parameters| -> Result<Since, String> {
                    let [tracepoint, key] = both("since", keys, ["tracepoint", "key"])?;
                    let key: Source = Source::parse(&key).map_err(|cause| format!("since.key: {cause}"))?;
                    Ok(Since { tracepoint: names("tracepoint", &tracepoint)?, key })
                };
                Ok(Self::Tracepoint(names("tracepoint", &typed.0)?, spec.since.as_ref().map(since).transpose()?))
            }
            (None, None, Some(typed), None) => names("syscall", &typed.0.to_lowercase()).map(Self::Syscall),
            (None, None, None, Some(_)) if spec.owner.is_some() => {
                Err("a uprobe's event is always its process's".into())
            }
            (None, None, None, Some(keys)) => {
                let [path, symbol] = both("uprobe", keys, ["path", "symbol"])?;
                if path.contains('/') && !path.starts_with('/') {
                    return Err(format!("uprobe.path: {} is neither absolute nor a file's name", quoted(&path)));
                }
                Ok(Self::Uprobe { path, symbol })
            }
            _ => Err("give exactly one of function, tracepoint, syscall and uprobe".into()),
        }
    }

    fn first_name(&self) -> &str {
        match self {
            Self::Function(names) | Self::Tracepoint(names, _) | Self::Syscall(names) => {
                names.first().map_or("", |it| it)
            }
            Self::Uprobe { symbol, .. } => symbol,
        }
    }

    /// A uprobe's path.
    pub fn file(&self) -> Option<&str> {
        if let Self::Uprobe { path, .. } = self { Some(path) } else { None }
    }
}

/// A tracepoint may come with its group, as tracefs and other tools write it.
fn names(key: &str, typed: &str) -> Result<Vec<String>, String> {
    let name = |typed: &str| {
        let name: &str =
            if key == "tracepoint" { typed.rsplit([':', '/']).next().unwrap_or(typed) } else { typed }.trim();
        let is_valid: bool =
            (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_valid.then(|| name.to_owned()).ok_or_else(|| format!("{key}: {} is not one whole name", quoted(typed)))
    };
    let names: Vec<String> = typed.split('|').map(name).collect::<Result<_, _>>()?;
    at_most(&format!("alternatives in {key}"), names.len(), MAX_ALTERNATIVES).map(|()| names)
}

fn both(path: &str, given: &Parameters, keys: [&str; 2]) -> Result<[String; 2], String> {
    let others = given.keys().filter(|key| !keys.contains(&key.as_str()));
    refuse_unknown(path, &others.map(|key| (key.clone(), true.into())).collect::<BTreeMap<_, _>>(), &keys)?;
    let value = |key: &str| {
        let is_sound = |text: &&str| (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        let text = given.get(key).map(|Scalar(text)| text.trim()).filter(is_sound);
        text.map(String::from).ok_or_else(|| format!("{path}.{key} needs one line of up to {MAX_NAME_BYTES} bytes"))
    };
    Ok([value(keys[0])?, value(keys[1])?])
}

impl When {
    fn parse(typed: &str) -> Result<Self, String> {
        // The same length, so that a place in it is one in the text.
        let masked: String = typed.replace("->", "..").replace(">>", "..");
        let Some(at) = masked.find(['=', '!', '<', '>']) else {
            return Ok(Self { source: Source::parse(typed)?, range: None, is_negated: false });
        };
        let (value, comparison) = typed.split_at(at);
        let number: &str = comparison.trim_start_matches(['=', '!', '<', '>']);
        let expected = || format!("expected one comparison with a number, such as count > 0, not {}", quoted(typed));
        let (operator, number) = (&comparison[..comparison.len() - number.len()], parse_integer(number.trim()));
        let number: i128 = number.ok_or_else(expected)?;
        let range: RangeInclusive<i128> = match operator {
            "=" | "==" | "!=" => number..=number,
            "<" => i128::MIN..=number - 1,
            "<=" => i128::MIN..=number,
            ">" => number + 1..=i128::MAX,
            ">=" => number..=i128::MAX,
            _ => return Err(expected()),
        };
        Ok(Self { source: Source::parse(value)?, range: Some(range), is_negated: operator == "!=" })
    }
}
