//! Rust and C++ symbols as their programmers wrote them.

use std::fmt;
use std::fmt::Write;

use super::cpp;

/// A short symbol can expand to gigabytes.
pub const MAX_BYTES: usize = 512;

/// Stops the demangler once it is full.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.get(..text.floor_char_boundary(MAX_BYTES - self.0.len())).unwrap_or_default();
        self.0.push_str(fitting);
        if fitting.len() == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Without Rust's hash or C++'s parameters and template arguments, and cut at 512 bytes.
pub fn demangle(symbol: &str) -> String {
    let mut name = Bounded(String::new());
    // An error leaves what was written up to it.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let _ = write!(name, "{rust:#}");
    } else if let Some(cpp) = cpp::qualified_name(symbol) {
        let _ = name.write_str(&cpp);
    }
    if name.0.is_empty() {
        let _ = name.write_str(symbol);
    }
    name.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn rust_and_cpp_are_demangled_and_others_left_alone() {
        assert_eq!(demangle("_ZN4shop4cart5total17h0123456789abcdefE"), "shop::cart::total");
        assert_eq!(demangle("_ZN4Shop4Cart5totalEid"), "Shop::Cart::total");
        assert_eq!(["main", "i", "net/http.(*conn).serve"].map(demangle), ["main", "i", "net/http.(*conn).serve"]);
        assert_eq!(demangle(&"é".repeat(999)).len(), MAX_BYTES);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_symbol_gives_a_bounded_name(symbol in "_[ZR][NIEST_0-9a-cPF]{0,200}") {
            prop_assert!((1..=MAX_BYTES).contains(&demangle(&symbol).len()));
        }
    }
}
