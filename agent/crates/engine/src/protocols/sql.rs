//! Statements without their literals. Wherever the end of a literal is in doubt, the rest of the statement goes too.

use rustc_hash::FxHashMap;

use super::Exchange;
use super::exchange::{PATH_BYTES, Protocol};

/// How much of a statement is read.
pub(super) const STATEMENT_BYTES: usize = 8192;
/// For the prepared statements of one connection.
const PREPARED_BYTES: usize = 128 << 10;
const PREPARED_OVERHEAD: usize = 96;

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// Whether this could be the start of a statement.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_whitespace() || *byte >= b' ')
}

/// Puts `?` for each literal and a space for each comment.
pub(super) fn mask(mut text: &[u8], protocol: Protocol) -> Vec<u8> {
    let (mut masked, is_mysql): (Vec<u8>, bool) = (Vec::new(), protocol == Protocol::Mysql);
    let run = |text: &[u8], goes_on: fn(u8) -> bool| 1 + text[1..].iter().take_while(|&&byte| goes_on(byte)).count();
    let mut is_in_code_comment: bool = false;
    while masked.len() < PATH_BYTES {
        let (length, replacement): (usize, Option<u8>) = match *text {
            [] => break,
            [0..=b' ', ..] => (1, Some(b' ')),
            [b'-', b'-', ..] if !is_mysql => (run(text, |byte| !b"\n\r".contains(&byte)), Some(b' ')),
            [b'-', b'-', 0..=b' ' | 0x7f, ..] => (run(text, |byte| byte != b'\n'), Some(b' ')),
            [b'#', ..] if is_mysql => (run(text, |byte| byte != b'\n'), Some(b' ')),
            // MySQL runs what such a comment holds, so a literal within it may have the comment's end.
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if is_mysql => {
                is_in_code_comment = true;
                let mark: usize = if text[2] == b'M' { 3 } else { 2 };
                (mark + run(&text[mark..], |byte| byte.is_ascii_digit()), Some(b' '))
            }
            [b'*', b'/', ..] if std::mem::take(&mut is_in_code_comment) => (2, Some(b' ')),
            [b'/', b'*', ..] => (comment(text, !is_mysql), Some(b' ')),
            [b'\'', ..] => (quoted(text, None), Some(b'?')),
            [b'e' | b'E', b'\'', ..] if !is_mysql => (1 + quoted(&text[1..], Some(true)), Some(b'?')),
            [b'b' | b'B' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => (1 + quoted(&text[1..], None), Some(b'?')),
            [b'"', ..] if is_mysql => (quoted(text, None), Some(b'?')),
            [b'"', ..] => (quoted(text, Some(false)), None),
            [b'`', ..] if is_mysql => (quoted(text, Some(false)), None),
            [b'$', ..] if !is_mysql && let Some(length) = dollar_quoted(text) => (length, Some(b'?')),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                (run(text, |byte| is_word(byte) || byte == b'.'), Some(b'?'))
            }
            [first, ..] if is_word(first) => (run(text, is_word), None),
            _ => (1, None),
        };
        let token: &[u8];
        (token, text) = text.split_at(length.min(text.len()));
        match replacement {
            Some(b' ') if masked.last().is_none_or(|&last| last == b' ') => {}
            Some(byte) => masked.push(byte),
            None => masked.extend_from_slice(token),
        }
    }
    masked.truncate(masked.trim_ascii_end().len().min(PATH_BYTES));
    masked
}

/// Its length. `escapes` says whether a backslash escapes, and is `None` where that depends on the server's settings.
fn quoted(text: &[u8], escapes: Option<bool>) -> usize {
    let (quote, mut at): (u8, usize) = (text[0], 1);
    while let Some(rest) = text.get(at..) {
        at += match *rest {
            [] => break,
            [b'\\', next, ..] if escapes.is_none() && next == quote => break,
            // In some encodings a backslash may also be the second half of a character.
            [0x80..=0xff, b'\\', ..] if escapes.is_none() => break,
            [b'\\', _, ..] if escapes != Some(false) => 2,
            [first, second, ..] if first == quote && second == quote => 2,
            [first, ..] if first == quote => return at + 1,
            _ => 1,
        };
    }
    text.len()
}

fn comment(text: &[u8], nests: bool) -> usize {
    let (mut depth, mut at): (usize, usize) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.get(at..at + 2) {
            Some(b"*/") => (depth - 1, at + 2),
            Some(b"/*") if nests => (depth + 1, at + 2),
            Some(_) => (depth, at + 1),
            None => return text.len(),
        };
    }
    at
}

/// The length of `$tag$...$tag$`. `None` for a parameter, such as `$1`.
fn dollar_quoted(text: &[u8]) -> Option<usize> {
    let end: usize = 1 + text[1..].iter().position(|&byte| byte == b'$' || !is_word(byte))?;
    let (tag, rest) = text.split_at(end + 1);
    (text[end] == b'$' && !text[1].is_ascii_digit())
        .then(|| memchr::memmem::find(rest, tag).map_or(text.len(), |start| start + 2 * tag.len()))
}

