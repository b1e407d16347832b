//! A secret is masked whatever stands around it, and whatever expression is added. A command keeps its number of words.

use serde_json::json;
use tracelet_core::event::Value;
use tracelet_core::gadgets::execsnoop::GADGET;
use tracelet_core::query::Redactor;

use super::{assert_plain, input, pick, spelled};

const SECRET: &str = "Zq9Zq9Zq9";
const WORDS: &[&str] = &[
    "--password",
    "API_KEY=",
    "token",
    "Authorization: ",
    "Bearer ",
    "://",
    "eyJhbGciOiJ",
    "-----BEGIN PRIVATE KEY-----",
    "mysql",
    "curl",
    "-p",
    "-u",
    "-c",
    "\\\"",
    "-file",
];
/// Each has the secret in the place of `{}`.
const PLANTED: [&[&str]; 7] = [
    &["--password={}"],
    &["--token", "{}"],
    &["DB_PASS={}"],
    &["postgres://shop:{}@db/shop"],
    &["Authorization: Bearer {}"],
    &["mysql", "-p{}"],
    &["sh", "-c", "export API_KEY='{}'; run"],
];

/// Reads `data` as an expression, and as the words before and after a secret.
pub fn check(data: &[u8]) {
    let Some((choice, pattern, before, after)) = input::<(u8, &[u8], Vec<&[u8]>, Vec<&[u8]>)>(data) else { return };
    let parsed = Redactor::parse(&spelled(pattern, WORDS)).inspect_err(|refusal| assert_plain(refusal));
    let redactor: Redactor = parsed.ok().flatten().unwrap_or(Redactor::USUAL);
    let word = |bytes: &&[u8]| spelled(bytes, WORDS).replace(['\0', 'Z'], "");
    let planted = pick(&PLANTED, choice).iter().map(|word| word.replace("{}", SECRET));
    let words: Vec<String> = before.iter().map(word).chain(planted).chain(after.iter().map(word)).collect();
    let mut event: Value = json!({"args": words, "cwd": before.iter().map(word).collect::<String>()}).into();
    redactor.apply(&GADGET.schema(), &mut event);
    assert_eq!(event.member("args").unwrap().items().len(), words.len(), "{words:?}");
    assert!(!event.to_json().contains('Z'), "{words:?} gives {}", event.to_json());
}
