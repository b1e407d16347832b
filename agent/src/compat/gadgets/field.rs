//! A field without a type.

use tracelet_core::event;

#[deprecated(note = "use `tracelet_core::fields!`")]
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub key: &'static str,
    pub help: &'static str,
    pub column_width: Option<u8>,
}

impl Field {
    pub const fn new(key: &'static str, help: &'static str) -> Self {
        Self { key, help, column_width: None }
    }

    pub const fn column(self, width: u8) -> Self {
        Self { column_width: Some(width), ..self }
    }

    pub(super) const fn of(typed: event::Field) -> Self {
        Self { key: typed.key, help: typed.help, column_width: typed.column_width }
    }

    pub(super) const fn all<const N: usize>(typed: &[event::Field]) -> [Self; N] {
        let (mut fields, mut index) = ([Self::new("", ""); N], 0);
        while index < N {
            fields[index] = Self::of(typed[index]);
            index += 1;
        }
        fields
    }
}
