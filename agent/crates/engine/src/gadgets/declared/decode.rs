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
    Socket(Key<class::Group>, [(Key<class::Group>, End); 2]),
    Address { group: Key<class::Group>, family: Key<class::Text>, end: End, path: Key<class::Text> },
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
        for (key, bits) in [(UNREADABLE, unreadable), (TRUNCATED, truncated)].into_iter().filter(|(_, bits)| *bits != 0)
        {
            let marked = slots.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0);
            event.list(key, marked.map(|(_, (slot, _))| &slot.name));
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
            Form::Sockaddr => Self::Address {
                group: description.key(name)?,
                family: text("family")?,
                end: end(name)?,
                path: text("path")?,
            },
        })
    }
}

/// Says whether the value was cut. `None` if it is unreadable, and then nothing is written.
fn write(slot: &Slot, keys: &Keys, body: Body<'_>, event: &mut Event<'_>) -> Option<bool> {
    let (Fetch { form, width, names, .. }, number): (&Fetch, u64) = (&slot.fetch, body.number(slot.index)?);
    let mask: u64 = u64::MAX >> (64 - width.bits);
    match (keys, form) {
        (Keys::Integer(key), _) if width.is_signed => event.put(*key, number.cast_signed()),
        (Keys::Integer(key), _) => event.put(*key, number),
        (Keys::Flag(key), _) => event.put(*key, number != 0),
        (Keys::Text(key), Form::Hex) => event.put(*key, format!("{:#x}", number & mask)),
        (Keys::Text(key), Form::Enum) => match names.iter().find(|(value, _)| (value ^ number) & mask == 0) {
            Some((_, name)) => event.put(*key, name),
            None if width.is_signed => event.put(*key, number.cast_signed().to_string()),
            None => event.put(*key, number.to_string()),
        },
        (Keys::Text(key), _) => return write_text(slot, *key, body, event),
        (Keys::List(key), _) => {
            let set = || names.iter().filter(|(bits, _)| *bits != 0 && number & bits == *bits);
            let unnamed: u64 = set().fold(number & mask, |rest, (bits, _)| rest & !bits);
            event.list(*key, set().map(|(_, name)| name).chain(&(unnamed != 0).then(|| format!("{unnamed:#x}"))))
        }
        (Keys::Socket(group, sides), _) => {
            let ends = Ends::read_from_bytes(body.span(slot.index)?.0).ok()?;
            event.group(*group, |socket| {
                for ((side, end), (words, port)) in
                    sides.iter().zip([(ends.local, ends.local_port), (ends.remote, ends.remote_port)])
                {
                    socket.group(*side, |side| _ = side.put(end.0, address(words)).put(end.1, port));
                }
            })
        }
        (&Keys::Address { group, family, end, path }, _) => {
            let (number, rest) = body.span(slot.index)?.0.split_first_chunk()?;
            let port = || Some(u16::from_be_bytes(*rest.first_chunk()?));
            let (name, inet): (String, Option<(IpAddr, u16)>) = match i32::from(u16::from_ne_bytes(*number)) {
                libc::AF_INET => ("inet".into(), Some((IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?), port()?))),
                libc::AF_INET6 => ("inet6".into(), Some((IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?), port()?))),
                libc::AF_UNIX => ("unix".into(), None),
                other => (other.to_string(), None),
            };
            event.group(group, |socket| {
                socket.put(family, &name);
                inet.map(|(address, port)| socket.put(end.0, address.to_canonical()).put(end.1, port));
                // Without its length, what follows a path is someone else's memory.
                match rest {
                    _ if name != "unix" || slot.helper.is_none() => {}
                    [0, abstract_name @ ..] => _ = socket.put(path, [b"@", abstract_name].concat()),
                    _ => _ = socket.put(path, until_nul(rest)),
                }
            })
        }
    };
    Some(false)
}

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
