//! Runs every gadget on Debian's arm64 kernels, in a guest that has no network, disk or Kubernetes.

mod cases;
mod guest;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::guest::Kernel;
use crate::shell::{step, tail};
use cases::Case;

/// Part of the refusal on a kernel that cannot attach to its functions.
const NO_TRAMPOLINES: &str = "arm64 needs Linux 6.4";

pub fn run() -> Result<()> {
    let programs = guest::build_programs()?;
    let cases: Vec<Case> = cases::all();
    let script: String = cases.iter().map(|case| format!("echo @case\n{}\n", case.command())).collect();
    for kernel in Kernel::ALL {
        step(&format!("Running the gadgets on {}", kernel.series()), || {
            judge(kernel, &cases, &guest::run(kernel, &programs, &script)?)
        })?;
    }
    Ok(())
}

fn judge(kernel: Kernel, cases: &[Case], console: &str) -> Result<()> {
    let results = console.split_once("@check").and_then(|(_, rest)| rest.split_once("@end"));
    let mut parts = results.with_context(|| format!("the guest ended early:\n{}", tail(console)))?.0.split("@case");
    let verdicts: Vec<Value> = serde_json::from_str(parts.next().unwrap_or_default()).context("reading the check")?;
    for gadget in verdicts.iter().map(|verdict| &verdict["gadget"]) {
        ensure!(cases.iter().any(|case| gadget == case.gadget), "{gadget} has no case");
    }
    let mut failures: usize = 0;
    for (case, part) in cases.iter().zip(parts) {
        let verdict = verdicts.iter().find(|verdict| verdict["gadget"] == case.gadget).context("no such gadget")?;
        match judge_case(kernel, case, verdict["problem"].as_str(), part) {
            Ok(outcome) => println!("{:18} {outcome}", case.gadget),
            Err(error) => {
                failures += 1;
                println!("{:18} FAILED: {error:#}", case.gadget);
            }
        }
    }
    ensure!(failures == 0, "{failures} cases failed");
    Ok(())
}

/// A gadget gives the right values, or else both it and `tracelet check` say that the kernel is too old.
fn judge_case(kernel: Kernel, case: &Case, problem: Option<&str>, console: &str) -> Result<&'static str> {
    let parts = console.split_once("@output").and_then(|(_, rest)| rest.split_once("@remarks"));
    let (output, remarks) = parts.with_context(|| format!("no result in:\n{}", tail(console)))?;
    if let Some(problem) = problem {
        ensure!(kernel == Kernel::V6_1 && problem.contains(NO_TRAMPOLINES), "the check says: {problem}");
        ensure!(remarks.contains(NO_TRAMPOLINES), "the check refused it, but the run said:{remarks}");
        return Ok("refused, with the reason");
    }
    let documents: Vec<Value> = serde_json::Deserializer::from_str(output).into_iter().collect::<Result<_, _>>()?;
    for expected in &case.expected {
        let found = documents.iter().any(|document| holds(document, expected));
        ensure!(found, "no {expected} in:\n{}{remarks}", tail(output));
    }
    Ok("ok")
}

/// Whether `expected` matches `actual` or something inside it.
fn holds(actual: &Value, expected: &Value) -> bool {
    matches(actual, expected)
        || match actual {
            Value::Object(members) => members.values().any(|member| holds(member, expected)),
            Value::Array(items) => items.iter().any(|item| holds(item, expected)),
            _ => false,
        }
}

/// Objects may have more members, and lists more items.
fn matches(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(members)) => members.iter().all(|(key, member)| matches(&actual[key], member)),
        (Value::Array(items), Value::Array(wanted)) => {
            wanted.iter().all(|one| items.iter().any(|item| matches(item, one)))
        }
        _ => actual == expected,
    }
}
