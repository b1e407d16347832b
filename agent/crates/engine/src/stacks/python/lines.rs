//! The line of an instruction, by a code object's table.

/// How many lines after the code's first lies the instruction that is `offset` bytes into it.
pub fn line_offset(minor: u8, table: &[u8], offset: u32) -> i64 {
    let offset = u64::from(offset);
    let pairs = table.as_chunks().0.iter().map(|&[bytes, lines]| (u64::from(bytes), i64::from(lines.cast_signed())));
    match minor {
        // A step counts from its end.
        ..=9 => sum_while(pairs, |_, end| end <= offset),
        10 => sum_while(pairs.map(|(bytes, lines)| (bytes, if lines == -128 { 0 } else { lines })), |start, _| {
            start <= offset
        }),
        11.. => sum_while(table.chunk_by(|_, next| next & 0x80 == 0).map(location), |start, _| start <= offset),
    }
}

/// Each step has its bytes of code, and its change of the line.
fn sum_while(steps: impl Iterator<Item = (u64, i64)>, applies: impl Fn(u64, u64) -> bool) -> i64 {
    let mut end: u64 = 0;
    let applying = steps.take_while(|(bytes, _)| {
        end += bytes;
        applies(end - bytes, end)
    });
    applying.map(|(_, lines)| lines).sum()
}

/// An entry's first byte has its kind and its length. The columns that may follow are of no interest.
fn location(entry: &[u8]) -> (u64, i64) {
    let Some((first, rest)) = entry.split_first() else { return (0, 0) };
    let lines: i64 = match first >> 3 & 15 {
        kind @ 10..=12 => i64::from(kind - 10),
        13 | 14 => signed_number(rest),
        _ => 0,
    };
    (2 * (u64::from(first & 7) + 1), lines)
}

/// Six bits to a byte, the lowest first. The seventh says that more follow, and the lowest of all is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let len: usize = bytes.iter().take(5).take_while(|&byte| byte & 64 != 0).count() + 1;
    let number: i64 = bytes.iter().take(len).rev().fold(0, |number, byte| number << 6 | i64::from(byte & 63));
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop whose body lies 200 lines further down. The expected lines are those of each version's `dis`.
    #[test]
    fn each_versions_table_leads_to_the_line() {
        let located: &[u8] =
            &[128, 0, 219, 13, 14, 136, 1, 244, 82, 6, 0, 9, 10, 136, 33, 142, 4, 241, 83, 6, 0, 14, 15, 240, 84, 6, 0];
        for (minor, table) in [(9, [0, 1, 8, 127, 0, 74, 10, 1]), (10, [8, 1, 0, 127, 10, 74, 4, 1])] {
            assert_eq!([0, 6, 8, 16, 18].map(|offset| line_offset(minor, &table, offset)), [1, 1, 202, 202, 203]);
        }
        assert_eq!(
            [0, 2, 10, 12, 36, 38, 42].map(|offset| line_offset(13, located, offset)),
            [0, 1, 1, 202, 202, 1, 203]
        );
    }
}
