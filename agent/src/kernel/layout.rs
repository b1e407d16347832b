//! Answers the questions that a BPF object asks about the kernel's types; see `tracelet_records::layout`.

use anyhow::{Context as _, bail};
use tracelet_records::layout::{self, MARKER, Question};
use zerocopy::{FromBytes as _, IntoBytes as _};

use super::btf::Types;
use crate::text::until_nul;

/// A copy of `object` with this kernel's answers in it.
pub fn answered(object: &[u8]) -> anyhow::Result<Vec<u8>> {
    let questions = questions_in(object);
    let alternatives = questions.iter().flat_map(|(_, question)| subject(question).split('|'));
    let names = alternatives.filter_map(|alternative| split_module(alternative).1.split('.').next());
    let mut types = Types::of_kernel(names).context("reading the kernel's BTF")?;
    write_answers(object, &questions, &mut types)
}

fn questions_in(object: &[u8]) -> Vec<(usize, Question)> {
    let places = (0..object.len()).step_by(align_of::<Question>());
    let marked = places.filter_map(|at| Some((at, object.get(at..).filter(|rest| rest.starts_with(&MARKER))?)));
    marked.filter_map(|(at, rest)| Some((at, Question::read_from_prefix(rest).ok()?.0))).collect()
}

fn write_answers(object: &[u8], questions: &[(usize, Question)], types: &mut Types) -> anyhow::Result<Vec<u8>> {
    let mut object = object.to_vec();
    for (at, question) in questions {
        match subject(question).split('|').find_map(|alternative| answer(types, question.kind, alternative)) {
            Some(answer) => {
                let place = object.get_mut(*at..).unwrap_or_default();
                Question { answer, ..*question }.write_to_prefix(place).ok().context("a question is cut short")?;
            }
            None if question.required != 0 => bail!("this kernel has no {}", subject(question).replace('|', " or ")),
            None => {}
        }
    }
    Ok(object)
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
        let object = write_answers(&object, &questions_in(&object), &mut types)?;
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