/// A masked statement with one `?` for each list of values and of rows.
pub(super) fn fold(masked: &[u8]) -> Vec<u8> {
    let (mut folded, mut rest): (Vec<u8>, &[u8]) = (Vec::with_capacity(masked.len()), masked);
    while let Some(&first) = rest.split_off_first() {
        let digits: usize =
            if first == b'$' { rest.iter().take_while(|byte| byte.is_ascii_digit()).count() } else { 0 };
        rest = &rest[digits..];
        folded.push(if digits > 0 { b'?' } else { first });
        let repeats: [(&[u8], usize); 4] = [(b"?, ?", 3), (b"?,?", 2), (b"(?), (?)", 5), (b"(?),(?)", 4)];
        if let Some(b'?' | b')') = folded.last()
            && let Some((_, extra)) = repeats.iter().find(|(repeat, _)| folded.ends_with(repeat))
        {
            folded.truncate(folded.len() - extra);
        }
    }
    folded
}

/// Gives an exchange a masked statement, and its first word as the method.
pub(super) fn describe(exchange: &mut Exchange, masked: Vec<u8>) {
    let verb: Option<&[u8]> = masked.split(|byte| !byte.is_ascii_alphabetic()).find(|word| !word.is_empty());
    exchange.set_method(verb.unwrap_or(b"QUERY"));
    exchange.path = masked;
}

/// The masked statements that a connection has prepared, by name.
#[derive(Default)]
pub(super) struct Prepared {
    by_name: FxHashMap<Box<[u8]>, Box<[u8]>>,
    memory: usize,
}

impl Prepared {
    pub fn insert(&mut self, name: &[u8], masked: &[u8]) {
        self.remove(name);
        if self.memory < PREPARED_BYTES {
            self.memory += name.len() + masked.len() + PREPARED_OVERHEAD;
            self.by_name.insert(name.into(), masked.into());
        }
    }

    pub fn remove(&mut self, name: &[u8]) {
        self.memory -= self.by_name.remove(name).map_or(0, |masked| name.len() + masked.len() + PREPARED_OVERHEAD);
    }

    /// Describes an exchange that executes one.
    pub fn describe(&self, exchange: &mut Exchange, name: &[u8]) {
        match self.by_name.get(name) {
            Some(masked) => describe(exchange, masked.to_vec()),
            None => (exchange.method, exchange.path, exchange.is_incomplete) = (b"EXECUTE".into(), Vec::new(), true),
        }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn masked(text: &str, protocol: Protocol) -> String {
        String::from_utf8_lossy(&mask(text.as_bytes(), protocol)).into()
    }

    #[test]
    fn postgres_statements_lose_their_literals_and_comments() {
        for (text, expected) in [
            (
                "SELECT a1,\n  \"b 2\" FROM t WHERE c = 'it''s' AND d>-1.5e3 ",
                "SELECT a1, \"b 2\" FROM t WHERE c = ? AND d>-?",
            ),
            ("/* a /* 'b */ c */ SELECT $1, $$it's$$, $x$ $$ $x$ -- d\n+ 2", "SELECT $1, ?, ? + ?"),
            (r"SELECT E'a\'b', x'1F', date'2020', a#b, 'c\d' e", "SELECT ?, ?, date?, a#b, ? e"),
            (r"SELECT 'c:\', 'secret'", "SELECT ?"),
            ("SELECT 'cut off", "SELECT ?"),
            ("SELECT -- a\r'first\nsecret'", "SELECT ?"),
        ] {
            assert_eq!(masked(text, Protocol::Postgres), expected);
        }
    }

    #[test]
    fn mysql_statements_lose_theirs() {
        for (text, expected) in [
            (
                "select `a'1` from t where b=\"x\" and c=0x1F # d\n and e--1",
                "select `a'1` from t where b=? and c=? and e--?",
            ),
            (r"SET a='\\', b='it\'s secret'", "SET a=?, b=?"),
            ("/* /* */ DO $a$ -- 'b", "DO $a$"),
            ("/*!40101 SET a='b*/secret' */ /*M!100100,c=1*/", "SET a=? ,c=?"),
        ] {
            assert_eq!(masked(text, Protocol::Mysql), expected);
        }
    }

    #[test]
    fn lists_of_any_length_have_one_route() {
        let route = |text: &str| String::from_utf8(fold(text.as_bytes())).unwrap();
        assert_eq!(route("SELECT ? FROM t WHERE a IN ($1, $2,$30)"), "SELECT ? FROM t WHERE a IN (?)");
        assert_eq!(route("INSERT INTO t (a, b) VALUES (?, ?), (?,?),(?, ?)"), "INSERT INTO t (a, b) VALUES (?)");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn no_string_shows_however_it_is_escaped_or_cut(
            values in prop::collection::vec(r#"[Z'"`\\$#*/ \n-]{0,8}"#, 1..4), style in 0..3, cut in 0_usize..80,
        ) {
            let escape = |value: &String| match style {
                0 => value.replace('\'', "''"),
                1 => value.replace('\\', r"\\").replace('\'', r"\'"),
                _ => value.replace('\\', r"\\").replace('\'', "''"),
            };
            let text: String = values.iter().map(|value| format!("a='{}' and ", escape(value))).collect();
            for protocol in [Protocol::Postgres, Protocol::Mysql] {
                let shown = masked(&text[..text.len().min(cut)], protocol);
                prop_assert!(!shown.contains('Z'), "{text} gives {shown}");
            }
        }
    }
}
