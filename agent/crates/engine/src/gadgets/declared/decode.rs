//! From a declared gadget's record to its event.

use std::mem::offset_of;
use std::net::IpAddr;

use tracelet_core::declaration::Form;
use tracelet_core::event::{Event, Key, class};
use tracelet_core::gadgets::Gadget;
use tracelet_core::gadgets::declared::{Declared as Description, PROBE, TRUNCATED, UNREADABLE};
use tracelet_core::text::until_nul;
use tracelet_records::WALK_CUT;
use tracelet_records::declared::{Declared, Span, WALK_PATHLESS, action};
use tracelet_records::network::Ends;
use tracelet_records::prefilter::{IN_SLOT, Place, TEXT_WORDS};
use zerocopy::FromBytes as _;

use super::values::Fetch;
use crate::gadgets::decode::{limited, path_from, pathless_name, walked_path, write_process};
use crate::gadgets::endpoint::address;
use crate::tracer::Placed;

/// The fields of one probe's records.
pub struct Layout {
    pub name: String,
    pub slots: Vec<Slot>,
}

pub struct Slot {
    pub name: String,
    pub index: u8,
    pub helper: Option<u8>,
    pub fetch: Fetch,
}

/// The keys that a form needs.
enum Keys {
    Integer(Key<class::Integer>),
    Flag(Key<class::Flag>),
    Text(Key<class::Text>),
    List(Key<class::List>),
    Socket(Key<class::Group>, [Side; 2]),
    Address(AddressKeys),
}

type Side = (Key<class::Group>, End);

struct AddressKeys {
    group: Key<class::Group>,
    family: Key<class::Text>,
    end: End,
    path: Key<class::Text>,
}

#[derive(Clone, Copy)]
struct End(Key<class::Address>, Key<class::Integer>);

pub struct Decoder {
    probes: Vec<(String, Vec<(Slot, Keys)>)>,
    names_probe: bool,
}

/// What follows a record's head.
#[derive(Clone, Copy)]
struct Body<'a> {
    bytes: &'a [u8],
    unreadable: u32,
}

impl<'a> Body<'a> {
    fn number(self, slot: u8) -> Option<u64> {
        let bytes: &[u8; 8] = self.bytes.get(usize::from(slot) * 8..)?.first_chunk()?;
        (self.unreadable.checked_shr(slot.into())? & 1 == 0).then(|| u64::from_ne_bytes(*bytes))
    }

    /// With how a path's walk ended.
    fn span(self, slot: u8) -> Option<(&'a [u8], u8)> {
        let Span { start, len, walk } = zerocopy::transmute!(self.number(slot)?);
        Some((self.bytes.get(start.into()..)?.get(..len.into())?, walk as u8))
    }

    /// With whether it was cut.
    fn path(self, slot: u8) -> Option<(Vec<u8>, bool)> {
        let (mut components, walk) = self.span(slot)?;
        let (mut name, is_cut): (Option<Vec<u8>>, bool) = (None, walk & WALK_CUT != 0);
        if walk & WALK_PATHLESS != 0 {
            let ([magic, inode], rest) = <[u64; 2]>::read_from_prefix(components).ok()?;
            (name, components) = (pathless_name(magic, inode, rest), rest);
        }
        (!is_cut || !components.is_empty()).then(|| (name.unwrap_or_else(|| walked_path(components, is_cut)), is_cut))
    }
}

impl Decoder {
    /// `None` unless `gadget` was described from the same declaration.
    pub fn new(gadget: &Gadget, layouts: Vec<Layout>) -> Option<Self> {
        let description: &'static Description = gadget.declared?;
        let probe = |Layout { name, slots }: Layout| {
            let with_keys = |slot: Slot| Keys::of(description, &slot.name, slot.fetch.form).map(|keys| (slot, keys));
            Some((name, slots.into_iter().map(with_keys).collect::<Option<_>>()?))
        };
        let probes = layouts.into_iter().map(probe).collect::<Option<_>>()?;
        Some(Self { probes, names_probe: description.outline.probes.len() > 1 })
    }

    pub fn decode(&self, record: &[u8], event: &mut Event<'_>) -> Option<()> {
        let (head, bytes) = Declared::read_from_prefix(record).ok()?;
        let ((name, slots), body) =
            (self.probes.get(usize::from(head.probe))?, Body { bytes, unreadable: head.unreadable });
        if head.has_process != 0 {
            write_process(&head.header, &head.process, event);
        }
        if self.names_probe {
            event.put(PROBE, name);
        }
        // A bit for each of its fields.
        let (mut unreadable, mut truncated): (u32, u32) = (0, 0);
        for (bit, (slot, keys)) in slots.iter().enumerate() {
            match write(slot, keys, body, event) {
                Some(is_cut) => truncated |= u32::from(is_cut) << bit,
                None => unreadable |= 1 << bit,
            }
        }
        if unreadable | truncated != 0 {
            write_marks(slots, [(UNREADABLE, unreadable), (TRUNCATED, truncated)], event);
        }
        Some(())
    }

