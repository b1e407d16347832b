//! The part of a Trace's `where` that its probe tests. All zeroes let every event pass.
//!
//! It may let too many pass, since the agent tests each event again, but it never rejects one that `where` keeps.

/// How many numbers and addresses of its own a gadget can offer.
pub const NUMBERS: usize = 4;
pub const ADDRESSES: usize = 2;
/// How many gaps, or patterns, one test has.
pub const ALTERNATIVES: usize = 2;
/// How much of a text is read, its NUL included.
pub const TEXT_WORDS: usize = 4;
/// The offset of a number that is a slot's own value.
pub const IN_SLOT: u8 = u8::MAX;

crate::shared! {
    /// The `len` numbers from `start` up, which go on at the lowest after the highest.
    #[derive(Default)]
    pub struct Gap {
        pub start: u64,
        pub len: u64,
    }

    #[derive(Default)]
    pub struct NumberTest {
        pub gaps: [Gap; ALTERNATIVES],
    }

    #[derive(Default)]
    pub struct Pattern {
        pub mask: [u64; TEXT_WORDS],
        pub bits: [u64; TEXT_WORDS],
    }

    /// For a text or an address, as its bytes lie in memory.
    #[derive(Default)]
    pub struct BytesTest {
        pub patterns: [Pattern; ALTERNATIVES],
        pub is_negated: u64,
    }

    #[derive(Default)]
    pub struct Prefilter {
        pub numbers: [NumberTest; NUMBERS],
        pub addresses: [BytesTest; ADDRESSES],
        pub pid: NumberTest,
        pub uid: NumberTest,
        pub gid: NumberTest,
        pub comm: BytesTest,
        pub text: BytesTest,
        /// For a declared gadget: where its record has the numbers, then the addresses, then the text.
        pub places: [Place; 8],
    }

    #[derive(Default)]
    pub struct Place {
        pub slot: u8,
        /// Within the bytes that the slot stands for, where a number has 16 bits; or [`IN_SLOT`].
        pub offset: u8,
    }
}

impl NumberTest {
    #[inline(always)]
    pub fn passes(&self, number: i64) -> bool {
        let is_outside = |gap: &Gap| (number as u64).wrapping_sub(gap.start) >= gap.len;
        is_outside(&self.gaps[0]) && is_outside(&self.gaps[1])
    }
}

impl BytesTest {
    #[inline(always)]
    pub fn passes<const WORDS: usize>(&self, words: &[u64; WORDS]) -> bool {
        let matches = |Pattern { mask, bits }: &Pattern| {
            let mut differing = words.iter().zip(mask).zip(bits).map(|((word, mask), bits)| (word ^ bits) & mask);
            // Most texts differ in their first word. A branch for each word would only add to the verifier's work.
            differing.next() == Some(0) && differing.fold(0, |all, one| all | one) == 0
        };
        (matches(&self.patterns[0]) || matches(&self.patterns[1])) != (self.is_negated != 0)
    }
}
