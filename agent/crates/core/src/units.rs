//! Durations and sizes as people type them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::messages::quoted;

/// The longest duration that is accepted: a year.
pub const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads `30s`, `1h30m`, `1.5m`, `2 days` or a bare number of seconds, in any letter case.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let typed = text.trim().to_lowercase();
    let parsed = match typed.parse::<f64>() {
        Ok(seconds) => SignedDuration::try_from_secs_f64(seconds),
        Err(_) => typed.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())),
    };
    let signed = parsed.map_err(|_| format!("{} is not a duration such as 30s, 5m or 1h30m", quoted(text)))?;
    Duration::try_from(signed)
        .ok()
        .filter(|duration| (Duration::from_millis(1)..=MAX_DURATION).contains(duration))
        .ok_or_else(|| format!("{} is not between 1ms and 365 days", quoted(text)))
}

/// Reads a duration of any length that has its unit, such as `250us` or `0s`.
pub(crate) fn parse_nanoseconds(text: &str) -> Option<i128> {
    let span: Span = text.trim().to_lowercase().parse().ok()?;
    Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos())
}

/// Reads a number of `unit`s, or a duration that is a whole number of them.
pub(crate) fn parse_count_of(unit: Duration, text: &str) -> Option<u64> {
    text.trim().parse().ok().or_else(|| {
        let nanoseconds: u128 = parse_nanoseconds(text)?.try_into().ok()?;
        nanoseconds.is_multiple_of(unit.as_nanos()).then(|| (nanoseconds / unit.as_nanos()).try_into().ok())?
    })
}

/// A duration in the form that [`parse_duration`] reads.
pub fn format_duration(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{signed:#}").replace(' ', "")
}

/// Reads a number of bytes, with an optional `Ki`, `Mi`, `Gi`, `k`, `M` or `G`, and `B`.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let typed = text.trim().to_lowercase();
    let typed = typed.strip_suffix('b').unwrap_or(&typed);
    let digits = typed.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let factor = match typed.strip_prefix(digits) {
        Some("") => Some(1),
        Some("ki") => Some(1 << 10),
        Some("mi") => Some(1 << 20),
        Some("gi") => Some(1 << 30),
        Some("k") => Some(1_000),
        Some("m") => Some(1_000_000),
        Some("g") => Some(1_000_000_000),
        _ => None,
    };
    let number = digits.trim().parse::<u64>().ok();
    number
        .zip(factor)
        .and_then(|(number, factor)| number.checked_mul(factor))
        .ok_or_else(|| format!("{} is not a size such as 65536, 256Ki or 4Mi", quoted(text)))
}

/// A whole number of up to 64 bits and a sign: `80`, `0x50` or `0o644`.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    let (sign, digits): (i128, &str) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (radix, digits): (u32, &str) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        // Some read a leading zero as octal, and some do not.
        [b'0', _, ..] => return None,
        _ => (10, digits),
    };
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, seconds) in
            [("30", 30), (" 30S ", 30), ("1.5m", 90), ("5M", 300), ("5 min", 300), ("1h30m", 5400), ("2d", 172_800)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)));
        }
    }

    #[test]
    fn durations_that_would_never_end_or_never_begin_are_refused() {
        for text in ["", "0", "0s", "-5s", "5m ago", "inf", "nan", "1e30", "400d", "1y"] {
            let error = parse_duration(text).unwrap_err();
            assert!(error.starts_with(&format!("{text:?} is not")), "{error}");
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        assert_eq!(parse_bytes("4096"), Ok(4096));
        assert_eq!(parse_bytes("256Ki"), Ok(256 << 10));
        assert_eq!(parse_bytes(" 4 MiB"), Ok(4 << 20));
        assert_eq!(parse_bytes("100k"), Ok(100_000));
        for text in ["", "Mi", "-1", "4Xi", "99999999999999999Gi"] {
            assert!(parse_bytes(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_formatted_duration_reads_back(millis in 1..=MAX_DURATION.as_secs() * 1000) {
            let duration = Duration::from_millis(millis);
            prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }

        #[test]
        fn any_text_is_refused_or_in_range(text in "[-+0-9.e dhmsKMiBµ]{0,24}") {
            let _ = parse_bytes(&text);
            if let Ok(duration) = parse_duration(&text) {
                prop_assert!(!duration.is_zero() && duration <= MAX_DURATION);
            }
        }
    }
}
