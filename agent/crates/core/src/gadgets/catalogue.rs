//! A cluster's CustomGadgets, as one agent knows them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Gadget, find_gadget};

/// The gadgets that a Trace can name beside the built-in ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalogue {
    /// By name.
    pub entries: BTreeMap<String, Entry>,
    /// Those that are new or edited, and are being compiled. Their Traces wait for that.
    pub pending: BTreeSet<String>,
}

/// One CustomGadget.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its description, or what is wrong with it.
    pub gadget: Result<&'static Gadget, String>,
    /// `spec.namespaces`.
    pub tenants: BTreeSet<String>,
}

impl Catalogue {
    /// One in which any namespace may run this gadget.
    pub fn with(gadget: &'static Gadget) -> Self {
        let entry = Entry { gadget: Ok(gadget), tenants: ["*".into()].into() };
        Self { entries: [(gadget.name.into(), entry)].into(), ..Self::default() }
    }

    /// A built-in gadget, or one of these. `tenant` is the Trace's namespace, unless that is an admin namespace.
    pub fn find(&self, typed: &str, tenant: Option<&str>) -> Result<&'static Gadget, String> {
        find_gadget(typed).or_else(|unknown| {
            let (name, Entry { gadget, tenants }) = self.entries.get_key_value(&key(typed)).ok_or(unknown)?;
            match tenant.filter(|own| !tenants.contains(*own) && !tenants.contains("*")) {
                Some(own) => Err(format!("CustomGadget {name:?} does not have {own:?} among its spec.namespaces")),
                None => gadget.clone().map_err(|cause| format!("CustomGadget {name:?} is not valid: {cause}")),
            }
        })
    }

    /// Whether [`Self::find`] is about to give another answer.
    pub fn is_pending(&self, typed: &str) -> bool {
        self.pending.contains(&key(typed)) && find_gadget(typed).is_err()
    }
}

fn key(typed: &str) -> String {
    typed.trim().to_lowercase()
}
