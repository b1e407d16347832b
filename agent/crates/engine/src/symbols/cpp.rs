//! The qualified name in a C++ symbol, by the Itanium ABI's grammar, with template arguments left out.
//!
//! It reads each byte once. `cpp_demangle` backtracks without a limit, so with it a pod's symbol of a few
//! hundred bytes can take all the time and memory there is.

const MAX_DEPTH: u32 = 128;

/// Code, spelling, and the number of operands in an expression; 0 if they have a form of their own.
#[rustfmt::skip]
const OPERATORS: &[(&str, &str, u8)] = &[
    ("nw", " new", 0), ("na", " new[]", 0), ("dl", " delete", 1), ("da", " delete[]", 1), ("aw", " co_await", 1),
    ("ps", "+", 1), ("ng", "-", 1), ("ad", "&", 1), ("de", "*", 1), ("co", "~", 1), ("nt", "!", 1),
    ("pl", "+", 2), ("mi", "-", 2), ("ml", "*", 2), ("dv", "/", 2), ("rm", "%", 2),
    ("an", "&", 2), ("or", "|", 2), ("eo", "^", 2), ("ls", "<<", 2), ("rs", ">>", 2),
    ("pL", "+=", 2), ("mI", "-=", 2), ("mL", "*=", 2), ("dV", "/=", 2), ("rM", "%=", 2),
    ("aN", "&=", 2), ("oR", "|=", 2), ("eO", "^=", 2), ("lS", "<<=", 2), ("rS", ">>=", 2),
    ("eq", "==", 2), ("ne", "!=", 2), ("lt", "<", 2), ("gt", ">", 2), ("le", "<=", 2), ("ge", ">=", 2),
    ("ss", "<=>", 2), ("aa", "&&", 2), ("oo", "||", 2), ("aS", "=", 2), ("cm", ",", 2), ("pp", "++", 1),
    ("mm", "--", 1), ("pm", "->*", 2), ("pt", "->", 2), ("ix", "[]", 2), ("cl", "()", 0), ("qu", "?", 3),
];

const STANDARD_CLASSES: &[(&str, &str)] = &[
    ("Sa", "allocator"),
    ("Sb", "basic_string"),
    ("Ss", "string"),
    ("Si", "istream"),
    ("So", "ostream"),
    ("Sd", "iostream"),
];

/// `None` if the symbol is not C++, or has a part that is not known here before its name ends.
pub fn qualified_name(symbol: &str) -> Option<String> {
    let mut reader = Reader { rest: symbol.strip_prefix("_Z")?, text: String::new(), depth: 0 };
    reader.function()?;
    let clone = reader.rest.split_once('.').map(|(_, suffix)| format!(" [clone .{suffix}]"));
    Some(reader.text + &clone.unwrap_or_default())
}

struct Reader<'a> {
    rest: &'a str,
    text: String,
    depth: u32,
}

type Rule<'a> = fn(&mut Reader<'a>) -> Option<()>;

