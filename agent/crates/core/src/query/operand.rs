//! Reads the values of a comparison in the form of its field.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use syscalls::Errno;

use super::condition::{Network, Test, TextMatch};
use super::syntax::{Literal, Mistake, Operator, Term};
use super::{FieldPath, compile};
use crate::event::{Type, Vocabulary};
use crate::messages::quoted;
use crate::parameters::parse_flag;
use crate::units::{parse_bytes, parse_integer, parse_nanoseconds};

const HIGHEST_ERRNO: i32 = 600;

pub(super) fn test_of(path: &FieldPath, term: &Term<'_>) -> Result<Test, Mistake> {
    let ((operator_at, operator), kind) = (term.operator, path.kind());
    let is_textual: bool = matches!(operator, Operator::Regex | Operator::Prefix | Operator::Suffix);
    let order: Option<RangeInclusive<Ordering>> = order_of(operator);
    let [first, others @ ..] = &term.values[..] else { return Err((operator_at, "expected a value".into())) };
    if let Some(second) = others.first().filter(|_| order.is_some()) {
        return Err((second.at, "only == != ^= and $= take alternatives".into()));
    }
    // An empty value is mostly a variable that was not set, and would match everything.
    let may_be_empty = |value: &Literal| operator == Operator::Equal && (value.is_quoted || others.is_empty());
    if let Some(empty) = term.values.iter().find(|value| value.text.is_empty() && !may_be_empty(value)) {
        return Err((empty.at, "expected a value".into()));
    }
    let refusal = |operators: &str| Err((operator_at, format!("{} takes only {operators}", path.name())));
    match kind {
        Type::Objects | Type::Group => {
            Err((term.name.0, format!("{0} holds objects; name a member of theirs, as in {0}.<member>", path.name())))
        }
        Type::Flag if operator != Operator::Equal => refusal("== and !="),
        Type::Flag => each(term, |text| parse_flag(text).ok_or("true or false".into())).map(Test::Flags),
        Type::Address | Type::Addresses if order.is_some() => refusal("== != ~ !~ ^= and $="),
        Type::Address | Type::Addresses if !is_textual => each(term, network).map(Test::Networks),
        Type::Address | Type::Addresses | Type::Text | Type::List | Type::Arguments | Type::Stack | Type::Labels => {
            text_test(path.field.vocabulary, term, first, order)
        }
        _ if is_textual => refusal("== != < <= > and >="),
        Type::Decimal => {
            let numbers = each(term, |text| text.parse().ok().filter(|n: &f64| n.is_finite()).ok_or("a number".into()));
            Ok(Test::Decimals(order.unwrap_or(Ordering::Equal..=Ordering::Equal), numbers?))
        }
        _ => Ok(Test::Integers(each(term, |text| integers(kind, operator, text))?.concat())),
    }
}

/// How a value that passes compares with the operand.
fn order_of(operator: Operator) -> Option<RangeInclusive<Ordering>> {
    match operator {
        Operator::Less => Some(Ordering::Less..=Ordering::Less),
        Operator::AtMost => Some(Ordering::Less..=Ordering::Equal),
        Operator::Greater => Some(Ordering::Greater..=Ordering::Greater),
        Operator::AtLeast => Some(Ordering::Equal..=Ordering::Greater),
        _ => None,
    }
}

/// The error of `read` is what it expected.
fn each<T>(term: &Term<'_>, read: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, Mistake> {
    let read = |Literal { at, text, .. }: &Literal| {
        read(text).map_err(|expected| (*at, format!("expected {expected}, not {}", quoted(text))))
    };
    term.values.iter().map(read).collect()
}

