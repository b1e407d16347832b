//! Turns as much of a `where` as it can into tests for the probe.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use tracelet_core::event::common::{COMM, GID, UID};
use tracelet_core::event::{Field, Type};
use tracelet_core::gadgets::Query;
use tracelet_core::query::{Condition, Test, TextMatch};
use tracelet_records::prefilter::{
    ADDRESSES, ALTERNATIVES, BytesTest, Gap, NUMBERS, NumberTest, Pattern, Place, Prefilter, TEXT_WORDS,
};
use tracelet_records::seats::Mark;
use zerocopy::IntoBytes as _;

const COMM_BYTES: usize = 16;
/// The probe ends what it has read with a NUL, even where the text goes on.
const TEXT_BYTES: usize = TEXT_WORDS * size_of::<u64>() - 1;

/// The fields whose values a probe has before it builds a record, in the order in which it tests them.
#[derive(Clone, Copy, Debug)]
pub struct Testable {
    /// Up to four.
    pub numbers: &'static [Field],
    /// Up to two.
    pub addresses: &'static [Field],
    /// The field of the process's id, if the probe tests that, `uid`, `gid` and `comm`.
    pub process: Option<Field>,
    /// A text, of which it tests the start.
    pub text: Option<Field>,
    /// For a probe that is told where to look: all that it can test, of which those with conditions are chosen.
    pub placed: &'static [Placed],
}

/// A number, an address or a text in a declared gadget's record.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// Its declaration.
    pub field: Field,
    /// Where it is.
    pub place: Place,
    /// Whether it can be too large for the probe, which then takes it for negative.
    pub is_unsigned: bool,
}

impl Testable {
    /// For a probe that tests nothing.
    pub const NOTHING: Self = Self { numbers: &[], addresses: &[], process: None, text: None, placed: &[] };

    /// The tests, and the marks of those kinds that reject anything.
    pub(crate) fn prefilter(&self, query: &Query) -> (Prefilter, Vec<Mark>) {
        let on = |field: Field| query.conditions.iter().filter(move |condition| condition.path.field.key == field.key);
        // `where` sees masked text, and the probe does not.
        let text = |field: Field, room: usize| {
            on(field).filter(|_| query.redactor.is_none()).find_map(|it| text_test(it, room)).unwrap_or_default()
        };
        let mut tests = Prefilter::default();
        for (test, field) in tests.numbers.iter_mut().zip(self.numbers) {
            *test = number_test(on(*field), i64::MIN);
        }
        for (test, field) in tests.addresses.iter_mut().zip(self.addresses) {
            *test = on(*field).find_map(address_test).unwrap_or_default();
        }
        if let Some(pid) = self.process {
            [tests.pid, tests.uid, tests.gid] =
                [pid, UID.field(), GID.field()].map(|field| number_test(on(field), i64::MIN));
            tests.comm = text(COMM.field(), COMM_BYTES);
        }
        tests.text = self.text.map(|field| text(field, TEXT_BYTES)).unwrap_or_default();
        let mut free: [Range<usize>; 3] = [0..NUMBERS, 0..ADDRESSES, 0..1];
        for &Placed { field, place, is_unsigned } in self.placed.iter().filter(|it| on(it.field).next().is_some()) {
            match field.kind {
                Type::Text => free[2]
                    .next()
                    .map(|_| (tests.text, tests.places[NUMBERS + ADDRESSES]) = (text(field, TEXT_BYTES), place)),
                Type::Address => free[1].next().map(|at| {
                    (tests.addresses[at], tests.places[NUMBERS + at]) =
                        (on(field).find_map(address_test).unwrap_or_default(), place);
                }),
                _ => free[0].next().map(|at| {
                    (tests.numbers[at], tests.places[at]) =
                        (number_test(on(field), if is_unsigned { 0 } else { i64::MIN }), place);
                }),
            };
        }
        // Such a probe makes all these tests in one go.
        let placed_text: &[u8] = if self.placed.is_empty() { &[] } else { tests.text.as_bytes() };
        let kinds: [(Mark, &[&[u8]]); 3] = [
            (Mark::Values, &[tests.numbers.as_bytes(), tests.addresses.as_bytes(), placed_text]),
            (Mark::Process, &[tests.pid.as_bytes(), tests.uid.as_bytes(), tests.gid.as_bytes(), tests.comm.as_bytes()]),
            (Mark::Text, &[tests.text.as_bytes()]),
        ];
        let used = kinds.into_iter().filter(|(_, tests)| tests.iter().copied().flatten().any(|byte| *byte != 0));
        let marks: Vec<Mark> = used.map(|(mark, _)| mark).collect();
        (tests, marks)
    }
}

