//! Questions about the running kernel's types, which a probe asks and the loader answers.
//!
//! rustc emits no CO-RE relocations. Instead each question is a constant in the object's read-only
//! data. The loader finds it by its marker and writes the answer before loading, so the verifier
//! sees a constant.

pub const MARKER: [u8; 8] = *b"\x7fTL-ask\x01";
pub const SUBJECT_BYTES: usize = 110;
/// The answer to an optional question that this kernel cannot answer.
pub const ABSENT: u32 = u32::MAX;

/// The byte offset of `type.field.inner`.
pub const OFFSET: u8 = 0;
/// The size of `type`.
pub const SIZE: u8 = 1;
/// The value of `enum.NAME`.
pub const ENUM_VALUE: u8 = 2;
/// How many parameters `function` has.
pub const PARAMETER_COUNT: u8 = 3;
/// The offset of `type.field` in bits.
pub const BIT_OFFSET: u8 = 4;

crate::shared! {
    pub struct Question {
        pub marker: [u8; 8],
        pub answer: u32,
        pub kind: u8,
        pub required: u8,
        /// Alternatives are joined by `|`. A type in a kernel module has the prefix `module/`.
        pub subject: [u8; SUBJECT_BYTES],
    }
}

impl Question {
    pub const fn new(kind: u8, subject: &str, required: bool) -> Self {
        let mut text = [0; SUBJECT_BYTES];
        text.split_at_mut(subject.len()).0.copy_from_slice(subject.as_bytes());
        Self { marker: MARKER, answer: ABSENT, kind, required: required as u8, subject: text }
    }
}
