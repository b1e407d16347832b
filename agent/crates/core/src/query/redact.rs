//! Masks secrets in the text that pods chose.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::{REDACT, Schema, compile};
use crate::event::{Field, Type, Value, Vocabulary};
use crate::messages::{at_most, quoted};
use crate::parameters::parse_flag;

/// What takes a secret's place.
pub const MASK: &str = "***";

const MAX_BYTES: usize = 1024;
/// Joins the items of a command line, which cannot hold it.
const BETWEEN_ITEMS: char = '\0';

/// A name that holds one of these anywhere is a secret's.
const SECRET_STEMS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "requirepass",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "authorization",
    "cookie",
];
/// These are too short for that, and must be a whole word of the name.
const SECRET_WORDS: [&str; 8] = ["key", "pass", "pwd", "pw", "auth", "sig", "signature", "sshpass"];
/// With one of these last, the name says where a secret is.
const PLACE_WORDS: [&str; 5] = ["file", "path", "dir", "stdin", "name"];

/// Secrets that are told by their own form. Each group is masked.
const FORMS: [&str; 8] = [
    r"://[^\s\x00/:@]*:([^\s\x00]+)@",
    r"://([^\s\x00/:@]+)@",
    r#"(?:^|[\s\x00='"])[\w.%+-]+:([^\s\x00/]+)@"#,
    r"(?i:bearer|basic) +([\w.~+/=-]{8,})",
    r"(eyJ[\w-]{8,}(?:\.[\w-]*)*)",
    r"((?:AKIA|ASIA)[0-9A-Z]{16}|AIza[\w-]{30,})",
    r"((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hv[sb]\.|[sr]k[-_](?:live|test|proj|ant)[-_])[\w-]{10,})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----([^\x00]+)",
];
/// Programs with a short flag for a secret, and whether the secret is a word of its own.
const SHORT_FLAGS: [(&str, &str, bool); 4] = [
    ("mysql|mariadb", "-p", false),
    ("sshpass|mongo|login", "-p", true),
    ("redis-cli|valkey-cli", "-a", true),
    ("curl", "(?:-u|--user)", true),
];

struct Patterns {
    /// A name, and what parts it from its value.
    named: Regex,
    /// What ends a value in a list of options, or in a query.
    next_option: Regex,
    forms: Vec<Regex>,
    any_form: RegexSet,
}

#[expect(clippy::expect_used, reason = "the patterns are fixed at build time")]
static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let after_flag = |&(programs, flag, is_apart): &(&str, &str, bool)| {
        let (between_items, between_words) = if is_apart { (r"\x00", " +") } else { ("", "") };
        let word: &str = r#"'[^'\x00]*'?|"[^"\x00]*"?|[^\s\x00]+"#;
        format!(r"(?:{programs})[^;|&\n]*?(?:\x00{flag}{between_items}([^\x00]+)| {flag}{between_words}({word}))")
    };
    // Unicode's word characters would make each pattern a hundred times as large.
    let ascii = |pattern: &str| pattern.replace(r"\w", "0-9A-Za-z_");
    let sources: Vec<String> = FORMS.into_iter().map(ascii).chain(SHORT_FLAGS.iter().map(after_flag)).collect();
    let regex = |pattern: &str| Regex::new(&ascii(pattern)).expect("a valid pattern");
    Patterns {
        named: regex(r#"([\w.-]+)(\\?["']?[ \t]*[=:][ \t]*|[ \t]+|\x00)"#),
        next_option: regex(r"[,;&][\w.-]+="),
        forms: sources.iter().map(|source| regex(source)).collect(),
        any_form: RegexSet::new(&sources).expect("valid patterns"),
    }
});

/// Masks the usual secrets, and then what a user's regular expression matches.
#[derive(Clone, Debug)]
pub struct Redactor {
    custom: Option<Regex>,
}

impl Redactor {
    /// What `true` stands for.
    pub const USUAL: Self = Self { custom: None };

    /// Reads the parameter. `None` if it turns redaction off.
    pub fn parse(value: &str) -> Result<Option<Self>, String> {
        at_most("bytes in redact", value.len(), MAX_BYTES)?;
        let refusal = |cause: &str| format!("{} is not valid for {REDACT}: {cause}", quoted(value));
        match (parse_flag(value), value.to_ascii_lowercase().as_str()) {
            (Some(false), _) | (_, "no" | "off") => Ok(None),
            (Some(true), _) | (_, "yes" | "on") => Ok(Some(Self::USUAL)),
            (_, "") => Err(refusal("expected true, false or a regular expression")),
            _ => Ok(Some(Self { custom: Some(compile(value, false).map_err(|cause| refusal(&cause))?) })),
        }
    }

    /// Whether it has a regular expression of a user's.
    pub fn is_custom(&self) -> bool {
        self.custom.is_some()
    }