fn text_test(
    vocabulary: Vocabulary,
    term: &Term<'_>,
    first: &Literal,
    order: Option<RangeInclusive<Ordering>>,
) -> Result<Test, Mistake> {
    let how: TextMatch = match (term.operator.1, order) {
        (_, Some(order)) => return Ok(Test::Order(order, first.text.clone())),
        (Operator::Regex, _) => {
            let regex = compile(&first.text, vocabulary != Vocabulary::Free).map_err(|cause| (first.at, cause))?;
            return Ok(Test::Regex(regex));
        }
        (Operator::Prefix, _) => TextMatch::Prefix,
        (Operator::Suffix, _) => TextMatch::Suffix,
        _ => TextMatch::Whole,
    };
    let read = |text: &str| match vocabulary {
        Vocabulary::OneOf(keywords) if how == TextMatch::Whole && !text.is_empty() => keyword(keywords, text),
        Vocabulary::Free => Ok(text.into()),
        _ => Ok(text.to_ascii_lowercase()),
    };
    each(term, read).map(|texts| Test::Texts(how, texts))
}

fn keyword(keywords: &[&str], typed: &str) -> Result<String, String> {
    let own = |spellings: &&str| spellings.split('|').next().unwrap_or_default().to_owned();
    let found = keywords.iter().find(|spellings| spellings.split('|').any(|one| one.eq_ignore_ascii_case(typed)));
    let choices = || format!("one of {}", keywords.iter().map(own).collect::<Vec<String>>().join(", "));
    found.map(|spellings| own(spellings).to_ascii_lowercase()).ok_or_else(choices)
}

fn network(text: &str) -> Result<Network, String> {
    let text: &str = text.trim_matches(['[', ']']);
    let parsed: Option<IpNet> = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    let network: IpNet = parsed.ok_or("an address, or a network such as 10.0.0.0/8")?;
    let host_bits: u32 = (network.max_prefix_len() - network.prefix_len()).into();
    let mask: u128 = u128::MAX.checked_shl(host_bits).unwrap_or(0);
    Ok(Network { bits: Network::bits_of(network.addr()) & mask, mask })
}

/// The numbers that pass.
fn integers(kind: Type, operator: Operator, text: &str) -> Result<Vec<RangeInclusive<i128>>, String> {
    if let (Type::Errno, Operator::Equal) = (kind, operator) {
        let errno: Option<i128> = parse_integer(text).or_else(|| errno_named(text));
        let errno: i128 = errno.ok_or("a number, or a name such as ENOENT")?;
        return Ok(vec![errno..=errno, -errno..=-errno]);
    }
    // In the field's unit, a duration may lie between two whole numbers.
    let (amount, unit): (i128, i128) = match (parse_integer(text), kind) {
        (Some(number), _) => (number, 1),
        (_, Type::Nanoseconds | Type::Microseconds) => {
            let unit: i128 = if kind == Type::Microseconds { 1000 } else { 1 };
            (parse_nanoseconds(text).ok_or("a duration such as 10ms")?, unit)
        }
        (_, Type::Bytes) => (parse_bytes(text).map_err(|_| "a size such as 4Ki")?.into(), 1),
        (_, Type::Time) => {
            let time = text.parse::<jiff::Timestamp>().map_err(|_| "a time such as 2025-01-31T12:00:00Z")?;
            (time.as_nanosecond(), 1)
        }
        _ => return Err("a whole number such as 80, 0x50 or 0o644".into()),
    };
    let (floor, ceiling): (i128, i128) = (amount.div_euclid(unit), -(-amount).div_euclid(unit));
    Ok(vec![match operator {
        Operator::Less => i128::MIN..=ceiling - 1,
        Operator::AtMost => i128::MIN..=floor,
        Operator::Greater => floor + 1..=i128::MAX,
        Operator::AtLeast => ceiling..=i128::MAX,
        _ => ceiling..=floor,
    }])
}

fn errno_named(name: &str) -> Option<i128> {
    let name: &str = if name.eq_ignore_ascii_case("EWOULDBLOCK") { "EAGAIN" } else { name };
    let is_it = |number: &i32| Errno::new(*number).name().is_some_and(|own| own.eq_ignore_ascii_case(name));
    (1..=HIGHEST_ERRNO).find(is_it).map(i128::from)
}
