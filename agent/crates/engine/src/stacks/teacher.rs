//! Tells the probe what it needs to unwind a process by itself.

use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashSet;
use tracelet_records::stack::{Interpreter, RULES, Rule, RuleKey};

use crate::kernel::{Plain, Probe, without_preemption};

/// By default it has no probe. A write that fails only leaves the work with the agent.
#[derive(Default)]
pub struct Teacher {
    rules: Option<HashMap<MapData, Plain<RuleKey>, Plain<Rule>>>,
    interpreters: Option<HashMap<MapData, u64, Plain<Interpreter>>>,
    taught: FxHashSet<RuleKey>,
}

impl Teacher {
    pub fn of(probe: &mut Probe) -> anyhow::Result<Self> {
        let (rules, interpreters) = (Some(probe.take_map("RULES")?), Some(probe.take_map("INTERPRETERS")?));
        Ok(Self { rules, interpreters, taught: FxHashSet::default() })
    }

    /// `was_missed` is for the rule that the probe did not find, since its map forgets the ones that are seldom used.
    pub fn teach(&mut self, key: RuleKey, rule: Rule, was_missed: bool) {
        if self.taught.len() >= RULES as usize {
            self.taught.clear();
        }
        if let Some(rules) = self.rules.as_mut().filter(|_| self.taught.insert(key) || was_missed) {
            let _ = without_preemption(|| rules.insert(Plain(key), Plain(rule), 0));
        }
    }

    pub fn introduce(&mut self, space: u64, interpreter: Interpreter) {
        if let Some(interpreters) = &mut self.interpreters {
            let _ = without_preemption(|| interpreters.insert(space, Plain(interpreter), 0));
        }
    }
}
