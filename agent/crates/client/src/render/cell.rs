//! How a value reads in a table, by the type of its field.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracelet_core::event::{Type, Value};
use tracelet_core::gadgets::ebpftop::{HOLDER_COMM, HOLDER_PID};
use tracelet_core::gadgets::traceloop::{PARAMETER_CONTENT, PARAMETER_DECODED, PARAMETER_NAME, PARAMETER_VALUE};
use tracelet_core::text::quoted;

const DURATION_UNITS: [(&str, u64); 6] =
    [("ns", 1), ("µs", 1000), ("ms", 1_000_000), ("s", 1_000_000_000), ("m", 60_000_000_000), ("h", 3_600_000_000_000)];
const SIZE_UNITS: [(&str, u64); 5] = [("B", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30), ("TiB", 1 << 40)];

pub struct Style {
    pub zone: TimeZone,
    /// Whether a person reads the table. A program that reads it from a pipe gets plain numbers and unquoted words.
    pub for_people: bool,
}

impl Style {
    pub fn cell(&self, kind: Type, value: &Value) -> String {
        let typed: Option<String> = match kind {
            Type::Time => self.time(value),
            Type::Objects => {
                Some(joined(value, |item| name_and_value(item, self.for_people).unwrap_or_else(|| plain(item))))
            }
            _ if !self.for_people => None,
            Type::Nanoseconds => value.as_integer().map(|number| scaled(number, &DURATION_UNITS)),
            Type::Microseconds => {
                value.as_integer::<u64>().map(|number| scaled(number.saturating_mul(1000), &DURATION_UNITS))
            }
            Type::Bytes => value.as_integer().map(|number| scaled(number, &SIZE_UNITS)),
            Type::Errno => value.as_integer().and_then(errno_name).map(String::from),
            Type::Arguments => Some(joined(value, |argument| quoted_if_needed(plain(argument)))),
            _ => None,
        };
        typed.unwrap_or_else(|| plain(value))
    }

    fn time(&self, value: &Value) -> Option<String> {
        let time = Timestamp::from_nanosecond(value.as_integer::<i64>()?.into()).ok()?;
        Some(self.zone.to_datetime(time).strftime("%H:%M:%S%.3f").to_string())
    }
}

/// A value without regard to its field's type.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Flag(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Decimal(number) => format!("{number:.3}"),
        Value::Address(address) => address.to_string(),
        Value::Text(text) => text.clone(),
        Value::List(_) => joined(value, plain),
        Value::Object(members) => {
            members.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(",")
        }
    }
}

fn joined(list: &Value, word: impl Fn(&Value) -> String) -> String {
    list.items().iter().map(word).collect::<Vec<_>>().join(" ")
}

/// A syscall's parameter, an ancestor, or a process that holds a BPF program.
fn name_and_value(item: &Value, for_people: bool) -> Option<String> {
    let decoded: Option<&Value> = item.get_in_item(PARAMETER_DECODED).filter(|_| for_people);
    let content: Option<&Value> = item.get_in_item(PARAMETER_CONTENT).or(decoded).or(item.get_in_item(PARAMETER_VALUE));
    let (name, value) = item
        .get_in_item(PARAMETER_NAME)
        .zip(content)
        .or(item.get_in_item(HOLDER_COMM).zip(item.get_in_item(HOLDER_PID)))?;
    Some(format!("{}={}", plain(name), plain(value)))
}

/// In the largest unit that it reaches, with a decimal below ten of that unit.
fn scaled(number: u64, units: &[(&str, u64)]) -> String {
    let tenths = |size: u64| (u128::from(number) * 10 + u128::from(size) / 2) / u128::from(size);
    let whole = |size: u64| (u128::from(number) + u128::from(size) / 2) / u128::from(size);
    // 999.6 µs rounds to a whole millisecond, so the unit is chosen after rounding in the one below.
    let reaches = |pair: &&[(&str, u64)]| whole(pair[0].1) * u128::from(pair[0].1) >= pair[1].1.into();
    let Some(&(unit, size)) = units.windows(2).rfind(reaches).map(|pair| &pair[1]).or(units.first()) else {
        return number.to_string();
    };
    match tenths(size) {
        0 => "0".into(),
        tenths @ ..100 if tenths % 10 != 0 => format!("{}.{}{unit}", tenths / 10, tenths % 10),
        _ => format!("{}{unit}", whole(size)),
    }
}

/// Linux's name, whatever system this program runs on.
fn errno_name(number: i32) -> Option<&'static str> {
    syscalls::Errno::new(number.checked_abs()?).name()
}

fn quoted_if_needed(argument: String) -> String {
    let is_special = |character: char| character.is_whitespace() || character.is_control() || "\"'".contains(character);
    if argument.is_empty() || argument.contains(is_special) { quoted(&argument) } else { argument }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cells<const N: usize>(for_people: bool, kind: Type, values: [serde_json::Value; N]) -> [String; N] {
        values.map(|value| Style { zone: TimeZone::UTC, for_people }.cell(kind, &value.into()))
    }

    #[test]
    fn durations_and_sizes_take_the_largest_unit_that_they_reach() {
        let times = [0_u64, 850, 1000, 1540, 999_499, 999_600, 49_294_285, 9_960_000_000, 90_000_000_000, u64::MAX]
            .map(|n| json!(n));
        assert_eq!(
            cells(true, Type::Nanoseconds, times),
            ["0", "850ns", "1µs", "1.5µs", "999µs", "1ms", "49ms", "10s", "1.5m", "5124096h"]
        );
        assert_eq!(cells(true, Type::Microseconds, [json!(49_294)]), ["49ms"]);
        let sizes = [1023_i64, 1024, 122_880, 3 << 29, -1].map(|n| json!(n));
        assert_eq!(cells(true, Type::Bytes, sizes), ["1023B", "1KiB", "120KiB", "1.5GiB", "-1"]);
    }

    #[test]
    fn an_errno_of_either_sign_has_its_linux_name() {
        let numbers = [2, -2, 111, 0, 4000, i32::MIN].map(|n| json!(n));
        assert_eq!(cells(true, Type::Errno, numbers), ["ENOENT", "ENOENT", "ECONNREFUSED", "0", "4000", "-2147483648"]);
    }

    #[test]
    fn arguments_are_quoted_where_they_would_run_together() {
        let lines = [json!(["a b", "c"]), json!(["a", "b", "c"]), json!(["", "it's", "\"", "x\n"])];
        assert_eq!(cells(true, Type::Arguments, lines), [r#""a b" c"#, "a b c", r#""" "it's" "\"" "x\n""#]);
    }

    #[test]
    fn a_pipe_gets_plain_numbers_and_words() {
        assert_eq!(cells(false, Type::Nanoseconds, [json!(49_294_285)]), ["49294285"]);
        assert_eq!(cells(false, Type::Errno, [json!(-2)]), ["-2"]);
        assert_eq!(cells(false, Type::Arguments, [json!(["a b", "c"])]), ["a b c"]);
    }

    #[test]
    fn labels_are_labels_whatever_their_keys() {
        assert_eq!(
            cells(false, Type::Labels, [json!({"addr": "x", "name": "a", "value": "b"})]),
            ["addr=x,name=a,value=b"]
        );
    }
}