    /// The fields that the probe can test, whichever of its hooks has fired.
    pub fn testable(&self) -> Vec<Placed> {
        let all = || self.probes.iter().flat_map(|(_, slots)| slots);
        let mut testable: Vec<Placed> = Vec::new();
        for (slot, keys) in all() {
            let alike = || all().filter(|(other, _)| other.index == slot.index).map(|(other, _)| &other.fetch);
            let placed = |field, offset: u8| Placed {
                field,
                place: Place { slot: slot.index, offset },
                is_unsigned: alike().any(|fetch| !fetch.width.is_signed && fetch.width.bits == 64),
            };
            // The probe must not see more of a text than `where` does.
            let is_plain = |it: &Fetch| {
                it.read.action == action::STRING
                    && it.helper.is_none()
                    && (it.limit >= 8 * TEXT_WORDS as u64 || it.read.size <= it.limit + 1)
            };
            match keys {
                _ if testable.iter().any(|known| known.place.slot == slot.index) => {}
                Keys::Integer(key) => testable.push(placed(key.field(), IN_SLOT)),
                Keys::Text(key) if alike().all(is_plain) => testable.push(placed(key.field(), 0)),
                Keys::Socket(_, [(_, End(local, local_port)), (_, End(remote, remote_port))]) => testable.extend([
                    placed(local.field(), offset_of!(Ends, local) as u8),
                    placed(remote.field(), offset_of!(Ends, remote) as u8),
                    placed(local_port.field(), offset_of!(Ends, local_port) as u8),
                    placed(remote_port.field(), offset_of!(Ends, remote_port) as u8),
                ]),
                _ => {}
            }
        }
        testable
    }
}

impl Keys {
    fn of(description: &'static Description, name: &str, form: Form) -> Option<Self> {
        let end = |name: &str| {
            Some(End(description.key(&format!("{name}.addr"))?, description.key(&format!("{name}.port"))?))
        };
        let side = |side: &str| description.key(&format!("{name}.{side}")).zip(end(&format!("{name}.{side}")));
        let text = |part: &str| description.key(&format!("{name}.{part}"));
        Some(match form {
            Form::Integer | Form::Errno | Form::Nanoseconds | Form::Microseconds | Form::Size => {
                Self::Integer(description.key(name)?)
            }
            Form::Bool => Self::Flag(description.key(name)?),
            Form::Hex | Form::Enum | Form::String | Form::GoString | Form::Bytes | Form::Path => {
                Self::Text(description.key(name)?)
            }
            Form::Flags => Self::List(description.key(name)?),
            Form::Socket => Self::Socket(description.key(name)?, [side("src")?, side("dst")?]),
            Form::Sockaddr => Self::Address(AddressKeys {
                group: description.key(name)?,
                family: text("family")?,
                end: end(name)?,
                path: text("path")?,
            }),
        })
    }
}

#[cold]
fn write_marks(slots: &[(Slot, Keys)], marks: [(Key<class::List>, u32); 2], event: &mut Event<'_>) {
    for (key, bits) in marks.into_iter().filter(|(_, bits)| *bits != 0) {
        let marked = slots.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0);
        event.list(key, marked.map(|(_, (slot, _))| &slot.name));
    }
}

/// Says whether the value was cut. `None` if it is unreadable, and then nothing is written.
///
/// Each form has a function of its own, since one that held them all would spill its registers for every field.
#[inline(always)]
fn write(slot: &Slot, keys: &Keys, body: Body<'_>, event: &mut Event<'_>) -> Option<bool> {
    let (fetch, number): (&Fetch, u64) = (&slot.fetch, body.number(slot.index)?);
    match keys {
        Keys::Integer(key) if fetch.width.is_signed => _ = event.put(*key, number.cast_signed()),
        Keys::Integer(key) => _ = event.put(*key, number),
        Keys::Flag(key) => _ = event.put(*key, number != 0),
        Keys::Text(key) if matches!(fetch.form, Form::Hex | Form::Enum) => write_named(fetch, *key, number, event),
        Keys::Text(key) => return write_text(slot, *key, body, event),
        Keys::List(key) => write_flags(fetch, *key, number, event),
        Keys::Socket(group, sides) => write_socket(*group, sides, body.span(slot.index)?.0, event)?,
        Keys::Address(keys) => write_address(keys, body.span(slot.index)?.0, slot.helper.is_some(), event)?,
    }
    Some(false)
}

fn mask(fetch: &Fetch) -> u64 {
    u64::MAX >> (64 - fetch.width.bits)
}

/// `format!` would cost a tenth of the whole event.
fn hex(number: u64, room: &mut [u8; 18]) -> &[u8] {
    let start: usize = (number | 1).leading_zeros() as usize / 4;
    room[start..start + 2].copy_from_slice(b"0x");
    for (place, digit) in room[start + 2..].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize % 16];
    }
    &room[start..]
}

