//! The fields of events.

/// A key of a gadget's output. Dots lead into nested objects.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub key: &'static str,
    pub help: &'static str,
    /// Set for the fields that a table shows by default.
    pub column_width: Option<u8>,
}

impl Field {
    pub const fn new(key: &'static str, help: &'static str) -> Self {
        Self { key, help, column_width: None }
    }

    pub const fn column(self, width: u8) -> Self {
        Self { column_width: Some(width), ..self }
    }
}