/// Rejects the widest of the gaps that the conditions leave, but first that with 0, which is the commonest result.
/// Numbers below `least` pass.
fn number_test<'a>(conditions: impl Iterator<Item = &'a Condition>, least: i64) -> NumberTest {
    let (lowest, highest): (i128, i128) = (i64::MIN.into(), i64::MAX.into());
    let clamp = |range: RangeInclusive<i128>| (i128::from(least).max(*range.start()), highest.min(*range.end()));
    let mut gaps: Vec<(i128, i128)> =
        conditions.flat_map(rejected).map(clamp).filter(|(from, to)| from <= to).collect();
    // What lies above and below the wanted numbers is one gap, since a gap goes on at the lowest.
    if let Some(below) = gaps.iter().position(|&(from, to)| from == lowest && to < highest)
        && let Some(above) = gaps.iter().position(|&(from, to)| from > lowest && to == highest)
    {
        gaps[above].1 += gaps[below].1 - lowest + 1;
        gaps.remove(below);
    }
    gaps.sort_by_key(|(from, to)| Reverse(((from..=to).contains(&&0), to - from)));
    let mut test = NumberTest::default();
    for (gap, (from, to)) in test.gaps.iter_mut().zip(gaps) {
        *gap = Gap { start: from as u64, len: u64::try_from(to - from + 1).unwrap_or(u64::MAX) };
    }
    test
}

fn rejected(condition: &Condition) -> Vec<RangeInclusive<i128>> {
    let Test::Integers(ranges) = &condition.test else { return Vec::new() };
    let mut ranges: Vec<RangeInclusive<i128>> = ranges.clone();
    if condition.is_negated {
        return ranges;
    }
    ranges.sort_by_key(|range| *range.start());
    let (mut between, mut next): (Vec<RangeInclusive<i128>>, i128) = (Vec::new(), i128::MIN);
    for range in ranges {
        between.push(next..=range.start().saturating_sub(1));
        next = next.max(range.end().saturating_add(1));
    }
    between.push(next..=i128::MAX);
    between
}

fn address_test(condition: &Condition) -> Option<BytesTest> {
    let Test::Networks(networks) = &condition.test else { return None };
    let patterns = networks.iter().map(|network| pattern(&network.bits.to_be_bytes(), &network.mask.to_be_bytes()));
    bytes_test(patterns.collect(), condition.is_negated)
}

/// The probe has `room` bytes of the text.
fn text_test(condition: &Condition, room: usize) -> Option<BytesTest> {
    let Test::Texts(kind @ (TextMatch::Whole | TextMatch::Prefix), operands) = &condition.test else { return None };
    let of_operand = |operand: &String| {
        let mut bytes: Vec<u8> = operand.bytes().chain((*kind == TextMatch::Whole).then_some(0)).collect();
        // These may stand for bytes that are not UTF-8.
        let is_literal: bool = !operand.contains(['\\', '\0', char::REPLACEMENT_CHARACTER]);
        let is_usable: bool = is_literal && (bytes.len() <= room || !condition.is_negated);
        bytes.truncate(room);
        is_usable.then(|| pattern(&bytes, &vec![u8::MAX; bytes.len()]))
    };
    bytes_test(operands.iter().map(of_operand).collect::<Option<_>>()?, condition.is_negated)
}

fn pattern(bits: &[u8], mask: &[u8]) -> Pattern {
    let mut pattern = Pattern::default();
    pattern.bits.as_mut_bytes().iter_mut().zip(bits).for_each(|(place, byte)| *place = *byte);
    pattern.mask.as_mut_bytes().iter_mut().zip(mask).for_each(|(place, byte)| *place = *byte);
    pattern
}

