//! Fitting output into `status.output`, whose cap counts the text as the API server stores it.

use crate::text::into_text;

/// The size of `text` inside a JSON string, escaped as the API server does it.
pub fn stored_size(text: &[u8]) -> usize {
    let size = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        // 0xE2 is the first byte of U+2028 and U+2029, which take six bytes when escaped. Every character that starts
        // with it is counted so, which errs on the safe side.
        0..0x20 | b'<' | b'>' | b'&' => 6,
        0xE2 => 4,
        _ => 1,
    };
    text.iter().map(size).sum()
}

/// A JSON array of as many leading `items` as fit `budget`, one to a line, and how many those are.
pub fn fit_array<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>, budget: usize) -> (String, usize) {
    const SEPARATOR: &[u8] = b",\n ";
    let mut room = budget.saturating_sub(stored_size(b"[\n]"));
    let mut text = Vec::from(*b"[");
    let mut count = 0;
    for item in items {
        let Some(left) = room.checked_sub(stored_size(item.as_ref()) + stored_size(SEPARATOR)) else { break };
        room = left;
        text.extend_from_slice(if count == 0 { b"\n " } else { SEPARATOR });
        text.extend_from_slice(item.as_ref());
        count += 1;
    }
    text.extend_from_slice(if count == 0 { b"]" } else { b"\n]" });
    (into_text(text), count)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn escapes_count_at_their_stored_length() {
        assert_eq!(stored_size("a\"\n<\u{2028}".as_bytes()), 1 + 2 + 2 + 6 + 6);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_cut_array_is_valid_and_within_its_budget(items: Vec<String>, budget in 4_usize..600) {
            let (text, count) = fit_array(items.iter().map(|item| serde_json::to_vec(item).unwrap()), budget);
            prop_assert!(serde_json::to_string(&text).unwrap().len() - 2 <= budget);
            prop_assert_eq!(serde_json::from_str::<Vec<String>>(&text).unwrap(), &items[..count]);
        }
    }
}
