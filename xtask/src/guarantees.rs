//! Holds docs/internals/guarantees.md to its word: each guarantee has a test that CI runs.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::paths::checkout;

/// `is_in_core` is given a suite and a part of a test's name.
pub fn check(is_in_core: impl Fn(&str, &str) -> Result<bool>) -> Result<()> {
    let page: String = fs::read_to_string(checkout().join("docs/internals/guarantees.md"))?;
    let table: &str =
        page.split("\n## ").find(|section| section.starts_with("Guarantees\n")).context("no guarantees")?;
    // Each begins a row in bold, and has the rows up to the next.
    let guarantees: Vec<&str> = table.split("\n| **").skip(1).collect();
    ensure!(!guarantees.is_empty(), "docs/internals/guarantees.md lists no guarantee");
    for rows in guarantees {
        let marked = rows.split('`').collect::<Vec<_>>();
        let in_ci = marked.windows(2).filter(|pair| pair[1].starts_with(" (CI)")).map(|pair| pair[0]);
        let tests: Vec<&str> = in_ci.collect();
        ensure!(!tests.is_empty(), "no test in CI for: {}", rows.split("**").next().unwrap_or_default());
        for (suite, name) in tests.iter().filter_map(|test| test.split_once(' ')) {
            ensure!(
                is_in_core(suite, name)?,
                "docs/internals/guarantees.md says that CI runs `{suite} {name}`, but it does not"
            );
        }
    }
    Ok(())
}
