//! The kinds of place where a program is attached.

use tracelet_probes::records::declared::{NONE, Probe, noting};

/// A whole word, since older verifiers forget a constant that is narrower once it is on the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Site(usize);

impl Site {
    /// The entry and the return of a kernel function.
    pub const START: Self = Self(0);
    pub const END: Self = Self(1);
    /// A tracepoint, and the earlier one since which it measures.
    pub const POINT: Self = Self(2);
    pub const SINCE: Self = Self(3);
    /// In a process's function: its entry, a return, and a jump that may be a tail call.
    pub const ENTER: Self = Self(4);
    pub const LEAVE: Self = Self(5);
    pub const JUMP: Self = Self(6);

    #[inline(always)]
    pub fn is_user(self) -> bool {
        self.0 >= Self::ENTER.0
    }

    /// Whether its context is `struct pt_regs`, and not an array of the arguments.
    #[inline(always)]
    pub fn has_registers(self) -> bool {
        self.is_user() || (cfg!(feature = "portable") && self.0 <= Self::END.0)
    }

    /// Whether it leaves a note, and no event.
    #[inline(always)]
    pub fn opens(self, probe: &Probe) -> bool {
        self == Self::SINCE || (probe.at_return != 0 && (self == Self::START || self == Self::ENTER))
    }

    #[inline(always)]
    pub fn takes_note(self, probe: &Probe) -> bool {
        let is_noted: bool = probe.noting == noting::ALWAYS || (probe.noting != noting::NEVER && self.has_registers());
        (self == Self::POINT && probe.key != NONE) || (is_noted && (self == Self::END || self.0 >= Self::LEAVE.0))
    }
}
