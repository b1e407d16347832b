//! Answers what probes ask about the kernel's types (see `tracelet_records::layout`), and finds their
//! hooks. Answers are kept, so the kernel's BTF is read only the first time that a gadget is loaded.

use anyhow::{Context as _, bail};
use rustc_hash::FxHashMap;
use tracelet_records::layout::{self, MARKER, Question};
use zerocopy::{FromBytes as _, IntoBytes as _};

use super::btf::{self, Types};
use crate::text::until_nul;

/// The id of a function or of a tracepoint's typedef. The loader's own kind of question.
const HOOK_ID: u8 = u8::MAX;

/// Bounded by what the built-in gadgets ask.
#[derive(Default)]
pub struct Layout {
    answers: FxHashMap<(u8, String), Option<u32>>,
}

impl Layout {
    /// A copy of `object` with this kernel's answers in it, and BTF that places the `hooks` that it has.
    pub fn prepare(&mut self, object: &[u8], hooks: &[String]) -> anyhow::Result<(Vec<u8>, aya::Btf)> {
        let questions = questions_in(object);
        let asked = questions.iter().map(|(_, question)| (question.kind, subject(question)));
        let asked = asked.chain(hooks.iter().map(|name| (HOOK_ID, name.as_str())));
        // A module may have been loaded since it was last asked for.
        let is_open = |&(kind, subject): &(u8, &str)| match self.answers.get(&(kind, subject.into())) {
            Some(answer) => answer.is_none() && subject.contains('/'),
            None => true,
        };
        let open: Vec<(u8, &str)> = asked.filter(is_open).collect();
        if !open.is_empty() {
            let alternatives = open.iter().flat_map(|(_, subject)| subject.split('|'));
            let names = alternatives.filter_map(|alternative| split_module(alternative).1.split('.').next());
            self.learn(&open, &mut Types::of_kernel(names).context("reading the kernel's BTF")?);
        }
        let placed = hooks.iter().filter_map(|name| Some((self.known(HOOK_ID, name)?, name.as_str())));
        let stand_in = aya::Btf::parse(&btf::stand_in(placed), aya::Endianness::default())?;
        Ok((self.write_answers(object, &questions)?, stand_in))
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

    fn write_answers(&self, object: &[u8], questions: &[(usize, Question)]) -> anyhow::Result<Vec<u8>> {
        let mut object = object.to_vec();
        for (at, question) in questions {
            if let Some(answer) = self.known(question.kind, subject(question)) {
                let place = object.get_mut(*at..).unwrap_or_default();
                Question { answer, ..*question }.write_to_prefix(place).ok().context("a question is cut short")?;
            } else if question.required != 0 {
                bail!("this kernel has no {}", subject(question).replace('|', " or "));
            }
        }
        Ok(object)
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

    fn answers(asked: &[Question]) -> anyhow::Result<Vec<u32>> {
        let mut types = Types::wanting(["outer"]);
        types.add(&crate::kernel::btf::tests::sample());
        let object = [&[9; 12], asked.as_bytes()].concat();
        let mut layout = Layout::default();
        layout.learn(&asked.iter().map(|question| (question.kind, subject(question))).collect::<Vec<_>>(), &mut types);
        let object = layout.write_answers(&object, &questions_in(&object))?;
        Ok(questions_in(&object).iter().map(|(_, question)| question.answer).collect())
    }

    #[test]
    fn the_first_alternative_that_exists_answers() {
        let renamed = Question::new(layout::OFFSET, "outer.old|outer.c.b", true);
        let optional = Question::new(layout::OFFSET, "outer.old", false);
        assert_eq!(answers(&[renamed, optional]).unwrap(), [12, layout::ABSENT]);
    }

    #[test]
    fn a_missing_field_is_named() {
        let error = answers(&[Question::new(layout::OFFSET, "outer.x|outer.y", true)]).unwrap_err();
        assert_eq!(error.to_string(), "this kernel has no outer.x or outer.y");
    }
}
