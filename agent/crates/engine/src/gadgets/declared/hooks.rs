//! Finds a probe's hook in the kernel, with its arguments and where those are.

use tracelet_core::declaration::{Hook, Width};
use tracelet_core::messages::quoted;
use tracelet_core::text::nearest;
use tracelet_records::declared::{NONE, word};
use tracelet_records::syscall::capture;

use crate::gadgets::decode::syscall_name;
use crate::gadgets::syscall::signatures;
use crate::kernel::btf::{Prototype, TypeId, Types};

const IS_ARM64: bool = cfg!(target_arch = "aarch64");
/// The registers of arguments, as places in `struct pt_regs`.
const C_REGISTERS: &[u8] = if IS_ARM64 { &[0, 1, 2, 3, 4, 5, 6, 7] } else { &[14, 13, 12, 11, 9, 8] };
const GO_REGISTERS: &[u8] =
    if IS_ARM64 { &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] } else { &[10, 5, 11, 14, 13, 9, 8, 7, 6] };
const SYSCALL_REGISTERS: [&str; 6] = ["di", "si", "dx", "r10", "r8", "r9"];
/// Calls whose function has another name.
const SYSCALL_FUNCTIONS: [(&str, &str); 6] = [
    ("stat", "newstat"),
    ("fstat", "newfstat"),
    ("lstat", "newlstat"),
    ("uname", "newuname"),
    ("sendfile", "sendfile64"),
    ("umount2", "umount"),
];
/// The highest that either architecture has is far below this.
const SYSCALL_NUMBERS: i64 = 1024;
/// A larger struct is passed in memory.
const LARGEST_ARGUMENT_BYTES: u32 = 16;
pub const TRACEPOINT_CALLER: &str = "__traceiter_";
const TRACEPOINT_TYPE: &str = "btf_trace_";

/// What is known of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Typed(TypeId),
    Integer(Width),
    /// A pointer to a string.
    Text,
    Unknown,
}

#[derive(Clone)]
pub struct Argument {
    pub name: String,
    pub kind: Kind,
    /// As in a `Read`.
    pub word: u8,
    pub register: u8,
    /// For a syscall, whose function has its caller's registers as its only argument.
    pub offset: Option<u32>,
}

/// A hook that the kernel has.
#[derive(Clone)]
pub struct Signature {
    /// The function or the tracepoint.
    pub target: String,
    pub arguments: Vec<Argument>,
    /// `None` for `void`.
    pub result: Option<Kind>,
    pub words: u8,
    /// Whether its pointers lead into the process.
    pub is_user: bool,
    pub is_go: bool,
}

/// All that [`find`] may ask the BTF for.
pub fn type_names(hook: &Hook) -> Vec<String> {
    match hook {
        Hook::Function(names) => names.clone(),
        Hook::Tracepoint(names, since) => {
            let all = names.iter().chain(since.iter().flat_map(|since| &since.tracepoint));
            all.flat_map(|name| [TRACEPOINT_TYPE, TRACEPOINT_CALLER].map(|prefix| format!("{prefix}{name}"))).collect()
        }
        Hook::Syscall(names) => names.iter().flat_map(|name| syscall_functions(name)).collect(),
        Hook::Uprobe { .. } => Vec::new(),
    }
}

pub fn find(hook: &Hook, types: &Types) -> Option<Signature> {
    match hook {
        Hook::Function(names) => names.iter().find_map(|name| Some(of_function(name, &types.prototype(name)?, types))),
        Hook::Tracepoint(names, _) => tracepoint(names, types),
        Hook::Syscall(names) => names.iter().find_map(|name| syscall(name, types)),
        Hook::Uprobe { symbol, .. } => Some(of_user_function(symbol)),
    }
}

/// Why [`find`] has found nothing.
pub fn absence(hook: &Hook, types: &Types) -> String {
    let functions = || types.functions(1).map(|(name, _)| name);
    let (kind, names, known, cause): (&str, &[String], Vec<&str>, &str) = match hook {
        Hook::Function(names) => {
            ("function", names, functions().collect(), " (it may be inlined, or its module not loaded)")
        }
        Hook::Tracepoint(names, _) => {
            ("tracepoint", names, functions().filter_map(|name| name.strip_prefix(TRACEPOINT_CALLER)).collect(), "")
        }
        Hook::Syscall(names) => {
            ("syscall", names, syscalls().filter(|name| !names.iter().any(|it| it == name)).collect(), "")
        }
        Hook::Uprobe { .. } => return String::new(),
    };
    let first: &str = names.first().map_or("", |name| name);
    if let Some(call) =
        first.strip_prefix("sys_enter_").or(first.strip_prefix("sys_exit_")).or(first.strip_prefix("sys_"))
    {
        return format!("there is no {kind} {}; did you mean syscall: {call}?", quoted(first));
    }
    let nearest: &str = nearest(first, known).unwrap_or_default();
    format!("this kernel has no {kind} {}{cause}; did you mean {nearest:?}?", quoted(&names.join("|")))
}

