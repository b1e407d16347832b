//! The Rust values that a decoder can put in a field.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::json::{self, Word};
use super::{Value, class};
use crate::text::lossless;

/// A value that fits the fields of one [`class`]. It stays borrowed unless a reader asks for its field.
pub trait Scalar: json::Value {
    /// The class of the fields that take it.
    type Class;

    /// What reading its JSON would give.
    fn to_value(&self) -> Value;
}

macro_rules! scalars {
    ($($class:ident: $($type:ty),* => $convert:expr;)*) => {$($(
        impl Scalar for $type {
            type Class = class::$class;

            fn to_value(&self) -> Value {
                let convert: fn(&Self) -> Value = $convert;
                convert(self)
            }
        }
    )*)*};
}

scalars! {
    Integer: u8, u16, u32, u64, usize, i32, i64 => |number| Value::Integer(*number as i128);
    Decimal: f64 => |number| Value::Decimal(*number);
    Flag: bool => |flag| Value::Flag(*flag);
    Address: IpAddr => |address| Value::Address(*address);
    Text: Word<'_> => |word| Value::Text(word.0.into());
    Text: str, String, [u8], Vec<u8> => |text| Value::Text(lossless(AsRef::<[u8]>::as_ref(text)));
    Labels: BTreeMap<String, String> => |labels| {
        Value::Object(labels.iter().map(|(key, value)| (key.clone().into(), value.to_value())).collect())
    };
}

impl<S: Scalar + ?Sized> Scalar for &S {
    type Class = S::Class;

    fn to_value(&self) -> Value {
        (**self).to_value()
    }
}