    /// Masks the fields of an event or a row, but for those that name its container.
    pub fn apply(&self, schema: &Schema, event: &mut Value) {
        let Value::Object(members) = event else { return };
        for (name, value) in members {
            match schema.all().find(|field| field.key == *name) {
                Some(Field { vocabulary: Vocabulary::Keyword | Vocabulary::OneOf(_), .. }) | None => {}
                Some(Field { kind: Type::Arguments, .. }) => self.mask_arguments(value),
                Some(Field { kind: Type::Text | Type::List | Type::Objects, .. }) => self.mask_texts(value),
                Some(_) => {}
            }
        }
    }

    fn mask_texts(&self, value: &mut Value) {
        match value {
            Value::Text(text) => *text = self.with_custom(masked(text, secrets_in(text, false))),
            Value::List(items) => items.iter_mut().for_each(|item| self.mask_texts(item)),
            Value::Object(members) => members.iter_mut().for_each(|(_, member)| self.mask_texts(member)),
            _ => {}
        }
    }

    fn mask_arguments(&self, arguments: &mut Value) {
        let Value::List(items) = arguments else { return };
        let line: String = items.iter().filter_map(Value::as_str).flat_map(|item| ["\0", item]).collect();
        let line: String = masked(&line, secrets_in(&line, true));
        *items = line.split(BETWEEN_ITEMS).skip(1).map(|item| Value::Text(self.with_custom(item.into()))).collect();
    }

    /// It runs last. On the unmasked text, what it masks around a secret would tell whether it had guessed that.
    fn with_custom(&self, text: String) -> String {
        let Some(custom) = &self.custom else { return text };
        masked(&text, custom.find_iter(&text).map(|found| found.range()).collect())
    }
}

fn masked(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_unstable_by_key(|secret| secret.start);
    let (mut result, mut copied): (String, Option<usize>) = (String::new(), None);
    for secret in secrets {
        if copied.is_none_or(|copied| copied < secret.start) {
            result.extend([&text[copied.unwrap_or(0)..secret.start], MASK]);
        }
        copied = copied.max(Some(secret.end));
    }
    result + &text[copied.unwrap_or(0)..]
}

fn secrets_in(text: &str, is_command: bool) -> Vec<Range<usize>> {
    let Patterns { named, forms, any_form, .. } = &*PATTERNS;
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for found in any_form.matches(text).into_iter().flat_map(|form| forms[form].captures_iter(text)) {
        secrets.extend(found.iter().skip(1).flatten().map(|group| group.range()));
    }
    for found in named.captures_iter(text) {
        let (whole, (_, [name, separator])) = (found.get_match(), found.extract());
        let is_assignment: bool = separator.contains(['=', ':']);
        let (before, rest): (&str, &str) = (&text[..whole.start()], &text[whole.end()..]);
        if (is_assignment || (name.starts_with('-') && !rest.starts_with("--"))) && names_a_secret(name) {
            let value: Range<usize> = value_in(rest, before, separator, is_command);
            secrets.push(whole.end() + value.start..whole.end() + value.end);
        }
    }
    secrets
}

fn names_a_secret(name: &str) -> bool {
    let mut spaced = String::new();
    for (previous, character) in "_".chars().chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_ascii_lowercase() && character.is_ascii_uppercase()).then_some('_'));
        spaced.push(character.to_ascii_lowercase());
    }
    let words: Vec<&str> = spaced.split(['_', '-', '.']).collect();
    let has_stem = || SECRET_STEMS.iter().any(|stem| name.to_ascii_lowercase().contains(stem));
    // The shell's `PWD` is a folder.
    let is_place: bool = name == "PWD" || words.last().is_some_and(|last| PLACE_WORDS.contains(last));
    !is_place && (words.iter().any(|word| SECRET_WORDS.contains(word)) || has_stem())
}

/// Where in `rest` the value lies. When in doubt it is taken to be longer.
fn value_in(rest: &str, before: &str, separator: &str, is_command: bool) -> Range<usize> {
    let item: &str = rest.split(BETWEEN_ITEMS).next().unwrap_or_default();
    let is_script: bool = before.ends_with("\0-c\0");
    if separator == "\0" || (is_command && before.ends_with(BETWEEN_ITEMS) && !is_script) {
        return 0..item.len();
    }
    let closing = |text: &str, quote: &str| {
        let mut unescaped = text.match_indices(quote).filter(|(at, _)| !text[..*at].ends_with('\\'));
        unescaped.next().map_or(text.len(), |(at, _)| at)
    };
    if let Some(quote) = ["\"", "'", "\\\""].into_iter().find(|quote| item.starts_with(quote)) {
        return quote.len()..quote.len() + closing(&item[quote.len()..], quote);
    }
    let open_quote = ["\"", "'"].into_iter().find(|quote| before.ends_with(quote) && !separator.contains(quote));
    if let Some(quote) = open_quote {
        return 0..closing(item, quote);
    }
    let ends_at_space: bool = is_command && !separator.contains(':');
    let word: &str = item.split(|next: char| next == '\n' || (ends_at_space && next == ' ')).next().unwrap_or_default();
    let next_option = PATTERNS.next_option.find(word).filter(|_| separator.contains('='));
    0..next_option.map_or(word.strip_suffix('"').unwrap_or(word).len(), |next| next.start())
}
