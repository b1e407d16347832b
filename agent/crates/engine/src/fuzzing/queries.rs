//! Any text is a `where`, a `by` or a `histogram`, or is refused in one plain line. No expression can undo an enforced one.

use std::sync::LazyLock;

use serde_json::json;
use tracelet_core::event::Value;
use tracelet_core::gadgets::{self, Gadget};
use tracelet_core::query::{Condition, WHERE};

use super::{assert_plain, input, pick, spelled};

const WORDS: &str = "== != >= <= ^= $= !~ =~ k8s.podName labels.app ancestors.comm proc.comm timestamp 10.0.0.0/8 fd00::/8 \
    ENOENT true 10ms 4Ki 0x50 0o644 2025-01-31T12:00:00Z 170141183460469231731687303715884105727 (a|b){99}";

static GADGETS: LazyLock<Vec<&Gadget>> =
    LazyLock::new(|| gadgets::all().filter(|gadget| gadget.takes(WHERE)).collect());

/// Reads `data` as a gadget, two expressions, and the values of an event.
pub fn check(data: &[u8]) {
    let Some((choice, number, first, second, text)) = input::<(u8, i64, &[u8], &[u8], &str)>(data) else { return };
    let gadget: &Gadget = pick(&GADGETS, choice);
    let words: Vec<&str> = gadget.fields.iter().map(|field| field.key).chain(WORDS.split(' ')).collect();
    let expressions: [String; 2] = [first, second].map(|bytes| spelled(bytes, &words));
    let events: [Value; 3] = [json!(text), json!(number), json!([text, {"comm": text}])].map(|value| {
        serde_json::Value::from_iter(gadget.fields.iter().map(|field| (field.key.to_owned(), value.clone()))).into()
    });
    for key in ["by", "histogram"] {
        gadget
            .parse_some_parameters(&[(key.into(), expressions[0].clone())].into())
            .err()
            .inspect(|it| assert_plain(it));
    }
    let verdicts = |expression: &str| -> Option<Vec<[bool; 3]>> {
        let conditions = Condition::parse_all(expression, &gadget.schema()).inspect_err(|it| assert_plain(it)).ok()?;
        Some(conditions.iter().map(|condition| events.each_ref().map(|event| condition.holds(event))).collect())
    };
    let joined: String = Condition::join(expressions.iter().map(String::as_str));
    if let [Some(first), Some(second), Some(both)] = [&expressions[0], &expressions[1], &joined].map(|it| verdicts(it))
    {
        assert_eq!(both, [first, second].concat(), "{expressions:?}");
    }
}
