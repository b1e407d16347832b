//! Events and their fields.

pub mod common;
mod field;
pub mod json;
pub mod network;

pub use field::Field;
