//! Label selectors as kubectl's `-l` takes them.

use std::collections::BTreeMap;

use super::LabelExpression;
use crate::text::quoted;

/// A label selector, split as a Trace's filter takes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// The labels that must have exactly one value.
    pub equal: BTreeMap<String, String>,
    /// Every other requirement.
    pub expressions: Vec<LabelExpression>,
}

/// Reads a selector such as `app=web,tier notin (db,cache),!canary`.
pub fn parse(text: &str) -> Result<Labels, String> {
    let mut in_set = false;
    let terms = text.split(|character| {
        in_set = (in_set || character == '(') && character != ')';
        character == ',' && !in_set
    });
    let mut labels = Labels::default();
    for term in terms.map(str::trim) {
        let refusal = || format!("{} is not like app=web, app!=web, app, !app or app in (a,b)", quoted(term));
        let (key, operator, values) = requirement(term).ok_or_else(refusal)?;
        let (key, values): (_, Vec<&str>) = (key.trim(), values.into_iter().map(str::trim).collect());
        let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        if key.is_empty() || !is_word(key) || !values.iter().copied().all(is_word) {
            return Err(refusal());
        }
        match values.as_slice() {
            // A second value for a key must narrow the selection, not replace the first.
            [value] if operator == "In" && !labels.equal.contains_key(key) => {
                labels.equal.insert(key.into(), (*value).into());
            }
            _ => labels.expressions.push(LabelExpression {
                key: key.into(),
                operator: operator.into(),
                values: values.into_iter().map(String::from).collect(),
                ..LabelExpression::default()
            }),
        }
    }
    Ok(labels)
}

fn requirement(term: &str) -> Option<(&str, &'static str, Vec<&str>)> {
    if let Some((before, set)) = term.split_once('(') {
        let (key, word) = before.trim_end().rsplit_once(' ')?;
        let operator = ["In", "NotIn"].into_iter().find(|operator| operator.eq_ignore_ascii_case(word))?;
        return Some((key, operator, set.strip_suffix(')')?.split(',').collect()));
    }
    let compared = [("!=", "NotIn"), ("==", "In"), ("=", "In")]
        .into_iter()
        .find_map(|(sign, operator)| term.split_once(sign).map(|(key, value)| (key, operator, vec![value])));
    compared.or(Some(term.strip_prefix('!').map_or((term, "Exists", vec![]), |key| (key, "DoesNotExist", vec![]))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_kubectl_is_read() {
        let labels = parse("app=web, a.io/tier==db,app=api,x!=1,y in (1, 2),z notin (3),has,!lacks").unwrap();
        assert_eq!(json!(labels.equal), json!({ "a.io/tier": "db", "app": "web" }));
        let expected = json!([
            { "key": "app", "operator": "In", "values": ["api"] },
            { "key": "x", "operator": "NotIn", "values": ["1"] },
            { "key": "y", "operator": "In", "values": ["1", "2"] },
            { "key": "z", "operator": "NotIn", "values": ["3"] },
            { "key": "has", "operator": "Exists" },
            { "key": "lacks", "operator": "DoesNotExist" },
        ]);
        assert_eq!(json!(labels.expressions), expected);
    }

    #[test]
    fn a_mistake_is_refused_rather_than_selecting_more() {
        for text in ["", "a=b,", "=b", "a b", "a in (b", "a within (b)", "a=b=c", "a>1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn whatever_is_accepted_selects_something(text in "([ab=!,() é]|in|notin){0,10}") {
            prop_assert!(parse(&text) != Ok(Labels::default()));
        }
    }
}
