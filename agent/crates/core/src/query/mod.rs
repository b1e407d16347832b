//! The languages in which a user asks about events: fields by name, `where` and `redact`.

mod condition;
mod operand;
mod redact;
mod schema;
mod syntax;
#[cfg(test)]
mod tests;

pub use condition::{Condition, Network, Test, TextMatch};
pub use redact::{MASK, Redactor};
pub use schema::{FieldPath, Schema};

/// The key of the parameter that keeps only matching events.
pub const WHERE: &str = "where";

/// The key of the parameter that masks secrets.
pub const REDACT: &str = "redact";

/// The memory that one of a user's regular expressions may take, compiled and again as a cache.
const REGEX_BYTES: usize = 256 << 10;

/// The error is one line.
fn compile(pattern: &str, ignores_case: bool) -> Result<regex::Regex, String> {
    let mut builder = regex::RegexBuilder::new(pattern);
    builder.case_insensitive(ignores_case).size_limit(REGEX_BYTES).dfa_size_limit(REGEX_BYTES);
    builder.build().map_err(|error| {
        let message: String = error.to_string();
        let cause: &str = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("not a regular expression ({})", cause.replace(char::is_control, " "))
    })
}
