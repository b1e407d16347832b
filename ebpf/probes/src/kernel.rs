//! Reading kernel objects whose layout is known only at load time.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use tracelet_records::layout::{ABSENT, Question};
use zerocopy::FromBytes;

#[doc(hidden)]
#[macro_export]
macro_rules! ask {
    ($kind:ident, $subject:expr, $required:expr) => {
        $crate::kernel::answer(
            &const { $crate::records::layout::Question::new($crate::records::layout::$kind, $subject, $required) },
        )
    };
}

/// The offset of `"type.field.inner"`; `|` joins alternatives. Without it, the program is not loaded.
#[macro_export]
macro_rules! field {
    ($subject:expr) => {
        $crate::ask!(OFFSET, $subject, true)
    };
}

/// As [`field!`], but `None` where the kernel lacks it. The verifier skips the branch not taken.
#[macro_export]
macro_rules! optional_field {
    ($subject:expr) => {
        $crate::kernel::present($crate::ask!(OFFSET, $subject, false))
    };
}

/// Whether the one-bit field `"type.field"` of an object is set. False where the kernel lacks it.
#[macro_export]
macro_rules! is_set {
    ($object:expr, $subject:expr) => {
        $crate::kernel::present($crate::ask!(BIT_OFFSET, $subject, false))
            .is_some_and(|bit| $object.read::<u8>(bit / 8) >> (bit % 8) & 1 == 1)
    };
}

/// The size of a kernel type.
#[macro_export]
macro_rules! type_size {
    ($subject:expr) => {
        $crate::ask!(SIZE, $subject, true)
    };
}

/// The value of `"enum.NAME"`, if the kernel has it.
#[macro_export]
macro_rules! enum_value {
    ($subject:expr) => {
        $crate::kernel::present($crate::ask!(ENUM_VALUE, $subject, false))
    };
}

/// How many parameters a kernel function (or `btf_trace_<tracepoint>`, plus one) has, if it exists.
#[macro_export]
macro_rules! parameter_count {
    ($subject:expr) => {
        $crate::kernel::present($crate::ask!(PARAMETER_COUNT, $subject, false))
    };
}

#[doc(hidden)]
#[inline(always)]
pub fn answer(question: &'static Question) -> u32 {
    // SAFETY: a valid reference. Volatile, or the compiler would use the placeholder.
    unsafe { core::ptr::read_volatile(&question.answer) }
}

#[doc(hidden)]
#[inline(always)]
pub fn present(answer: u32) -> Option<u32> {
    (answer != ABSENT).then_some(answer)
}

/// The address of a kernel object. Reads through a bad address give zeroes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Object(pub usize);

impl Object {
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn non_null(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    /// The member that is embedded at this offset.
    #[inline(always)]
    pub fn at(self, offset: u32) -> Self {
        Self(self.0 + offset as usize)
    }

    /// A plain load: a tenth of the cost of [`Self::read`]. The verifier allows it where it knows the
    /// pointer's type (hook arguments, the current task, and what [`Self::follow`] reaches from them).
    /// The portable build has no such types, so there it is a read.
    #[inline(always)]
    pub fn load<T: FromBytes>(self, offset: u32) -> T {
        if cfg!(feature = "portable") {
            return self.read(offset);
        }
        // SAFETY: the verifier proves the access, and the kernel turns a fault into zeroes.
        unsafe { core::ptr::read_volatile(self.at(offset).0 as *const T) }
    }

    /// [`Self::load`] of a pointer.
    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.load(offset))
    }

    /// [`Self::follow`] for a member that the kernel marks `__rcu`. In a kernel built with clang the mark is in
    /// the BTF, and the verifier then refuses to use the pointer before it was compared with null.
    #[inline(always)]
    pub fn follow_rcu(self, offset: u32) -> Option<Self> {
        self.follow(offset).non_null()
    }

    /// A read through a helper, which works on any address.
    #[inline(always)]
    pub fn read<T: FromBytes>(self, offset: u32) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper checks the address and writes zeroes when it fails, and any bytes are a valid `T`.
        // Not looking at its result spares the verifier a branch for each read.
        unsafe {
            bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, self.at(offset).0 as _);
            value.assume_init()
        }
    }

    /// [`Self::read`] of a pointer.
    #[inline(always)]
    pub fn read_pointer(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    /// The struct that embeds this one at `offset`. Only [`Self::read`] works on the result.
    #[inline(always)]
    pub fn container(self, offset: u32) -> Self {
        Self(self.0.wrapping_sub(offset as usize))
    }
}