/// To reject only some of the alternatives is safe, but to keep only some is not.
fn bytes_test(patterns: Vec<Pattern>, is_negated: bool) -> Option<BytesTest> {
    let first: Pattern = *patterns.first().filter(|_| is_negated || patterns.len() <= ALTERNATIVES)?;
    Some(BytesTest { patterns: [first, *patterns.get(1).unwrap_or(&first)], is_negated: is_negated.into() })
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr};

    use proptest::prelude::*;
    use tracelet_core::event::Event;
    use tracelet_core::event::network::{DST, DST_ADDR};
    use tracelet_core::gadgets::{Gadget, opensnoop, tcpretrans};

    use super::*;
    use crate::gadgets::implementation;

    fn compiled(gadget: &Gadget, given: &[(&str, &str)]) -> (Query, Prefilter, Vec<Mark>) {
        let given = given.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let query = gadget.query(&gadget.parse_parameters(Some(&given)).unwrap()).unwrap();
        let (tests, marks) = implementation(gadget).unwrap().testable.prefilter(&query);
        (query, tests, marks)
    }

    /// Whether the probe passes an open, and whether `where` keeps it.
    fn verdicts(expression: &str, err: i64, path: &str) -> (bool, bool) {
        let (query, tests, _) = compiled(&opensnoop::GADGET, &[("where", expression)]);
        let mut words = [0_u64; TEXT_WORDS];
        words.as_mut_bytes().iter_mut().zip(path.bytes().take(TEXT_BYTES)).for_each(|(place, byte)| *place = byte);
        let mut event = Event::value(|event| _ = event.put(opensnoop::ERR, err).put(opensnoop::PATH, path));
        (tests.numbers[0].passes(err) && tests.text.passes(&words), query.sift(&mut event))
    }

    #[test]
    fn the_probe_rejects_all_that_a_usual_expression_does() {
        for expression in ["err!=0,path^=/etc", "err==ENOENT", "err>=2,err<13,path!=/etc|/e", "path==/etc/a|/e"] {
            for (err, path) in (0..15).flat_map(|err| ["/etc/a", "/etc", "/e", "/var", ""].map(|path| (err, path))) {
                let (passes, holds) = verdicts(expression, err, path);
                assert_eq!(passes, holds, "{expression} {err} {path}");
            }
        }
    }

    #[test]
    fn success_is_rejected_even_where_there_are_more_gaps_than_the_probe_has() {
        assert_eq!(verdicts("err==ENOENT|EACCES", 0, "/etc"), (false, false));
    }

    #[test]
    fn only_the_kinds_in_use_are_marked_and_no_text_is_tested_before_it_is_masked() {
        let marks = |given: &[(&str, &str)]| compiled(&opensnoop::GADGET, given).2;
        assert_eq!(marks(&[("where", "path~a,fd>3")]), []);
        assert_eq!(marks(&[("where", "comm==sh,path^=/a")]), [Mark::Process, Mark::Text]);
        assert_eq!(marks(&[("where", "err>0,comm==sh,path^=/a"), ("redact", "true")]), [Mark::Values]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn the_probe_passes_whatever_where_keeps(
            numbers in prop::collection::vec("err((==|!=)[0-5](\\|[0-5]){0,3}|(<|<=|>|>=)[0-5])", 0..3),
            text in "path(==|!=|\\^=)(a{29})?[ab]{1,4}(\\|[ab]{1,2}){0,2}",
            (err, path) in (0..7_i64, "(a{29})?[ab]{0,4}"),
        ) {
            for expression in [numbers.join(","), text] {
                let (passes, holds) = verdicts(&expression, err, &path);
                prop_assert!(passes || !holds);
            }
        }

        #[test]
        fn the_probe_tests_a_network_as_where_does(
            expression in "dst\\.addr(==|!=)(10\\.0\\.[0-3]\\.0/(16|23|24|32)|fd00::/8)",
            third in 0..5_u8,
        ) {
            let (query, tests, _) = compiled(&tcpretrans::GADGET, &[("where", &expression)]);
            let address = IpAddr::from(Ipv4Addr::new(10, 0, third, 0));
            let words: [u64; 2] = zerocopy::transmute!(crate::gadgets::endpoint::words(address));
            let mut event = Event::value(|event| _ = event.group(DST, |end| _ = end.put(DST_ADDR, address)));
            prop_assert_eq!(tests.addresses[1].passes(&words), query.sift(&mut event));
        }
    }
}
