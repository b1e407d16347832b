//! A failure as an event, cut to the room that it has.

use tracelet_core::event::Event;
use tracelet_core::event::common::COMM;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::blackbox::{
    CAUSE, COUNT, ENTRY_COMM, ENTRY_COUNT, ENTRY_FIRST_TIME, ENTRY_KIND, ENTRY_PID, ENTRY_RESULT, ENTRY_SUBJECT,
    ENTRY_TIME, EXIT_CODE, FIRST_TIMESTAMP, GUESS, INCIDENT, INCOMPLETE, LIFETIME, MEMORY_LIMIT, PROCESS_COMM,
    PROCESS_PID, PROCESS_RSS, PROCESSES, SIGNAL, STACK, SUMMARY, TIMELINE, USAGE, USAGE_MEMORY, USAGE_THROTTLED,
    USAGE_TIME,
};
use tracelet_core::output::budget::stored_size;

use super::entry::{Entry, Kind, signal};
use super::recording::Recording;
use super::register::Tally;
use super::verdict::{Verdict, is_telling};
use crate::kernel::clock::wall_time;

pub struct Incident<'a> {
    id: &'a str,
    tally: Tally,
    verdict: &'a Verdict<'a>,
    recording: &'a Recording,
    /// Oldest first.
    timeline: Vec<&'a Entry>,
    /// How many frames, processes and samples it has room for, of each.
    items: usize,
}

impl<'a> Incident<'a> {
    pub fn new(id: &'a str, tally: Tally, verdict: &'a Verdict<'a>, recording: &'a Recording) -> Self {
        let is_shown = |entry: &&Entry| entry.kind == Kind::Connect || is_telling(entry, verdict.exit_code);
        let mut timeline: Vec<&Entry> = recording.history.entries().iter().filter(is_shown).collect();
        timeline.sort_by_key(|entry| entry.last);
        Self { id, tally, verdict, recording, timeline, items: 32 }
    }

    /// Leaves out the oldest of the timeline and then the other details, until it takes at most this many stored bytes.
    pub fn within(mut self, budget: usize) -> Self {
        const LAST_ENTRIES: usize = 4;
        while stored_size(Event::json(|event| self.write(event)).as_bytes()) > budget {
            match (self.timeline.len(), self.items) {
                (0, 0) => break,
                (..=LAST_ENTRIES, 1..) => self.items /= 2,
                _ => _ = self.timeline.remove(0),
            }
        }
        self
    }

    pub fn write(&self, event: &mut Event<'_>) {
        let Verdict { cause, is_guess, summary, exit_code, crash, oom } = self.verdict;
        event.put(INCIDENT, self.id).put(CAUSE, Word(cause)).put_some(GUESS, *is_guess).put(SUMMARY, summary);
        event.put(EXIT_CODE, exit_code).put(COUNT, self.tally.count).put(FIRST_TIMESTAMP, self.tally.first);
        if let Some(main) = &self.recording.main {
            main.status.signal().map(|number| event.put(SIGNAL, signal(number)));
            event.put(COMM, &main.comm).put(LIFETIME, main.time.saturating_sub(main.started));
        }
        event.put_some(INCOMPLETE, self.recording.is_incomplete);
        if let Some(crash) = crash.filter(|crash| !crash.stack.is_empty()) {
            event.list(STACK, crash.stack.iter().take(self.items));
        }
        if let Some(oom) = oom {
            event.put(MEMORY_LIMIT, oom.limit).objects(
                PROCESSES,
                oom.processes.iter().take(self.items),
                |process, item| {
                    item.put(PROCESS_PID, process.pid).put(PROCESS_COMM, &process.comm).put(PROCESS_RSS, process.bytes);
                },
            );
        }
        event.objects(TIMELINE, &self.timeline, |entry, item| write_entry(entry, item));
        let older: usize = self.recording.usage.samples().count().saturating_sub(self.items);
        event.objects(USAGE, self.recording.usage.samples().skip(older), |(sample, throttled), item| {
            item.put(USAGE_TIME, wall_time(sample.time)).put(USAGE_MEMORY, sample.memory);
            throttled.map(|percent| item.put(USAGE_THROTTLED, percent));
        });
    }
}

fn write_entry(entry: &Entry, item: &mut Event<'_>) {
    item.put(ENTRY_TIME, wall_time(entry.last))
        .put(ENTRY_KIND, Word(entry.kind.name()))
        .put_some(ENTRY_SUBJECT, &entry.subject)
        .put_some(ENTRY_RESULT, &entry.result)
        .put_some(ENTRY_PID, entry.pid)
        .put_some(ENTRY_COMM, &entry.comm);
    if entry.count > 1 {
        item.put(ENTRY_COUNT, entry.count).put(ENTRY_FIRST_TIME, wall_time(entry.first));
    }
}