fn of_function(name: &str, prototype: &Prototype<'_>, types: &Types) -> Signature {
    let returns_in_memory: bool = types.bytes_of(prototype.result).is_some_and(|bytes| bytes > LARGEST_ARGUMENT_BYTES);
    // On amd64, the first register then holds the address for the result.
    let registers: &[u8] = &C_REGISTERS[usize::from(returns_in_memory && !IS_ARM64)..];
    let mut next: u8 = 0;
    let argument = |&(name, id): &(&str, TypeId)| {
        let bytes: u32 = types.bytes_of(id).unwrap_or(8);
        let word: u8 = if bytes > LARGEST_ARGUMENT_BYTES || next >= word::ARGUMENTS { NONE } else { next };
        next = word.saturating_add(bytes.min(LARGEST_ARGUMENT_BYTES).div_ceil(8) as u8);
        // A struct of which only half would fit into the last register is passed on the stack.
        let own: Option<&[u8]> = registers.get(usize::from(word)..usize::from(next));
        let register: u8 = own.and_then(<[u8]>::first).copied().unwrap_or(NONE);
        Argument { name: name.into(), kind: Kind::Typed(id), word, register, offset: None }
    };
    let arguments: Vec<Argument> = prototype.parameters.iter().map(argument).collect();
    let kind: Kind = if returns_in_memory { Kind::Unknown } else { Kind::Typed(prototype.result) };
    let result: Option<Kind> = (prototype.result != 0).then_some(kind);
    Signature { target: name.into(), arguments, result, words: next, is_user: false, is_go: false }
}

pub fn tracepoint(names: &[String], types: &Types) -> Option<Signature> {
    names.iter().find_map(|name| {
        // The typedef has no names of parameters. Both have one of their own before the tracepoint's.
        let typedef: Prototype<'_> = types.prototype(&format!("{TRACEPOINT_TYPE}{name}"))?;
        let named: Prototype<'_> = types.prototype(&format!("{TRACEPOINT_CALLER}{name}")).unwrap_or(typedef);
        let argument = |(word, &(name, id)): (u8, &(&str, TypeId))| Argument {
            name: name.into(),
            kind: Kind::Typed(id),
            word,
            register: NONE,
            offset: None,
        };
        let arguments: Vec<Argument> =
            (0..word::ARGUMENTS).zip(named.parameters.iter().skip(1)).map(argument).collect();
        let words = arguments.len() as u8;
        Some(Signature { target: name.clone(), arguments, result: None, words, is_user: false, is_go: false })
    })
}

/// Those of this architecture.
pub fn syscalls() -> impl Iterator<Item = &'static str> {
    (0..SYSCALL_NUMBERS).filter_map(|number| syscall_name(number, false))
}

/// That of a call without arguments may be known only by the last.
pub fn syscall_functions(name: &str) -> [String; 2] {
    let own: &str = SYSCALL_FUNCTIONS.iter().find(|(call, _)| *call == name).map_or(name, |(_, function)| function);
    [if IS_ARM64 { "__arm64_sys_" } else { "__x64_sys_" }, "__do_sys_"].map(|prefix| format!("{prefix}{own}"))
}

pub fn syscall(name: &str, types: &Types) -> Option<Signature> {
    syscalls().find(|known| *known == name)?;
    let takes_registers = |function: &String| types.prototype(function).is_some_and(|it| it.parameters.len() == 1);
    let target: String = syscall_functions(name).into_iter().find(takes_registers)?;
    let argument = |(index, known): (u32, signatures::Argument)| {
        let is_int: bool =
            ["fd", "pid", "sig"].iter().any(|part| known.name.contains(part)) || known.name.starts_with("flag");
        let kind: Kind = match known.capture {
            Some(capture::STRING) => Kind::Text,
            _ if is_int && !known.is_pointer => Kind::Integer(Width { bits: 32, is_signed: true }),
            _ => Kind::Unknown,
        };
        let offset: u32 = if IS_ARM64 {
            types.offset("pt_regs.regs")? + index * 8
        } else {
            types.offset(&format!("pt_regs.{}", SYSCALL_REGISTERS.get(index as usize)?))?
        };
        Some(Argument { name: known.name.into(), kind, word: 0, register: C_REGISTERS[0], offset: Some(offset) })
    };
    let arguments: Vec<Argument> = (0..).zip(signatures::arguments(name)).map(argument).collect::<Option<_>>()?;
    let result = Some(Kind::Integer(Width { bits: 64, is_signed: true }));
    Some(Signature { target, arguments, result, words: 1, is_user: true, is_go: false })
}

fn of_user_function(symbol: &str) -> Signature {
    // A C compiler's copies of a function have a dot too.
    let is_copy = |part: &str| ["constprop", "isra", "part", "cold", "llvm", "lto_priv"].contains(&part);
    let is_go: bool = symbol.contains('.') && !symbol.starts_with("_Z") && !symbol.split('.').skip(1).any(is_copy);
    let argument =
        |&register: &u8| Argument { name: String::new(), kind: Kind::Unknown, word: NONE, register, offset: None };
    let arguments: Vec<Argument> = if is_go { GO_REGISTERS } else { C_REGISTERS }.iter().map(argument).collect();
    Signature { target: symbol.into(), arguments, result: Some(Kind::Unknown), words: 0, is_user: true, is_go }
}