#[inline(never)]
fn write_named(fetch: &Fetch, key: Key<class::Text>, number: u64, event: &mut Event<'_>) {
    match fetch.names.iter().find(|(value, _)| (value ^ number) & mask(fetch) == 0) {
        _ if fetch.form == Form::Hex => event.put(key, hex(number & mask(fetch), &mut [0; 18])),
        Some((_, name)) => event.put(key, name),
        None if fetch.width.is_signed => event.put(key, number.cast_signed().to_string()),
        None => event.put(key, number.to_string()),
    };
}

#[inline(never)]
fn write_flags(fetch: &Fetch, key: Key<class::List>, number: u64, event: &mut Event<'_>) {
    let set = || fetch.names.iter().filter(|(bits, _)| *bits != 0 && number & bits == *bits);
    let (unnamed, mut room): (u64, [u8; 18]) =
        (set().fold(number & mask(fetch), |rest, (bits, _)| rest & !bits), [0; 18]);
    let unnamed: Option<&[u8]> = if unnamed == 0 { None } else { Some(hex(unnamed, &mut room)) };
    event.list(key, set().map(|(_, name)| name.as_bytes()).chain(unnamed));
}

#[inline(never)]
fn write_socket(group: Key<class::Group>, sides: &[Side; 2], bytes: &[u8], event: &mut Event<'_>) -> Option<()> {
    let Ends { local, local_port, remote, remote_port, .. } = Ends::read_from_bytes(bytes).ok()?;
    event.group(group, |socket| {
        for ((side, end), (words, port)) in sides.iter().zip([(local, local_port), (remote, remote_port)]) {
            socket.group(*side, |side| _ = side.put(end.0, address(words)).put(end.1, port));
        }
    });
    Some(())
}

#[inline(never)]
fn write_address(keys: &AddressKeys, bytes: &[u8], has_length: bool, event: &mut Event<'_>) -> Option<()> {
    let (number, rest) = bytes.split_first_chunk()?;
    let port = || Some(u16::from_be_bytes(*rest.first_chunk()?));
    let (name, inet): (String, Option<(IpAddr, u16)>) = match i32::from(u16::from_ne_bytes(*number)) {
        libc::AF_INET => ("inet".into(), Some((IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?), port()?))),
        libc::AF_INET6 => ("inet6".into(), Some((IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?), port()?))),
        libc::AF_UNIX => ("unix".into(), None),
        other => (other.to_string(), None),
    };
    event.group(keys.group, |socket| {
        socket.put(keys.family, &name);
        inet.map(|(address, port)| socket.put(keys.end.0, address.to_canonical()).put(keys.end.1, port));
        // Without its length, what follows a path is someone else's memory.
        match rest {
            _ if name != "unix" || !has_length => {}
            [0, abstract_name @ ..] => _ = socket.put(keys.path, [b"@", abstract_name].concat()),
            _ => _ = socket.put(keys.path, until_nul(rest)),
        }
    });
    Some(())
}

#[inline(never)]
fn write_text(slot: &Slot, key: Key<class::Text>, body: Body<'_>, event: &mut Event<'_>) -> Option<bool> {
    let Fetch { form, read, limit, .. } = &slot.fetch;
    if !matches!(read.action, action::STRING | action::BYTES) {
        let (path, is_cut) = body.path(slot.index)?;
        event.put(key, path);
        return Some(is_cut);
    }
    let (bytes, _) = body.span(slot.index)?;
    if read.action == action::BYTES {
        match form {
            Form::Bytes => event.put(key, data_encoding::HEXLOWER.encode(bytes)),
            _ => event.put(key, bytes),
        };
        let length: Option<u64> = slot.helper.and_then(|helper| body.number(helper));
        return Some(length.is_some_and(|length| length.cast_signed() > bytes.len() as i64));
    }
    let (text, is_cut) = limited(until_nul(bytes), *limit as usize);
    let Some(folder) = slot.helper else {
        event.put(key, text);
        return Some(is_cut);
    };
    let (start, is_start_cut) = if text.starts_with(b"/") { (b"/".into(), false) } else { body.path(folder)? };
    event.put(key, path_from(start, text));
    Some(is_cut || is_start_cut)
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn of_any_gadget(mut layouts: Vec<Layout>, record: &[u8]) -> String {
    use tracelet_core::declaration::{Outline, OutlinedField};

    let name = |form: Form| form.name().replace('-', "_");
    layouts.iter_mut().flat_map(|layout| &mut layout.slots).for_each(|slot| slot.name = name(slot.fetch.form));
    let fields = Form::all().map(|form| (name(form), OutlinedField { form, help: String::new() })).collect();
    let gadget = Gadget::outlined(Outline { name: "any".into(), fields, ..Outline::default() });
    let decoder: Option<Decoder> = gadget.ok().and_then(|gadget| Decoder::new(gadget, layouts));
    decoder.map_or(String::new(), |decoder| Event::json(|event| _ = decoder.decode(record, event)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn hexadecimal_is_as_rust_formats_it(bits: u64, shift in 0..=64_u32) {
            let number = bits.checked_shr(shift).unwrap_or(0);
            prop_assert_eq!(super::hex(number, &mut [0; 18]).to_vec(), format!("{number:#x}").into_bytes());
        }
    }
}
