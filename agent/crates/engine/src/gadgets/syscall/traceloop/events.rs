//! Recorded calls as events. Only those that are asked for, and fit, are ever decoded.

use tracelet_core::event::Event;
use tracelet_core::event::common::{COMM, MOUNT_NAMESPACE, PID, TID};
use tracelet_core::gadgets::traceloop::{
    CPU, ERR, PARAMETER_CONTENT, PARAMETER_DECODED, PARAMETER_NAME, PARAMETER_TRUNCATED, PARAMETER_VALUE, PARAMETERS,
    RET, SYSCALL,
};
use tracelet_core::output::Document;
use tracelet_core::output::budget::stored_size;
use tracelet_core::query::MASK;
use tracelet_core::text::{quoted, until_nul};
use tracelet_records::syscall::{CONTENT_LIMIT, Call, Content, capture};
use zerocopy::IntoBytes as _;

use super::arguments;
use crate::gadgets::decode::{limited, syscall_name};
use crate::gadgets::syscall::signatures;
use crate::output::{RowSieve, Source};

/// An array of several containers' calls in order of time. Each gets an equal share of the room that is
/// left when its turn comes, and fills it with its newest.
pub struct Answer<'a> {
    events: Vec<(u64, Document)>,
    sieve: RowSieve<'a>,
    room: usize,
    containers_left: usize,
    pub left_out: usize,
    /// The calls that `where` has rejected.
    pub rejected: usize,
}

impl<'a> Answer<'a> {
    pub fn new(budget: usize, containers: usize, sieve: RowSieve<'a>) -> Self {
        Self {
            events: Vec::new(),
            sieve,
            room: budget.saturating_sub("[]".len()),
            containers_left: containers,
            left_out: 0,
            rejected: 0,
        }
    }

