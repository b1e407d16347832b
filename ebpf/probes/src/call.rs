//! The arguments and the result of a hooked function or tracepoint, however the program is attached.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::helpers::generated::bpf_get_func_ret;
use aya_ebpf::maps::LruHashMap;

use crate::{Object, select};

/// No exit probe reads a later argument.
const SAVED: usize = 5;
/// Twice the calls of one function that a kretprobe can follow at one time.
const SAVED_CALLS: u32 = 8192;

/// Places in `struct pt_regs`, in words.
#[cfg(bpf_target_arch = "x86_64")]
pub mod register {
    pub const ARGUMENTS: [usize; 6] = [14, 13, 12, 11, 9, 8];
    pub const RESULT: usize = 10;
    pub const STACK: usize = 19;
    pub const GO_ARGUMENTS: [usize; 3] = [10, 5, 11];
    pub const GOROUTINE: usize = 1;
    /// A return pops its address.
    pub const POPPED_BYTES: u64 = 8;
}

#[cfg(bpf_target_arch = "aarch64")]
pub mod register {
    pub const ARGUMENTS: [usize; 6] = [0, 1, 2, 3, 4, 5];
    pub const RESULT: usize = 0;
    pub const STACK: usize = 31;
    pub const GO_ARGUMENTS: [usize; 3] = [0, 1, 2];
    pub const GOROUTINE: usize = 28;
    pub const POPPED_BYTES: u64 = 0;
}

/// Every uprobe must call this in its outermost function.
///
/// From Linux 6.13 on, amd64 gives each program one stack for each CPU, although a uprobe's can be preempted by another run
/// of itself. That overwrites its pointers and crashes the kernel. A program with a tail call stays on the task's stack,
/// even if the call is never reached.
#[inline(always)]
pub fn keep_own_stack() {
    // SAFETY: the call is always skipped, as the verifier sees too.
    unsafe { core::arch::asm!("{0} = 0", "if {0} == 0 goto +1", "call 12", out(reg) _, options(nostack)) };
}

/// What the kernel hands to a program.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(*mut c_void);

impl Context {
    /// For a program that aya's attributes declare.
    #[inline(always)]
    pub fn of(pointer: *mut c_void) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// The verifier wants the offset in the instruction itself, and the compiler would merge two loads that
    /// differ only in it.
    #[inline(always)]
    fn word(self, index: usize) -> u64 {
        macro_rules! load {
            ($($index:literal)*) => {
                match index {
                    $($index => {
                        let word: u64;
                        // SAFETY: the verifier checks the access.
                        unsafe {
                            core::arch::asm!(
                                "{0} = *(u64 *)({1} + {2})",
                                lateout(reg) word, in(reg) self.0, const $index * 8,
                                options(nostack, readonly),
                            );
                        }
                        word
                    })*
                    _ => 0,
                }
            };
        }
        load!(0 1 2 3 4 5 8 9 10 11 12 13 14 19 28 31)
    }
}

/// Known at compile time, so only one way of reading remains.
#[derive(Clone, Copy)]
enum Arguments {
    /// An array, which an exit probe's result follows.
    Words,
    Registers {
        first: usize,
    },
    Saved([u64; SAVED]),
}

#[derive(Clone, Copy)]
pub struct Call {
    context: Context,
    arguments: Arguments,
}

impl Call {
    #[inline(always)]
    pub fn of_words(context: Context) -> Self {
        Self { context, arguments: Arguments::Words }
    }

    #[inline(always)]
    pub fn of_kprobe(context: Context, first: usize) -> Self {
        Self { context, arguments: Arguments::Registers { first } }
    }

    #[inline(always)]
    pub fn of_kretprobe(context: Context, saved: [u64; SAVED]) -> Self {
        Self { context, arguments: Arguments::Saved(saved) }
    }

    #[inline(always)]
    pub fn arg<T: FromWord>(self, index: usize) -> T {
        T::from_word(match self.arguments {
            Arguments::Words => self.context.word(index),
            Arguments::Registers { first } => self.context.word(register::ARGUMENTS[first + index]),
            Arguments::Saved(saved) => saved[index],
        })
    }

    /// In a probe on a Go function. Its first result is where its first argument was.
    #[inline(always)]
    pub fn go_arg(self, index: usize) -> u64 {
        self.context.word(register::GO_ARGUMENTS[index])
    }

    /// In a probe on a Go function: the address of the running goroutine.
    #[inline(always)]
    pub fn goroutine(self) -> u64 {
        self.context.word(register::GOROUTINE)
    }

    /// In a kprobe or a uprobe.
    #[inline(always)]
    pub fn stack_pointer(self) -> u64 {
        self.context.word(register::STACK)
    }

    /// The result of a function that has this many parameters in every kernel.
    #[inline(always)]
    pub fn result_after<T: FromWord>(self, parameters: usize) -> T {
        T::from_word(self.context.word(match self.arguments {
            Arguments::Words => parameters,
            _ => register::RESULT,
        }))
    }

    /// The result of any function. The direct build needs Linux 5.17 for it.
    #[inline(always)]
    pub fn result<T: FromWord>(self) -> T {
        let Arguments::Words = self.arguments else { return T::from_word(self.context.word(register::RESULT)) };
        let mut word: u64 = 0;
        // SAFETY: the program's context, and room for the value.
        unsafe { bpf_get_func_ret(self.context.0, &raw mut word) };
        T::from_word(word)
    }
}

impl EbpfContext for Call {
    #[inline(always)]
    fn as_ptr(&self) -> *mut c_void {
        self.context.0
    }
}

/// The type of an argument or a result. The bits above a narrow one mean nothing.
pub trait FromWord {
    fn from_word(word: u64) -> Self;
}

macro_rules! from_word {
    ($($type:ty)*) => {$(
        impl FromWord for $type {
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                word as Self
            }
        }
    )*};
}

from_word!(u8 u32 i32 u64 i64 usize);

impl FromWord for Object {
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        Self(word as usize)
    }
}

/// The arguments of calls in progress, by hook and stack pointer, which tells apart both tasks and nested calls.
#[repr(transparent)]
pub struct SavedArguments(LruHashMap<[u64; 2], [u64; SAVED]>);

impl SavedArguments {
    pub const fn empty() -> Self {
        Self(LruHashMap::with_max_entries(SAVED_CALLS, 0))
    }

    #[inline(always)]
    pub fn save(&self, context: Context, hook: u64) {
        let Some(origin) = select::current_cgroup() else { return };
        let call = Call::of_kprobe(context, 0);
        let arguments: [u64; SAVED] = [call.arg(0), call.arg(1), call.arg(2), call.arg(3), call.arg(4)];
        let key: [u64; 2] = [hook, context.word(register::STACK) + register::POPPED_BYTES];
        if self.0.insert(&key, &arguments, BPF_ANY.into()).is_err() {
            origin.count_lost();
        }
    }

    #[inline(always)]
    pub fn take(&self, context: Context, hook: u64) -> Option<[u64; SAVED]> {
        let key: [u64; 2] = [hook, context.word(register::STACK)];
        // SAFETY: copied at once.
        let arguments: [u64; SAVED] = *unsafe { self.0.get(&key) }?;
        let _ = self.0.remove(&key);
        Some(arguments)
    }
}

/// Declares the map that `#[exit]` needs in the portable build.
#[macro_export]
macro_rules! saved_arguments {
    () => {
        #[cfg(feature = "portable")]
        #[aya_ebpf::macros::map]
        static SAVED_ARGUMENTS: $crate::call::SavedArguments = $crate::call::SavedArguments::empty();
    };
}
