//! Stacks, cut down to the few functions that tell a person where they are.

use std::collections::BTreeMap;

use tracelet_core::event::Value;
use tracelet_core::event::common::COMM;
use tracelet_core::event::identity::CONTAINER_NAME;
use tracelet_core::output::profile::{COUNT, FOLDED, STATE, USER_STACK};

use super::split::State;

const PATHS: usize = 4;
const FRAMES: usize = 4;
/// The least that is shown, in percent.
const NOTABLE: f64 = 2.0;

pub fn belongs(stack: &Value, container: &str, state: State) -> bool {
    stack.text(CONTAINER_NAME) == Some(container) && (!state.is_blocked() || stack.text(STATE) == Some(state.key()))
}

/// Each with its percent of all the stacks.
pub fn top(stacks: &[Value]) -> Vec<(u8, String)> {
    let mut paths: Vec<(String, f64)> =
        shares(stacks, 100).into_iter().filter(|(_, share)| *share >= NOTABLE).collect();
    paths.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    paths.into_iter().take(PATHS).map(|(path, share)| (share.round() as u8, path)).collect()
}

/// Each side has its stacks, and the percent of its time that they stand for.
pub fn differing(sides: [(Vec<Value>, u8); 2]) -> Vec<([u8; 2], String)> {
    let mut both: BTreeMap<String, [f64; 2]> = BTreeMap::new();
    for (side, (stacks, whole)) in sides.into_iter().enumerate() {
        shares(&stacks, whole).into_iter().for_each(|(path, share)| both.entry(path).or_default()[side] = share);
    }
    let gap = |(_, [own, other]): &(String, [f64; 2])| (own - other).abs();
    let mut paths: Vec<(String, [f64; 2])> = both.into_iter().filter(|path| gap(path) >= NOTABLE).collect();
    paths.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
    paths.into_iter().take(PATHS).map(|(path, shares)| (shares.map(|share| share.round() as u8), path)).collect()
}

fn shares(stacks: &[Value], whole: u8) -> BTreeMap<String, f64> {
    let count = |stack: &Value| stack.get(COUNT).and_then(Value::as_integer::<u64>).unwrap_or(0) as f64;
    let (mut sums, all): (BTreeMap<String, f64>, f64) = (BTreeMap::new(), stacks.iter().map(count).sum());
    for stack in stacks {
        *sums.entry(path(stack)).or_default() += f64::from(whole) * count(stack) / all.max(1.0);
    }
    sums
}

/// A script's own functions where there are any, since its interpreter's say little. Else the innermost that have names.
fn path(stack: &Value) -> String {
    let frames = || stack.list(USER_STACK).iter().filter_map(Value::as_str).filter(|&name| name != FOLDED);
    let has_line =
        |name: &&str| name.trim_end_matches(')').rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok());
    let (of_script, named) = (frames().filter(has_line), frames().filter(|name| !name.starts_with('[')));
    let choices: [Vec<&str>; 3] = [of_script.collect(), named.collect(), frames().collect()];
    match choices.into_iter().find(|names| !names.is_empty()) {
        Some(mut names) => {
            names.dedup();
            names.truncate(FRAMES);
            names.join(" < ")
        }
        None => format!("{}, without a stack", stack.text(COMM).unwrap_or("a process")),
    }
}