    /// `calls` are newest first.
    pub fn add(&mut self, source: &Source, calls: &[Call]) {
        let mut share = self.room / self.containers_left.max(1);
        self.containers_left = self.containers_left.saturating_sub(1);
        let (sieve, masks): (RowSieve<'_>, bool) = (self.sieve, self.sieve.is_masking());
        let kept =
            Vec::from_iter(calls.iter().filter(|call| sieve.keeps(|event| write_call(source, call, masks, event))));
        (self.left_out, self.rejected) = (self.left_out + kept.len(), self.rejected + calls.len() - kept.len());
        for call in kept {
            let event: Document = sieve.document(|event| write_call(source, call, masks, event));
            let size = stored_size(event.text.as_bytes()) + ",".len();
            let Some(rest) = share.checked_sub(size) else { break };
            (share, self.room, self.left_out) = (rest, self.room - size, self.left_out - 1);
            self.events.push((call.time, event));
        }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// One line.
    pub fn into_document(mut self) -> Document {
        self.events.reverse();
        self.events.sort_by_key(|(time, _)| *time);
        let events: Vec<Document> = self.events.into_iter().map(|(_, event)| event).collect();
        let text: String =
            format!("[{}]", events.iter().map(|event| event.text.as_str()).collect::<Vec<_>>().join(","));
        Document::of_list(text, events)
    }
}

fn write_call(source: &Source, call: &Call, masks_buffers: bool, event: &mut Event<'_>) {
    let name = syscall_name(call.number.into(), call.is_32_bit != 0);
    source.write_at(call.time, event);
    event
        .put_some(MOUNT_NAMESPACE, call.mount_namespace)
        .put(CPU, call.cpu)
        .put_some(PID, call.pid)
        .put_some(TID, call.tid)
        .put_some(COMM, until_nul(call.comm.as_bytes()))
        .put(SYSCALL, name.map_or_else(|| format!("syscall_{:x}", call.number), String::from));
    let mut arguments = signatures::arguments(name.unwrap_or_default()).zip(call.arguments).peekable();
    let mut contents = call.contents.iter();
    if arguments.peek().is_some() {
        event.objects(PARAMETERS, arguments, |(argument, register), event| {
            let value = if argument.is_pointer { format!("{register:#x}") } else { register.to_string() };
            event.put(PARAMETER_NAME, argument.name).put(PARAMETER_VALUE, value);
            if !argument.is_pointer
                && let Some(text) =
                    arguments::decoded(name.unwrap_or_default(), argument.name, register, call.is_32_bit != 0)
            {
                event.put(PARAMETER_DECODED, text);
            }
            if let Some((bytes, cut)) = argument.capture.and_then(|_| contents.next()).and_then(content) {
                let is_masked: bool =
                    masks_buffers && argument.capture != Some(capture::STRING) && holds_data(name, call);
                let bytes: &[u8] = if is_masked && !bytes.is_empty() { MASK.as_bytes() } else { bytes };
                event.put(PARAMETER_CONTENT, quoted_bytes(bytes)).put_some(PARAMETER_TRUNCATED, cut);
            }
        });
    }
    event.put(RET, result(name, call));
    event.put_some(ERR, if call.finished != 0 && (-4095..0).contains(&call.result) { -call.result } else { 0 });
}

/// No pattern could find the secret in what a program reads from a key file. A path or an error message says more
/// about a crash than it is likely to give away, so those are masked like any other text.
fn holds_data(name: Option<&str>, call: &Call) -> bool {
    let is_error_message: bool = name == Some("write") && call.arguments[0] as i32 == libc::STDERR_FILENO;
    !is_error_message && !matches!(name, Some("getcwd" | "readlink" | "readlinkat"))
}

fn content(content: &Content) -> Option<(&[u8], bool)> {
    Some(limited(content.bytes.get(..usize::from(content.len.checked_sub(1)?))?, CONTENT_LIMIT))
}

/// As [`quoted`], with `\xNN` for a byte that is not UTF-8.
fn quoted_bytes(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        let valid = quoted(chunk.valid());
        text += valid.get(1..valid.len() - 1).unwrap_or_default();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text + "\""
}

fn result(name: Option<&str>, call: &Call) -> String {
    match (name, call.finished, call.result) {
        (Some("exit" | "exit_group" | "rt_sigreturn" | "sigreturn"), ..) => "X".into(),
        (_, 0, _) => "unfinished".into(),
        (.., error @ -4095..0) => format!("-1 ({})", error_text(-error as i32)),
        (.., value) => value.to_string(),
    }
}

fn error_text(errno: i32) -> String {
    let message = std::io::Error::from_raw_os_error(errno).to_string();
    let text = match errno {
        ..=libc::EHWPOISON => message.split(" (os error").next(),
        // These errnos are the kernel's own, such as for a call that it will restart. The C library never sees them.
        _ => syscalls::Errno::new(errno).name(),
    };
    match text.and_then(|text| text.split_at_checked(1)) {
        Some((initial, rest)) if rest.starts_with(char::is_lowercase) => initial.to_lowercase() + rest,
        Some((initial, rest)) => [initial, rest].concat(),
        None => format!("errno {errno}"),
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut crate::output::Output) {
    let mut answer = Answer::new(usize::MAX, 1, output.row_sieve());
    answer.add(source, &crate::gadgets::replay::each(records).collect::<Vec<Call>>());
    let document: Document = answer.into_document();
    output.answer(document);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use serde_json::Value;
    use zerocopy::{FromBytes as _, FromZeros as _};

    use super::*;

    const PLAIN: RowSieve<'_> = RowSieve { queries: &[], with_values: false };

    fn times(json: &str) -> Vec<i64> {
        let events: Vec<Value> = serde_json::from_str(json).unwrap();
        events.iter().map(|event| event["pid"].as_i64().or(event["timestamp"].as_i64()).unwrap()).collect()
    }

    fn answer(budget: usize, containers: &[&[u32]]) -> (String, usize) {
        let mut answer = Answer::new(budget, containers.len(), PLAIN);
        for times in containers {
            let call = |&time: &u32| Call { time: time.into(), pid: time, ..Call::new_zeroed() };
            answer.add(&Source::new(Arc::default()), &times.iter().map(call).collect::<Vec<_>>());
        }
        let left_out = answer.left_out;
        (answer.into_document().text, left_out)
    }

    #[test]
    fn each_container_keeps_its_newest_calls_when_not_all_fit() {
        let four = stored_size(answer(usize::MAX, &[&[4, 3, 2, 1]]).0.as_bytes());
        let (json, left_out) = answer(four + four / 8, &[&[9, 7, 6, 5, 4], &[8, 2, 1]]);
        assert_eq!((times(&json), left_out), (vec![2, 7, 8, 9], 4));
    }

    #[test]
    fn errors_read_as_in_the_trace_api() {
        assert_eq!([libc::EBADF, 512, 4000].map(error_text), ["bad file descriptor", "ERESTARTSYS", "errno 4000"]);
    }

    #[test]
    fn content_is_quoted_and_escaped_once_more() {
        assert_eq!(quoted_bytes(b"a\"\n\xff\0"), r#""a\"\n\xff\x00""#);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_call_gives_valid_json_within_the_budget(
            bytes in prop::collection::vec(any::<u8>(), size_of::<Call>()),
            (number, len, budget) in (-1..500, 0..140_u16, 2..3000_usize),
        ) {
            let mut call = Call { number, ..Call::read_from_bytes(&bytes).unwrap() };
            call.contents[0].len = len;
            let mut answer = Answer::new(budget, 1, PLAIN);
            answer.add(&Source::new(Arc::default()), &[call, call]);
            let json = answer.into_document().text;
            prop_assert!(stored_size(json.as_bytes()) <= budget && !json.contains('\n'));
            prop_assert!(serde_json::from_str::<Vec<Value>>(&json).is_ok());
        }
    }
}
