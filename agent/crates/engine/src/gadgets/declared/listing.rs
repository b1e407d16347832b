//! The hooks that a declaration can name on this machine.

use anyhow::Context as _;
use regex::RegexBuilder;
use tracelet_core::check::ListedHook;
use tracelet_core::messages::at_most;

use super::hooks::{self, TRACEPOINT_CALLER};
use super::refused;
use crate::kernel::btf::{TypeId, Types};

const MAX_PATTERN_BYTES: usize = 256;

/// Those whose names match `pattern`, in which `*` stands for any text and `?` for one letter. A kind and a colon may
/// come before it.
pub fn list_hooks(pattern: &str) -> anyhow::Result<Vec<ListedHook>> {
    at_most("bytes in the pattern", pattern.len(), MAX_PATTERN_BYTES).map_err(anyhow::Error::msg)?;
    let pattern: &str = pattern.trim().trim_matches(['\'', '"']);
    let pattern: String = if pattern.contains(':') { pattern.into() } else { format!("*:{pattern}") };
    let expression: String = regex::escape(&pattern).replace(r"\*", ".*").replace(r"\?", ".");
    let matcher = RegexBuilder::new(&format!("^{expression}$")).case_insensitive(true).build()?;
    let is_wanted = |kind: &str, name: &str| matcher.is_match(&format!("{kind}:{name}"));

    let calls: Vec<&str> = hooks::syscalls().filter(|name| is_wanted("syscall", name)).collect();
    let wanted: Vec<String> = calls.iter().flat_map(|name| hooks::syscall_functions(name)).collect();
    let mut types =
        Types::of_kernel(wanted.iter().map(String::as_str).chain(["pt_regs"])).context("reading the kernel's BTF")?;
    let call = |name: &&str| {
        let arguments = hooks::syscall(name, &types)?.arguments.into_iter().map(|argument| argument.name).collect();
        Some(ListedHook {
            kind: "syscall".into(),
            name: (*name).into(),
            arguments,
            result: Some("long".into()),
            module: None,
        })
    };
    let mut listed: Vec<ListedHook> = calls.iter().filter_map(call).collect();
    listed.extend(functions(&types, 1, None, &is_wanted));
    let first: TypeId = types.next_id();
    for module in Types::modules() {
        let own = types.with_module(&module, |types| Some(functions(types, first, Some(&module), &is_wanted)));
        listed.extend(own.into_iter().flatten().filter(|hook| hook.kind == "function"));
    }
    listed.sort_by(|one, other| (&one.name, &one.kind).cmp(&(&other.name, &other.kind)));
    listed.dedup_by(|one, other| (&one.name, &one.kind) == (&other.name, &other.kind));
    Ok(listed)
}

fn functions(
    types: &Types,
    first: TypeId,
    module: Option<&str>,
    is_wanted: &dyn Fn(&str, &str) -> bool,
) -> Vec<ListedHook> {
    let hook = |(function, id): (&str, TypeId)| {
        let tracepoint: Option<&str> = function.strip_prefix(TRACEPOINT_CALLER);
        let (kind, name): (&str, &str) = tracepoint.map_or(("function", function), |name| ("tracepoint", name));
        let prototype =
            (is_wanted(kind, name) && refused::reason(name).is_none()).then(|| types.prototype_of(id))??;
        let argument = |(name, id): &(&str, TypeId)| format!("{} {name}", types.spelled(*id)).replace("* ", "*");
        Some(ListedHook {
            kind: kind.into(),
            name: name.into(),
            arguments: prototype.parameters.iter().skip(tracepoint.iter().len()).map(argument).collect(),
            result: (tracepoint.is_none() && prototype.result != 0).then(|| types.spelled(prototype.result)),
            module: module.map(String::from),
        })
    };
    types.functions(first).filter_map(hook).collect()
}
