//! A checked `where` expression, and its verdict on an event.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use regex::Regex;

use super::syntax::{self, Literal, Mistake};
use super::{FieldPath, Schema, WHERE, operand};
use crate::event::{Type, Value, Vocabulary};
use crate::messages::{at_most, quoted};

const MAX_BYTES: usize = 1024;
const MAX_CONDITIONS: usize = 16;

/// One comparison of a `where` expression. An event must meet them all.
#[derive(Clone, Debug)]
pub struct Condition {
    /// The field that it is about.
    pub path: FieldPath,
    /// What a value, or any item of a list, must pass.
    pub test: Test,
    /// Set if none may pass instead.
    pub is_negated: bool,
}

/// A value passes if it fits any of the alternatives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Test {
    /// It lies in one of these.
    Integers(Vec<RangeInclusive<i128>>),
    /// It compares in this way with one of the numbers.
    Decimals(RangeInclusive<Ordering>, Vec<f64>),
    /// It is one of these.
    Flags(Vec<bool>),
    /// It lies in one of these.
    Networks(Vec<Network>),
    /// In lower case, unless the field's vocabulary is free.
    Texts(TextMatch, Vec<String>),
    /// It compares in this way with the text, byte by byte.
    Order(RangeInclusive<Ordering>, String),
    /// It has a match.
    Regex(Regex),
}

/// Which part of a text is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextMatch {
    /// All of it.
    Whole,
    /// Its beginning.
    Prefix,
    /// Its end.
    Suffix,
}

/// A range of addresses, in IPv6's form, into which IPv4 is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    /// The bits that they share.
    pub bits: u128,
    /// Which bits those are.
    pub mask: u128,
}

impl Network {
    pub(super) fn bits_of(address: IpAddr) -> u128 {
        match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
            IpAddr::V6(address) => address.to_bits(),
        }
    }
}

impl Condition {
    /// The conditions of an expression; none for an empty one. The error names the position of the mistake.
    pub fn parse_all(typed: &str, schema: &Schema) -> Result<Vec<Self>, String> {
        at_most("bytes in where", typed.len(), MAX_BYTES)?;
        let expression: &str = syntax::without_outer_quotes(typed.trim());
        let explain = |(at, cause): Mistake| {
            let position: usize = expression[..at].chars().count() + 1;
            format!("{} is not valid for {WHERE}, at position {position}: {cause}", quoted(expression))
        };
        let terms = syntax::terms(expression).map_err(explain)?;
        at_most("conditions in where", terms.len(), MAX_CONDITIONS)?;
        let check = |term: &syntax::Term<'_>| -> Result<Self, Mistake> {
            let path: FieldPath = schema.find(term.name.1).map_err(|cause| (term.name.0, cause))?;
            for (index, value) in term.values.iter().enumerate() {
                refuse_hidden_condition(value, index > 0, schema)?;
            }
            Ok(Self { test: operand::test_of(&path, term)?, path, is_negated: term.is_negated })
        };
        terms.iter().map(check).collect::<Result<_, _>>().map_err(explain)
    }

    /// One expression with the conditions of all.
    pub fn join<'a>(expressions: impl IntoIterator<Item = &'a str>) -> String {
        let bare = |typed: &'a str| {
            let expression: &str = syntax::without_outer_quotes(typed.trim()).trim_end();
            expression.strip_suffix(',').filter(|rest| !rest.ends_with('\\')).unwrap_or(expression)
        };
        expressions.into_iter().map(bare).filter(|bare| !bare.is_empty()).collect::<Vec<&str>>().join(",")
    }

    /// An absent text counts as empty, and an absent flag as false. Any other absent field passes no test.
    pub fn holds(&self, event: &Value) -> bool {
        let passes: bool =
            self.path.any(event, &|value| self.passes(value)).unwrap_or_else(|| match self.path.kind() {
                Type::Text => self.passes_text(""),
                Type::Flag => self.passes(&Value::Flag(false)),
                _ => false,
            });
        passes != self.is_negated
    }

    fn passes(&self, value: &Value) -> bool {
        match (&self.test, value) {
            (Test::Integers(ranges), Value::Integer(number)) => ranges.iter().any(|range| range.contains(number)),
            (Test::Decimals(order, operands), Value::Decimal(number)) => {
                operands.iter().any(|operand| order.contains(&number.total_cmp(operand)))
            }
            (Test::Flags(flags), Value::Flag(flag)) => flags.contains(flag),
            (Test::Networks(networks), _) => value
                .as_address()
                .map(Network::bits_of)
                .is_some_and(|address| networks.iter().any(|network| address & network.mask == network.bits)),
            (_, Value::Address(address)) => self.passes_text(&address.to_string()),
            (_, Value::Text(text)) => self.passes_text(text),
            (_, Value::Object(labels)) => labels
                .iter()
                .any(|(key, label)| self.passes_text(&format!("{key}={}", label.as_str().unwrap_or_default()))),
            _ => false,
        }
    }

    fn passes_text(&self, text: &str) -> bool {
        let vocabulary: Vocabulary = self.path.field.vocabulary;
        let text: Cow<'_, str> =
            if vocabulary == Vocabulary::Free { text.into() } else { text.to_ascii_lowercase().into() };
        let without_dot: Option<&str> = text.strip_suffix('.').filter(|_| vocabulary == Vocabulary::Domain);
        [&*text].into_iter().chain(without_dot).any(|text| match &self.test {
            Test::Texts(TextMatch::Whole, operands) => operands.iter().any(|operand| text == operand),
            Test::Texts(TextMatch::Prefix, operands) => operands.iter().any(|operand| text.starts_with(operand)),
            Test::Texts(TextMatch::Suffix, operands) => operands.iter().any(|operand| text.ends_with(operand)),
            Test::Order(order, operand) => order.contains(&text.cmp(operand)),
            Test::Regex(regex) => regex.is_match(text),
            _ => false,
        })
    }
}

/// `comm!=a && pid==1` would compare with one long text, and so let every event pass.
fn refuse_hidden_condition(value: &Literal, is_alternative: bool, schema: &Schema) -> Result<(), Mistake> {
    let after_separators = value.text.match_indices([' ', '\t', '\n', '&', ';', '|']).map(|(at, _)| at + 1);
    let mut starts = is_alternative.then_some(0).into_iter().chain(after_separators);
    let is_condition = |at: &usize| syntax::leading_name(&value.text[*at..]).is_some_and(|it| schema.find(it).is_ok());
    if value.is_quoted || !starts.any(|at| is_condition(&at)) {
        return Ok(());
    }
    Err((value.at, "this value holds another condition; join conditions with a comma, or quote the value".into()))
}
