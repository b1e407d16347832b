//! Unwinds what a probe could not, and teaches it the rules.

use tracelet_records::stack::{Cursor, Rule, RuleKey, USER_FRAMES};

use super::library::Library;
use super::process::{Code, Process};
use super::teacher::Teacher;
use crate::symbols::cfi::Registers;

pub struct Unwinder<'a> {
    pub process: &'a mut Process,
    pub library: &'a mut Library,
    pub teacher: &'a mut Teacher,
}

impl Unwinder<'_> {
    /// Adds the callers of the last of `addresses`, whose frame has these registers.
    pub fn extend(&mut self, addresses: &mut Vec<u64>, mut frame: Registers<'_>, read: &impl Fn(u64) -> u64) {
        let (first, mut is_sp_guessed): (usize, bool) = (addresses.len(), false);
        while let Some(&address) = addresses.last().filter(|_| addresses.len() < USER_FRAMES) {
            let code: Code = self.process.code_at(address, self.library);
            let (caller, was_interrupted): (Cursor, bool) = match (code.rule(), &code) {
                (Some((rule, is_sure)), _) => {
                    let rule: Rule = if is_sp_guessed { from_frame_record(rule) } else { rule };
                    if is_sure {
                        let key = RuleKey { space: self.process.image.space(), address };
                        self.teacher.teach(key, rule, addresses.len() == first);
                    }
                    // On arm64 the saved frame pointer need not lie at the end of its frame.
                    is_sp_guessed = cfg!(target_arch = "aarch64") && rule == Rule::FRAME_POINTER;
                    (rule.apply(frame.cursor, read), false)
                }
                (None, Code::InFile(file, own)) => {
                    let step = file.module.as_ref().and_then(|module| module.describe(*own)?.step(*own, frame, read));
                    step.unwrap_or_else(|| (Rule::FRAME_POINTER.apply(frame.cursor, read), false))
                }
                (None, _) => return,
            };
            if caller.pc == 0 {
                return;
            }
            addresses.push(caller.pc - u64::from(!was_interrupted));
            frame = Registers { cursor: caller, all: None };
        }
    }
}

/// The same rule without the stack pointer, for a function whose frame pointer leads to where it has saved the last.
fn from_frame_record(rule: Rule) -> Rule {
    if rule.frame_pointer_saved_mask == 0 {
        return rule;
    }
    Rule { size: rule.frame_pointer_offset.wrapping_neg(), from_frame_pointer_mask: -1, ..rule }
}
