//! Gadgets that are declared in YAML.
//!
//! `compile` turns a declaration into the plan that one probe follows. It finds each `hooks` entry in the kernel's BTF,
//! walks each path to its `place`, and chooses the reads for its form in `values`. `decode` is the other half of
//! that plan.

mod compile;
mod decode;
mod hooks;
mod listing;
mod place;
mod refused;
#[cfg(test)]
mod tests;
mod user;
mod values;

use std::collections::BTreeMap;

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use compile::for_sample_kernel;
use compile::{Compiled, compile};
use decode::Decoder;
pub use listing::list_hooks;
use parking_lot::Mutex;
use tracelet_core::declaration::{Declaration, Forms};
use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::gadgets::Gadget;

use crate::kernel::btf::Types;
use crate::kernel::{Plain, release_free_memory};
use crate::probe_object;
use crate::tracer::{Implementation, Setup, Testable};

/// By the address of a description, of which there are only so many.
static IMPLEMENTATIONS: Mutex<BTreeMap<usize, Result<&Implementation, String>>> = Mutex::new(BTreeMap::new());

/// Compiles a declaration for the running kernel, after which the gadget can be run. It reads the kernel's BTF.
pub fn install(declaration: &Declaration) -> Result<&'static Gadget, String> {
    let wanted: Vec<String> = compile::wanted_names(declaration);
    let types = Types::of_kernel(wanted.iter().map(String::as_str));
    let compiled = types.map_err(|error| format!("cannot read the kernel's BTF: {error}"));
    let compiled = compiled.and_then(|mut types| compile(declaration, &mut types, &Types::modules()));
    release_free_memory();
    let compiled: Compiled = compiled?;
    let gadget: &Gadget = Gadget::outlined(declaration.outline(&compiled.forms))?;
    let mut known = IMPLEMENTATIONS.lock();
    if !matches!(known.get(&address(gadget)), Some(Ok(_))) {
        known.insert(address(gadget), Ok(Box::leak(Box::new(implement(gadget, compiled)?))));
    }
    Ok(gadget)
}

/// For a declaration that suits another node's kernel, which has given its `forms`. A start here fails with `problem`.
pub fn describe_only(declaration: &Declaration, forms: &Forms, problem: &str) -> Result<&'static Gadget, String> {
    let gadget: &Gadget = Gadget::outlined(declaration.outline(forms))?;
    let problem: String = format!("CustomGadget {:?} does not suit this node's kernel: {problem}", gadget.name);
    IMPLEMENTATIONS.lock().insert(address(gadget), Err(problem));
    Ok(gadget)
}

/// Changes when a module is loaded, which may give a declaration what it lacked.
pub fn loaded_modules() -> Vec<String> {
    Types::modules()
}

pub(super) fn implementation(gadget: &Gadget) -> Option<Result<&'static Implementation, String>> {
    IMPLEMENTATIONS.lock().get(&address(gadget)).cloned()
}

fn address(gadget: &Gadget) -> usize {
    std::ptr::from_ref(gadget).addr()
}

/// It lasts as long as the description.
fn implement(gadget: &'static Gadget, compiled: Compiled) -> Result<Implementation, String> {
    let Compiled { plan, hooks, layouts, uprobes, .. } = compiled;
    let decoder: &Decoder = Box::leak(Box::new(Decoder::new(gadget, layouts).ok_or("its fields have no description")?));
    let has_process: bool = gadget.declared.is_some_and(|declared| declared.outline.has_process);
    let targets: &[_] = user::targets(uprobes).leak();
    Ok(Implementation {
        object: probe_object!("declared"),
        plan: Some(Box::leak(Box::new(Plain(*plan)))),
        hooks: Vec::from_iter(hooks.into_iter().map(compile::Attachment::into_hook)).leak(),
        decode: Some(Box::leak(Box::new(|record: &[u8], event: &mut Event<'_>| decoder.decode(record, event)))),
        testable: Testable {
            placed: decoder.testable().leak(),
            process: has_process.then_some(PID.field()),
            ..Testable::NOTHING
        },
        // Nothing would remove the breakpoints if no agent came back.
        shares_programs: targets.is_empty(),
        outlives_agent: targets.is_empty(),
        handler: Box::leak(Box::new(|_: &mut Setup<'_>| user::handler(targets))),
        handler_bytes: if targets.is_empty() { 0 } else { user::HANDLER_BYTES },
        ..Implementation::of(gadget)
    })
}
