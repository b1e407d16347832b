//! Picks out the lines of `status.output` that have not been shown yet.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher as _, RandomState};

use super::interleave::Stamp;

/// This is many times what an output holds, because a line can drop out of a full output and later come back.
const REMEMBERED: usize = 1 << 17;

#[derive(Default)]
pub struct UnseenLines {
    hasher: RandomState,
    known: HashSet<u64>,
    oldest_first: VecDeque<u64>,
    last_interval: Option<String>,
    newest_time: i64,
}

impl UnseenLines {
    pub fn lines(&mut self, output: &str, is_top: bool) -> Vec<String> {
        if is_top {
            return self.intervals(output);
        }
        output.lines().filter(|line| self.is_new(line)).map(String::from).collect()
    }

    fn is_new(&mut self, line: &str) -> bool {
        let digest = self.hasher.hash_one(line);
        let is_new = self.known.insert(digest);
        if is_new {
            self.oldest_first.push_back(digest);
        }
        if self.oldest_first.len() > REMEMBERED
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.known.remove(&oldest);
        }
        is_new
    }

    /// An interval's line changes as more nodes report, so its time tells whether it was shown.
    /// Intervals without rows have none, and are shown only to clear the rows before them.
    fn intervals(&mut self, output: &str) -> Vec<String> {
        let mut fresh = Vec::new();
        for line in output.lines() {
            if let Some(time) = Stamp::of(line).timestamp.filter(|time| *time > self.newest_time) {
                self.newest_time = time;
                fresh.push(line.to_owned());
            }
        }
        let last = output.lines().last().filter(|line| Stamp::of(line).timestamp.is_none());
        let previous = fresh.last().or(self.last_interval.as_ref());
        fresh.extend(last.filter(|line| previous.is_none_or(|previous| previous != line)).map(String::from));
        self.last_interval = fresh.last().cloned().or(self.last_interval.take());
        fresh
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_shown_once_even_if_it_leaves_the_output_and_returns() {
        let mut fresh = UnseenLines::default();
        assert_eq!(fresh.lines("a\nb\n", false), ["a", "b"]);
        assert_eq!(fresh.lines("late\nb\nc\n", false), ["late", "c"]);
        assert_eq!(fresh.lines("a\nb\nc\n", false), [""; 0]);
    }

    #[test]
    fn an_interval_is_shown_once_and_a_quiet_one_clears_it() {
        let mut fresh = UnseenLines::default();
        let (one, revised, two) = (r#"{"timestamp":1}"#, r#"{"timestamp":1,"stats":[]}"#, r#"{"timestamp":2}"#);
        assert_eq!(fresh.lines(one, true), [one]);
        assert_eq!(fresh.lines(&[revised, two, "{}"].join("\n"), true), [two, "{}"]);
        assert_eq!(fresh.lines(&[revised, two, "{}", "{}"].join("\n"), true), [""; 0]);
    }
}
