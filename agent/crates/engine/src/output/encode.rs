//! From a record to its line of JSON.

use tracelet_core::event::Event;
use tracelet_core::event::json::Object;

use super::Source;

/// Puts the fields of a record that is one event by itself. `None` when the record is malformed.
pub type Decode = &'static (dyn Fn(&[u8], &mut Event<'_>) -> Option<()> + Sync);

/// Appends one event's line, or nothing if `fill` gives `None`.
#[inline]
pub(super) fn write_line(
    buffer: &mut Vec<u8>,
    source: &Source,
    time: u64,
    fill: impl FnOnce(&mut Event<'_>) -> Option<()>,
) -> Option<()> {
    let start: usize = buffer.len();
    let mut filled: Option<()> = None;
    Object::write(buffer, |object| {
        source.write_common(time, object);
        filled = Event::append_to(object, fill);
    });
    buffer.push(b'\n');
    filled.or_else(|| {
        buffer.truncate(start);
        None
    })
}
