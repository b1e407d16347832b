//! A container's DNS lookups, until it is clear whether they have failed.
//!
//! A resolver tries each domain of its search list, so most errors are followed by an answer.

use serde::{Deserialize, Serialize};
use tracelet_records::blackbox::Happening;

use super::entry::{Entry, Kind, NO_ANSWER, text};
use super::history::History;
use crate::gadgets::network::dns::message::Message;

/// How long resolvers wait for an answer.
const PATIENCE: u64 = 5_000_000_000;
const OPEN_LOOKUPS: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lookups {
    /// The queries that wait for their response.
    waiting: Vec<Entry>,
    /// The errors that an answer for another domain of the search list may still make good.
    failed: Vec<Entry>,
}

impl Lookups {
    pub fn note(&mut self, happening: &Happening, bytes: &[u8], history: &mut History) {
        let Some(message) = Message::parse(bytes) else { return };
        let name: String = text(message.name.strip_suffix(b".").unwrap_or_default()).to_ascii_lowercase();
        if !message.is_response() {
            if self.waiting.len() < OPEN_LOOKUPS && self.waiting.iter().all(|query| query.subject != name) {
                self.waiting.push(Entry::new(happening, Kind::Dns, name, NO_ANSWER.into()));
            }
            return;
        }
        self.waiting.retain(|query| query.subject != name);
        self.failed
            .retain(|error| !is_search_for(&error.subject, &name) && (message.is_error() || error.subject != name));
        if !message.is_error() || self.failed.iter().any(|error| is_search_for(&name, &error.subject)) {
            return;
        }
        let error = Entry::new(happening, Kind::Dns, name, message.response_code().into());
        match self.failed.iter_mut().find(|earlier| earlier.is_repeated_by(&error)) {
            Some(earlier) => earlier.fold_in(error),
            None => self.failed.push(error),
        }
        if self.failed.len() > OPEN_LOOKUPS {
            history.add(self.failed.remove(0));
        }
    }

    /// Moves those that are overdue at this time into the history.
    pub fn settle(&mut self, now: u64, history: &mut History) {
        for open in [&mut self.waiting, &mut self.failed] {
            open.extract_if(.., |entry| now.saturating_sub(entry.first) >= PATIENCE).for_each(|it| history.add(it));
        }
    }
}

/// Whether `longer` is `name` with a domain of a search list at its end, or with more of that domain.
fn is_search_for(longer: &str, name: &str) -> bool {
    let start: usize = longer.split('.').zip(name.split('.')).take_while(|(a, b)| a == b).count();
    let end: usize = longer.rsplit('.').zip(name.rsplit('.')).take_while(|(a, b)| a == b).count();
    let labels: usize = name.split('.').count();
    start > 0 && start + end >= labels && longer.split('.').count() > labels
}