impl<'a> Reader<'a> {
    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_any(&mut self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.take(prefix))
    }

    fn take_bytes(&mut self, count: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> &'a str {
        self.take_bytes(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    /// A number, in any of the grammar's bases, and the `_` after it.
    fn index(&mut self) -> Option<&'a str> {
        let digits = self.take_while(u8::is_ascii_alphanumeric);
        self.take("_").then_some(digits)
    }

    fn identifier(&mut self) -> Option<&'a str> {
        let length = self.take_while(u8::is_ascii_digit).parse().ok()?;
        self.take_bytes(length)
    }

    fn nested(&mut self, rule: Rule<'a>) -> Option<()> {
        self.depth = (self.depth < MAX_DEPTH).then_some(self.depth + 1)?;
        rule(self)?;
        self.depth -= 1;
        Some(())
    }

    fn skip(&mut self, rule: Rule<'a>) -> Option<()> {
        let length = self.text.len();
        self.nested(rule)?;
        self.text.truncate(length);
        Some(())
    }

    /// Up to the `E` that ends it. Each rule takes a byte or fails.
    fn skip_list(&mut self, rule: Rule<'a>) -> Option<()> {
        // A member function's type may end in `&` or `&&`.
        while !self.take_any(&["E", "RE", "OE"]) {
            self.skip(rule)?;
        }
        Some(())
    }

    fn function(&mut self) -> Option<()> {
        if self.take_any(&["TW", "TH"]) {
            self.text += "thread-local access to ";
        } else if self.take("GTt") {
            self.text += "transaction clone of ";
        } else if self.take_any(&["Tc", "T"]) {
            self.rest.starts_with(['h', 'v']).then_some(())?;
            self.text += "thunk to ";
            while self.rest.starts_with(['h', 'v']) {
                let offsets = if self.rest.starts_with('v') { 2 } else { 1 };
                (0..offsets).try_for_each(|_| self.index().map(drop))?;
            }
        }
        self.name()
    }

    fn name(&mut self) -> Option<()> {
        if self.take("Z") {
            return self.local_name();
        }
        let is_qualified = self.take("N");
        if is_qualified {
            self.take_while(|byte| b"rVKROH".contains(byte));
        }
        if self.take("St") {
            self.text += "std::";
        }
        let mut class = self.component("")?;
        while is_qualified && !self.take("E") {
            self.text += "::";
            class = self.component(class)?;
            // After a variable whose initialiser holds a lambda.
            self.take("M");
        }
        Some(())
    }

    fn local_name(&mut self) -> Option<()> {
        self.nested(Self::name)?;
        self.skip_list(Self::data_type)?;
        self.text += "::";
        if self.take("d") {
            self.index()?;
        }
        self.nested(Self::name)?;
        // A discriminator tells apart entities of the same name in one function.
        if self.take("__") {
            self.index()?;
        } else if self.take("_") {
            self.take_bytes(1)?;
        }
        Some(())
    }

    /// Writes what stands between two `::`, and returns the name that its constructors have.
    fn component(&mut self, class: &'a str) -> Option<&'a str> {
        // Internal linkage.
        self.take("L");
        let mut own = "";
        if self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            own = self.identifier()?;
            self.text += if own.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { own };
        } else if let Some((_, name)) = STANDARD_CLASSES.iter().find(|(code, _)| self.take(code)) {
            own = name;
            self.text.extend(["std::", name]);
        } else if self.take_any(&["C1", "C2", "C3", "C4", "C5"]) {
            self.text += class;
        } else if self.take_any(&["CI1", "CI2"]) {
            self.skip(Self::data_type)?;
            self.text += class;
        } else if self.take_any(&["D0", "D1", "D2", "D4", "D5"]) {
            self.text.extend(["~", class]);
        } else if self.take("Ul") {
            self.skip_list(Self::data_type)?;
            own = "lambda";
            self.numbered(own)?;
        } else if self.take("Ut") {
            own = "unnamed type";
            self.numbered(own)?;
        } else if self.take_any(&["DT", "Dt"]) {
            self.skip_list(Self::expression)?;
            self.text += "?";
        } else if self.take_any(&["S", "T"]) {
            // Refers to an earlier part, which is not kept.
            self.index()?;
            self.text += "?";
        } else {
            self.operator()?;
        }
        while self.take("B") {
            self.identifier()?;
        }
        if self.take("I") {
            self.skip_list(Self::argument)?;
            self.text += if self.text.ends_with('<') { " <>" } else { "<>" };
        }
        Some(own)
    }

    fn numbered(&mut self, what: &str) -> Option<()> {
        let number = match self.index()? {
            "" => 1,
            digits => u64::from(digits.parse::<u32>().ok()?) + 2,
        };
        self.text += &format!("{{{what}#{number}}}");
        Some(())
    }

    fn operator(&mut self) -> Option<()> {
        self.text += "operator";
        if self.take("cv") {
            self.text += if self.rest.starts_with('b') { " bool" } else { " (conversion)" };
            self.skip(Self::data_type)
        } else if self.take("li") {
            self.identifier().map(|suffix| self.text.extend(["\"\" ", suffix]))
        } else {
            OPERATORS.iter().find(|(code, ..)| self.take(code)).map(|(_, spelling, _)| self.text += spelling)
        }
    }

    fn argument(&mut self) -> Option<()> {
        if self.take_any(&["J", "I"]) {
            self.skip_list(Self::argument)
        } else if self.take("X") {
            self.skip_list(Self::expression)
        } else if self.take("Tn") {
            self.skip(Self::data_type)
        } else if self.rest.starts_with('L') {
            self.expression()
        } else {
            self.data_type()
        }
    }

    fn data_type(&mut self) -> Option<()> {
        while self.take_any(&["r", "V", "K", "P", "R", "O", "C", "G", "Dp", "Do"]) {}
        if self.take("F") {
            self.skip_list(Self::data_type)
        } else if self.take_any(&["A", "Dv"]) {
            if self.take_while(u8::is_ascii_digit).is_empty() && !self.rest.starts_with('_') {
                self.skip(Self::expression)?;
            }
            self.take("_").then(|| self.skip(Self::data_type))?
        } else if self.take("M") {
            (0..2).try_for_each(|_| self.skip(Self::data_type))
        } else if self.take("DF") {
            self.take_while(u8::is_ascii_digit);
            self.take_bytes(1).map(drop)
        } else if self.take("u") {
            self.name()
        } else {
            match self.rest.as_bytes() {
                [b'D', b'T' | b't', ..] => self.name(),
                [b'D', b'a'..=b'z', ..] => self.take_bytes(2).map(drop),
                [b'a'..=b'z', ..] => self.take_bytes(1).map(drop),
                _ => self.name(),
            }
        }
    }

    /// The forms that are usual in template arguments and `enable_if`.
    fn expression(&mut self) -> Option<()> {
        while self.take_any(&["sp", "sZ", "sz", "gs"]) {}
        if self.take_any(&["L_Z", "LZ"]) {
            self.skip(Self::name)?;
            self.skip_list(Self::data_type)
        } else if self.take("L") {
            self.skip(Self::data_type)?;
            self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_lowercase());
            self.take("E").then_some(())
        } else if self.take_any(&["fp", "fL"]) {
            self.index().map(drop)
        } else if self.take_any(&["st", "at"]) {
            self.skip(Self::data_type)
        } else if self.take("sr") {
            if self.rest.starts_with(|first: char| first.is_ascii_digit()) {
                self.skip_list(Self::name)?;
            } else {
                self.skip(Self::data_type)?;
            }
            self.skip(Self::name)
        } else if self.take_any(&["cl", "il"]) {
            self.skip_list(Self::expression)
        } else if self.take("dt") {
            (0..2).try_for_each(|_| self.skip(Self::expression))
        } else if let Some((.., operands)) = OPERATORS.iter().find(|(code, _, count)| *count > 0 && self.take(code)) {
            (0..*operands).try_for_each(|_| self.skip(Self::expression))
        } else {
            self.name()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_name_is_read() {
        for (symbol, name) in [
            ("_Z4mainv", "main"),
            ("_ZL6helperi.cold", "helper [clone .cold]"),
            ("_ZNK4Shop4Cart5labelB5cxx11Ev", "Shop::Cart::label"),
            ("_ZN12_GLOBAL__N_14CartD2Ev", "(anonymous namespace)::Cart::~Cart"),
            ("_ZNSt6vectorIN4Shop4ItemESaIS1_EEC2Ev", "std::vector<>::vector"),
            ("_ZNSt5arrayIPFviELm3EE4fillEv", "std::array<>::fill"),
            ("_ZNSo5flushEv", "std::ostream::flush"),
            ("_ZStlsIcEvT_", "std::operator<< <>"),
            ("_ZNK4CartcvbEv", "Cart::operator bool"),
            ("_ZZN4Cart4sortEvENKUliE0_clEi", "Cart::sort::{lambda#2}::operator()"),
            ("_ZZ4sortvENUliE_D2Ev", "sort::{lambda#1}::~lambda"),
            ("_ZN4CallIXadL_Z4workiEEE3runEv", "Call<>::run"),
            ("_ZThn16_N4Cart3addEi", "thunk to Cart::add"),
            ("_ZTv0_n24_N4CartD0Ev", "thunk to Cart::~Cart"),
        ] {
            assert_eq!(qualified_name(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn broken_symbols_have_no_name() {
        for symbol in ["main", "_Z", "_Z9short", "_Z1é", "_ZN4Cart", "_Z99999999999999999999999a", "_ZTV4Cart"] {
            assert_eq!(qualified_name(symbol), None, "{symbol}");
        }
    }

    /// A reader that backtracks never finishes the first, and one without a depth limit overflows its stack.
    #[test]
    fn unclosed_nesting_is_given_up() {
        for opening in ["St3fooI", "S_I", "F", "J", "Z", "XadL_Z1fI", "A1_"] {
            for depth in [18, 100_000] {
                assert_eq!(qualified_name(&format!("_Z1fI{}", opening.repeat(depth))), None);
            }
        }
    }
}
