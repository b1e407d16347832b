//! This machine's registers, as DWARF numbers them.

use gimli::{Register, Vendor};
use tracelet_records::stack::{self, Cursor, REGISTER_WORDS, RegisterPlaces, Rule};

pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");
pub const PLACES: RegisterPlaces = if IS_ARM64 { stack::ARM64 } else { stack::AMD64 };
pub const VENDOR: Vendor = if IS_ARM64 { Vendor::AArch64 } else { Vendor::Default };

pub const SP: Register = Register(if IS_ARM64 { 31 } else { 7 });
pub const FP: Register = Register(if IS_ARM64 { 29 } else { 6 });
/// arm64's link register. On amd64 the return address's number reads as the program counter.
pub const RETURN: Register = Register(if IS_ARM64 { 30 } else { 16 });

/// The place of each of amd64's registers in `struct pt_regs`. On arm64 a register's number is its place.
const AMD64_PLACES: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

/// The rule for a function's first instruction.
pub const AT_ENTRY: Rule = Rule {
    size: if IS_ARM64 { 0 } else { 8 },
    return_offset: if IS_ARM64 { 0 } else { -8 },
    frame_pointer_offset: 0,
    from_frame_pointer_mask: 0,
    return_saved_mask: if IS_ARM64 { 0 } else { -1 },
    return_linked_mask: if IS_ARM64 { -1 } else { 0 },
    frame_pointer_saved_mask: 0,
};

/// What is known of a frame's registers.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub cursor: Cursor,
    /// Only the innermost frame has them.
    pub all: Option<&'a [u64; REGISTER_WORDS]>,
}

impl Registers<'_> {
    pub(super) fn get(&self, register: Register) -> Option<u64> {
        match register {
            SP => Some(self.cursor.sp),
            FP => Some(self.cursor.fp),
            RETURN => Some(if IS_ARM64 { self.cursor.link } else { self.cursor.pc }),
            Register(number) => {
                let place: usize = if IS_ARM64 { number.into() } else { *AMD64_PLACES.get(usize::from(number))? };
                self.all?.get(place).copied()
            }
        }
    }
}
