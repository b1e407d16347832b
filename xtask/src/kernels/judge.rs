//! Compares what a guest's console showed with what its cases expect.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::Platform;
use super::case::{Case, Count};
use crate::shell::tail;

/// `all` are the platform's cases, of which `chosen` were run. Gives an outcome for `tracelet check`, and one for each.
pub fn outcomes(platform: Platform, all: &[&Case], chosen: &[&Case], console: &str) -> Vec<Result<()>> {
    let Some((results, _)) = console.split_once("@check").and_then(|(_, rest)| rest.split_once("@end")) else {
        return vec![Err(anyhow!("the guest ended early:\n{}", tail(console)))];
    };
    let mut parts = results.split("@case");
    let mut outcomes: Vec<Result<()>> = vec![judge_check(platform, all, parts.next().unwrap_or_default())];
    for case in chosen {
        let outcome: Result<()> = judge_case(case, parts.next().unwrap_or_default());
        outcomes.push(outcome.with_context(|| format!("{}: {}", case.file, case.name)));
    }
    outcomes
}

/// Every gadget that `tracelet check` knows loads, in the build that suits the platform, and has a case.
fn judge_check(platform: Platform, cases: &[&Case], console: &str) -> Result<()> {
    let answers = serde_json::Deserializer::from_str(console).into_iter().collect::<Result<Vec<Vec<Value>>, _>>();
    let verdicts: Vec<Value> = answers.with_context(|| format!("the check said:{console}"))?.concat();
    let complaint = |verdict: &Value| -> Option<String> {
        let gadget: &Value = &verdict["gadget"];
        if let Some(problem) = verdict["problem"].as_str() {
            Some(format!("{gadget} does not load: {problem}"))
        } else if !cases.iter().any(|case| *gadget == case.file) {
            Some(format!("{gadget} has no case in tests/kernels"))
        } else {
            (verdict["kprobes"] == true && !platform.needs_kprobes()).then(|| format!("{gadget} falls back to kprobes"))
        }
    };
    let complaints: Vec<String> = verdicts.iter().filter_map(complaint).collect();
    ensure!(complaints.is_empty(), "{}", complaints.join("\n"));
    Ok(())
}

fn judge_case(case: &Case, console: &str) -> Result<()> {
    let mut rest: &str = console.split_once("@output").with_context(|| format!("no result in:\n{}", tail(console)))?.1;
    let [output, remarks, action] = ["@remarks", "@action", "@kprobes"].map(|next| {
        let part: &str;
        (part, rest) = rest.split_once(next).unwrap_or((rest, ""));
        part
    });
    ensure!(rest.trim().is_empty(), "it left kprobes behind:{rest}");
    if let Some(refusal) = &case.refusal {
        ensure!(
            remarks.contains(refusal) && !remarks.contains("Tracing"),
            "no refusal with \"{refusal}\" in:{remarks}"
        );
        return Ok(());
    }
    let judged: Result<()> = judge_account(case, remarks).and_then(|()| judge_output(case, output, action));
    judged.map_err(|error| anyhow!("{error:#}{remarks}{action}"))
}

fn judge_account(case: &Case, remarks: &str) -> Result<()> {
    let count = |name: &str| -> Result<u64> {
        let figure = remarks.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        Ok(figure.context("the run gave no account")?.parse()?)
    };
    let (seen, lost): (u64, u64) = (count("seen")?, count("lost")?);
    ensure!(lost == case.lost, "{lost} events were lost, not {}", case.lost);
    ensure!(seen == count("kept")? + count("omitted")? + lost, "events went astray");
    ensure!(case.seen.is_none_or(|expected| seen == expected), "seen is not the action's own count");
    let warnings: Vec<&str> = remarks.lines().filter(|line| line.starts_with("warning:")).collect();
    for expected in &case.warnings {
        ensure!(warnings.iter().any(|warning| warning.contains(expected)), "no warning with \"{expected}\"");
    }
    match warnings.iter().find(|warning| !case.warnings.iter().any(|expected| warning.contains(expected))) {
        Some(warning) => bail!("unexpected {warning}"),
        None => Ok(()),
    }
}

fn judge_output(case: &Case, output: &str, action: &str) -> Result<()> {
    let documents: Vec<Value> = serde_json::Deserializer::from_str(output).into_iter().collect::<Result<_, _>>()?;
    let find =
        |pattern: &Value| -> Vec<&Value> { documents.iter().flat_map(|one| matches_within(one, pattern)).collect() };
    let told = action.lines().filter_map(|line| line.strip_prefix("expect ")).map(serde_json::from_str);
    let told: Vec<Value> = told.collect::<Result<_, _>>()?;
    ensure!(told.len() == case.told, "the action told {} of {} values", told.len(), case.told);
    for expected in case.expect.iter().chain(&told) {
        ensure!(!find(expected).is_empty(), "no {expected} in:\n{}", tail(output));
    }
    if let Some(unwanted) = case.never.iter().find_map(|pattern| find(pattern).pop()) {
        bail!("it reported {unwanted}");
    }
    if let Some(Count { of, distinct, is }) = &case.count {
        let found: Vec<&Value> = find(of);
        ensure!(found.len() == *is, "{} of {is} events arrived", found.len());
        if let Some(key) = distinct {
            let values: BTreeSet<String> = found.iter().map(|event| event[key].to_string()).collect();
            ensure!(values.len() == *is, "only {} of {is} events have a {key} of their own", values.len());
        }
    }
    Ok(())
}

/// The outermost values in `actual` that `pattern` matches.
fn matches_within<'a>(actual: &'a Value, pattern: &Value) -> Vec<&'a Value> {
    match actual {
        _ if matches(actual, pattern) => vec![actual],
        Value::Object(members) => members.values().flat_map(|member| matches_within(member, pattern)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| matches_within(item, pattern)).collect(),
        _ => Vec::new(),
    }
}

/// Objects may have more members, and lists more items. `null` stands for a member that is absent, and
/// `atLeast` and `below` bound a number.
fn matches(actual: &Value, pattern: &Value) -> bool {
    match (actual, pattern) {
        (Value::Number(number), Value::Object(bounds)) if let Some(least) = bounds.get("atLeast") => {
            least.as_f64() <= number.as_f64()
                && bounds.get("below").is_none_or(|limit| number.as_f64() < limit.as_f64())
        }
        (Value::Object(_), Value::Object(members)) => members.iter().all(|(key, member)| matches(&actual[key], member)),
        (Value::Array(items), Value::Array(wanted)) => {
            wanted.iter().all(|one| items.iter().any(|item| matches(item, one)))
        }
        _ => actual == pattern,
    }
}
