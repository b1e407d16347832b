//! The event model. An event is typed until a sink writes it.
//!
//! Each field is declared once, with [`fields!`](crate::fields). A decoder hands values to an [`Event`] under
//! those declarations, and the compiler checks each value against its field's [`Type`]. The same decoder then
//! serves every reader: JSON is written straight from the record, and a table or a sort gets [`Value`]s.
//!
//! ```
//! use tracelet_core::event::{Event, Value};
//!
//! tracelet_core::fields! {
//!     pub FIELDS:
//!     PATH: Text = "path", "The file", column(32);
//!     ERR: Errno = "err", "0, or the errno";
//! }
//! let decode = |event: &mut Event<'_>| {
//!     event.put(PATH, "/etc/shadow").put(ERR, 13);
//! };
//!
//! assert_eq!(Event::json(decode), r#"{"path":"/etc/shadow","err":13}"#);
//! assert_eq!(Event::value(decode).get(ERR), Some(&Value::Integer(13)));
//! ```

pub mod common;
pub mod context;
mod field;
pub mod identity;
pub mod json;
pub mod network;
mod scalar;
mod value;
mod writer;

pub use field::{Field, Key, Type, Vocabulary, class};
pub use scalar::Scalar;
pub use value::Value;
pub use writer::Event;
