//! Wording that many messages share.

use std::fmt::Write as _;

/// `value` in double quotes with Go's escapes, which the Trace API's error messages use.
pub fn quoted(value: &str) -> String {
    let mut text = String::from('"');
    for character in value.chars() {
        match character {
            '"' | '\\' => text.extend(['\\', character]),
            '\n' => text.push_str("\\n"),
            '\r' => text.push_str("\\r"),
            '\t' => text.push_str("\\t"),
            '\0'..='\x1f' | '\x7f' => drop(write!(text, "\\x{:02x}", u32::from(character))),
            _ if character.is_control() => drop(write!(text, "\\u{:04x}", u32::from(character))),
            _ => text.push(character),
        }
    }
    text.push('"');
    text
}

/// The candidate that is most like `typed`, whatever the letter case.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed, &candidate.to_lowercase());
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// The bytes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Bytes as text. One that is not UTF-8 becomes the four characters `\xNN`, as it does in JSON.
pub fn lossless(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

/// Output is UTF-8 by construction; this checks without trusting that.
pub fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_escapes_what_a_terminal_would_act_on() {
        assert_eq!(quoted("a\"b\\\n\x1b\u{9b}é"), r#""a\"b\\\n\x1b\u009bé""#);
    }

    #[test]
    fn nearest_finds_a_shortened_or_mistyped_name() {
        assert_eq!(nearest("proto", ["pid", "protocol"]), Some("protocol"));
        assert_eq!(nearest("ExecSnop", ["opensnoop", "execsnoop"]), Some("execsnoop"));
        assert_eq!(nearest("x", []), None);
    }
}
