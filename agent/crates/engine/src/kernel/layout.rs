//! Answers what probes ask about the kernel's types (see `tracelet_records::layout`), and finds their
//! hooks. Answers are kept, so the kernel's BTF is read only the first time that a gadget is loaded.

use anyhow::Context as _;
use rustc_hash::FxHashMap;
use tracelet_core::text::until_nul;
use tracelet_records::layout;
use tracelet_records::layout::{MARKER, Question};
use zerocopy::{FromBytes as _, IntoBytes as _};

use super::btf::Types;
use super::object::Function;
use super::{btf, object};

/// The id of a function or of a tracepoint's typedef. The loader's own kind of question.
const HOOK_ID: u8 = u8::MAX;

/// Bounded by what the gadgets ask, of which only so many can be declared.
#[derive(Default)]
pub struct Layout {
    answers: FxHashMap<(u8, String), Option<u32>>,
}

/// The programs that read a field which this kernel does not have, each with that field.
#[derive(Default)]
pub struct MissingFields(Vec<(Function, String)>);

impl MissingFields {
    pub fn of(&self, program: &str) -> Option<&str> {
        let found = self.0.iter().find(|(function, _)| function.name == program || function.is_shared());
        found.map(|(_, subject)| subject.as_str())
    }
}

impl Layout {
    /// Finds the answers to the questions in `objects`, the `hooks`, and whether the `members` exist.
    pub fn learn_for(&mut self, objects: &[&[u8]], hooks: &[String], members: &[&str]) -> anyhow::Result<()> {
        let questions: Vec<(usize, Question)> = objects.iter().flat_map(|object| questions_in(object)).collect();
        let asked = questions.iter().map(|(_, question)| (question.kind, subject(question)));
        let asked = asked.chain(hooks.iter().map(|name| (HOOK_ID, name.as_str())));
        let asked = asked.chain(members.iter().map(|&member| (layout::OFFSET, member)));
        // A module may have been loaded since it was last asked for.
        let is_open = |&(kind, subject): &(u8, &str)| match self.answers.get(&(kind, subject.into())) {
            Some(answer) => answer.is_none() && subject.contains('/'),
            None => true,
        };
        let mut open: Vec<(u8, &str)> = asked.filter(is_open).collect();
        open.sort_unstable();
        open.dedup();
        if !open.is_empty() {
            let alternatives = open.iter().flat_map(|(_, subject)| subject.split('|'));
            let names = alternatives.filter_map(|alternative| split_module(alternative).1.split('.').next());
            self.learn(&open, &mut Types::of_kernel(names).context("reading the kernel's BTF")?);
        }
        Ok(())
    }

    pub fn has(&self, member: &str) -> bool {
        self.known(layout::OFFSET, member).is_some()
    }

    pub fn has_hook(&self, name: &str) -> bool {
        self.known(HOOK_ID, name).is_some()
    }

    /// BTF that places those of the `hooks` that the kernel has.
    pub fn stand_in(&self, hooks: &[String]) -> anyhow::Result<aya::Btf> {
        let placed = hooks.iter().filter_map(|name| Some((self.known(HOOK_ID, name)?, name.as_str())));
        Ok(aya::Btf::parse(&btf::stand_in(placed), aya::Endianness::default())?)
    }

    fn learn(&mut self, questions: &[(u8, &str)], types: &mut Types) {
        for &(kind, subject) in questions {
            let answer = subject.split('|').find_map(|alternative| answer(types, kind, alternative));
            self.answers.insert((kind, subject.into()), answer);
        }
    }

    fn known(&self, kind: u8, subject: &str) -> Option<u32> {
        *self.answers.get(&(kind, subject.into()))?
    }

    /// Writes this kernel's answers into an aligned ELF file.
    pub fn write_answers(&self, elf: &mut [u8]) -> anyhow::Result<MissingFields> {
        let mut unanswered: Vec<(usize, Question)> = Vec::new();
        for (at, question) in questions_in(elf) {
            if let Some(answer) = self.known(question.kind, subject(&question)) {
                let place = elf.get_mut(at..).unwrap_or_default();
                Question { answer, ..question }.write_to_prefix(place).ok().context("a question is cut short")?;
            } else if question.required != 0 {
                unanswered.push((at, question));
            }
        }
        if unanswered.is_empty() {
            return Ok(MissingFields::default());
        }
        let lack = |function: Function| {
            let is_read =
                |at: usize| function.references.iter().any(|place| (at..at + size_of::<Question>()).contains(place));
            let (_, question) = unanswered.iter().find(|(at, _)| is_read(*at))?;
            Some((function, subject(question).into()))
        };
        Ok(MissingFields(object::functions(elf)?.into_iter().filter_map(lack).collect()))
    }
}

fn questions_in(object: &[u8]) -> Vec<(usize, Question)> {
    let places = (0..object.len()).step_by(align_of::<Question>());
    let marked = places.filter_map(|at| Some((at, object.get(at..).filter(|rest| rest.starts_with(&MARKER))?)));
    marked.filter_map(|(at, rest)| Some((at, Question::read_from_prefix(rest).ok()?.0))).collect()
}

fn subject(question: &Question) -> &str {
    str::from_utf8(until_nul(&question.subject)).unwrap_or_default()
}

fn split_module(subject: &str) -> (Option<&str>, &str) {
    subject.split_once('/').map_or((None, subject), |(module, rest)| (Some(module), rest))
}

fn answer(types: &mut Types, kind: u8, subject: &str) -> Option<u32> {
    let (module, subject) = split_module(subject);
    let ask = |types: &Types| match kind {
        layout::OFFSET => types.offset(subject),
        layout::BIT_OFFSET => types.bit_offset(subject),
        layout::SIZE => types.size(subject),
        layout::ENUM_VALUE => types.enum_value(subject),
        layout::PARAMETER_COUNT => types.parameter_count(subject),
        HOOK_ID => types.hook_id(subject),
        _ => None,
    };
    match module {
        Some(module) => types.with_module(module, ask),
        None => ask(types),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::object::Build;

    #[test]
    fn the_first_alternative_that_exists_answers() {
        let renamed = Question::new(layout::OFFSET, "outer.old|outer.c.b", true);
        let asked = [renamed, Question::new(layout::OFFSET, "outer.old", false)];
        let mut types = Types::wanting(["outer"]);
        types.add(&crate::kernel::btf::tests::sample());
        let (mut object, mut layout) = ([&[9; 12], asked.as_bytes()].concat(), Layout::default());
        layout.learn(&asked.each_ref().map(|question| (question.kind, subject(question))), &mut types);
        layout.write_answers(&mut object).unwrap();
        let answers: Vec<u32> = questions_in(&object).iter().map(|(_, question)| question.answer).collect();
        assert_eq!(answers, [12, layout::ABSENT]);
    }

    #[test]
    fn a_missing_field_is_held_only_against_the_programs_that_read_it() {
        const MISSING: &str = "io_open.how";
        for build in [Build::Direct, Build::Portable] {
            let mut elf = build.within(crate::probe_object!("opensnoop")).unwrap().to_vec();
            let answer = |(_, question): &(usize, Question)| {
                ((question.kind, subject(question).to_owned()), (subject(question) != MISSING).then_some(8))
            };
            let layout = Layout { answers: questions_in(&elf).iter().map(answer).collect() };
            let lacking = layout.write_answers(&mut elf).unwrap();
            assert_eq!(["ring_open_ended", "open_returned"].map(|name| lacking.of(name)), [Some(MISSING), None]);
        }
    }
}
