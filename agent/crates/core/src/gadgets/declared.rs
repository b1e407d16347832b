//! The description of a gadget that is declared in YAML.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::{Gadget, find_gadget};
use crate::declaration::{Form, Outline};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::event::{Field, Key, Type};

/// A description lasts as long as its process, which therefore takes only so many.
const MAX_VERSIONS: usize = 1024;
const MAX_OUTLINE_BYTES: usize = 32 << 10;

crate::fields! {
    pub FIELDS:
    PROBE: Text = "probe", "The name of the probe that has fired", column(12), keyword();
    UNREADABLE: List = "unreadable", "The fields that are absent because their memory could not be read", column(10);
    TRUNCATED: List = "truncated", "The fields that were cut";
}

/// What a declared gadget has beyond its [`Gadget`].
#[derive(Debug)]
pub struct Declared {
    /// What it was made from.
    pub outline: Outline,
    /// With the groups among them.
    fields: Vec<Field>,
}

impl Declared {
    /// The key of one of its fields, or of a part of one. `C` must be the class of the field's form.
    pub fn key<C>(&'static self, name: &str) -> Option<Key<C>> {
        self.fields.iter().find(|field| field.key == name).map(Key::new)
    }
}

impl Gadget {
    /// Equal outlines give the same description.
    pub fn outlined(outline: Outline) -> Result<&'static Self, String> {
        static KNOWN: Mutex<BTreeMap<&Outline, &Gadget>> = Mutex::new(BTreeMap::new());
        outline.check()?;
        if find_gadget(&outline.name).is_ok() {
            return Err(format!("{:?} is the name of a built-in gadget", outline.name));
        }
        crate::messages::at_most(
            "bytes in the description",
            serde_json::json!(outline).to_string().len(),
            MAX_OUTLINE_BYTES,
        )?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let gadget: &Self = match known.get(&outline) {
            Some(gadget) => gadget,
            None if known.len() >= MAX_VERSIONS => {
                return Err(format!("the agent has been given {MAX_VERSIONS} versions of CustomGadgets; restart it"));
            }
            None => {
                let fields: Vec<Field> =
                    outline.fields.iter().flat_map(|(name, it)| parts(name, it.form, &it.help)).collect();
                let declared: &Declared = Box::leak(Box::new(Declared { outline, fields }));
                known.entry(&declared.outline).or_insert(Box::leak(Box::new(describe(declared))))
            }
        };
        let parameters = gadget.check_some_parameters(gadget.default_parameters().unwrap_or(&BTreeMap::new()));
        parameters.map(|()| gadget).map_err(|cause| format!("parameters: {cause}"))
    }

    /// Those that a CustomGadget gives.
    pub fn default_parameters(&self) -> Option<&'static BTreeMap<String, String>> {
        self.declared.map(|declared| &declared.outline.parameters).filter(|parameters| !parameters.is_empty())
    }

    /// Changes with a declared gadget's probes.
    pub fn digest(&self) -> Option<&'static str> {
        self.declared.map(|declared| declared.outline.digest.as_str())
    }
}

fn describe(declared: &'static Declared) -> Gadget {
    let outline: &Outline = &declared.outline;
    let mut own: Vec<Field> = declared.fields.iter().copied().filter(|field| field.kind != Type::Group).collect();
    // The API server keeps no order of keys. What may be long comes last, as in other gadgets' tables.
    own.sort_by_key(|field| field.column_width.is_some_and(|width| width >= 24));
    let with_process = |fields: &[Field]| if outline.has_process { fields.to_vec() } else { Vec::new() };
    let fields: Vec<Field> = [
        with_process(&[PID.field(), COMM.field()]),
        Vec::from_iter((outline.probes.len() > 1).then_some(PROBE.field())),
        own,
        vec![UNREADABLE.field().wide_only(), TRUNCATED.field()],
        with_process(&[TID.field(), UID.field(), GID.field(), MOUNT_NAMESPACE.field()]),
    ]
    .concat();
    Gadget {
        name: &outline.name,
        summary: if outline.summary.is_empty() { "A CustomGadget without a summary." } else { &outline.summary },
        fields: fields.leak(),
        declared: Some(declared),
        ..Gadget::EVENTS
    }
}

/// The field itself, and those within it.
fn parts(name: &str, form: Form, help: &str) -> Vec<Field> {
    let own = |kind: Type| Field::leaked(name, kind, help);
    let part = |part: &str, kind: Type, help: &str| Field::leaked(&format!("{name}.{part}"), kind, help);
    match form {
        Form::Integer => vec![own(Type::Integer).column(6)],
        Form::Bool => vec![own(Type::Flag).column(5)],
        Form::Hex => vec![own(Type::Text).column(10).keyword()],
        Form::Errno => vec![own(Type::Errno).column(3)],
        Form::Nanoseconds => vec![own(Type::Nanoseconds).column(8)],
        Form::Microseconds => vec![own(Type::Microseconds).column(8)],
        Form::Size => vec![own(Type::Bytes).column(7)],
        Form::Enum => vec![own(Type::Text).column(12).keyword()],
        Form::Flags => vec![own(Type::List).column(12).keyword()],
        Form::String | Form::GoString | Form::Path => vec![own(Type::Text).column(24)],
        Form::Bytes => vec![own(Type::Text).column(24).keyword()],
        Form::Socket => vec![
            own(Type::Group),
            part("src", Type::Group, help),
            part("src.addr", Type::Address, "Local address").column(15),
            part("src.port", Type::Integer, "Local port").column(5),
            part("dst", Type::Group, help),
            part("dst.addr", Type::Address, "Remote address").column(15),
            part("dst.port", Type::Integer, "Remote port").column(5),
        ],
        Form::Sockaddr => vec![
            own(Type::Group),
            part("family", Type::Text, "`inet`, `inet6`, `unix`, or another family's number").keyword(),
            part("addr", Type::Address, help).column(15),
            part("port", Type::Integer, "Its port").column(5),
            part("path", Type::Text, "A Unix socket's path; an abstract one begins with `@`").column(12),
        ],
    }
}
