//! Looks up a few named types in the kernel's BTF, in place.
//!
//! aya keeps struct members private, and the crates that expose them first build a tree of every type
//! (over 100,000), which would double the time and memory that starting a Trace takes.

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod sample;
mod shapes;

use std::path::Path;
use std::{fs, io};

use rustc_hash::FxHashMap;
pub(crate) use shapes::{Member, Prototype, Shape, TypeId};
use tracelet_core::text::until_nul;
use zerocopy::IntoBytes as _;

const MAGIC: u16 = 0xEB9F;
const TYPE_BYTES: usize = 12;
/// Bounds walks through anonymous members and typedefs.
const MAX_DEPTH: usize = 16;

mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// The kernel's types, optionally continued by one module's.
pub struct Types {
    types: Vec<u8>,
    strings: Vec<u8>,
    /// Where each type starts. Id 0 is `void`, which has no entry, so id `n` is at index `n - 1`.
    starts: Vec<u32>,
    /// The ids of the types with each wanted name.
    named: FxHashMap<Box<[u8]>, Vec<u32>>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    info: u32,
    size_or_type: u32,
    /// Everything after the fixed part, other types included.
    rest: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

impl<'a> Type<'a> {
    fn at(bytes: &'a [u8]) -> Option<Self> {
        Some(Self {
            name: word(bytes, 0)?,
            info: word(bytes, 1)?,
            size_or_type: word(bytes, 2)?,
            rest: bytes.get(TYPE_BYTES..)?,
        })
    }

    fn kind(self) -> u32 {
        (self.info >> 24) & 0x1f
    }

    fn count(self) -> usize {
        (self.info & 0xffff) as usize
    }

    fn extra_bytes(self) -> usize {
        match self.kind() {
            kind::INT | kind::VARIABLE | kind::DECLARATION_TAG => 4,
            kind::ARRAY => 12,
            kind::STRUCT | kind::UNION | kind::SECTION | kind::ENUM64 => 12 * self.count(),
            kind::ENUM | kind::PROTOTYPE => 8 * self.count(),
            _ => 0,
        }
    }

    /// Its members, enumerators or parameters.
    fn items(self) -> impl Iterator<Item = &'a [u8]> {
        let item_bytes = self.extra_bytes().checked_div(self.count()).unwrap_or(1).max(1);
        self.rest.chunks_exact(item_bytes).take(self.count())
    }
}

impl Types {
    /// The running kernel's types, ready for look-ups of `names`.
    pub fn of_kernel<'a>(names: impl IntoIterator<Item = &'a str>) -> io::Result<Self> {
        let mut types = Self::wanting(names);
        types.add_file("vmlinux")?;
        Ok(types)
    }

    pub(crate) fn wanting<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let named = names.into_iter().map(|name| (name.as_bytes().into(), Vec::new())).collect();
        Self { types: Vec::new(), strings: Vec::new(), starts: Vec::new(), named }
    }

    /// Runs `ask` with a loaded module's types added. Each module's ids continue the kernel's own.
    pub fn with_module<T>(&mut self, module: &str, ask: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        let (types, strings, count) = (self.types.len(), self.strings.len(), self.starts.len());
        let answer = self.add_file(module).ok().and_then(|()| ask(self));
        self.types.truncate(types);
        self.strings.truncate(strings);
        self.starts.truncate(count);
        self.named.values_mut().for_each(|ids| ids.retain(|&id| id as usize <= count));
        answer
    }

    fn add_file(&mut self, name: &str) -> io::Result<()> {
        let bytes = fs::read(Path::new(super::BTF_FOLDER).join(name))?;
        self.add(&bytes).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, format!("malformed BTF in {name}")))
    }

    pub(crate) fn add(&mut self, file: &[u8]) -> Option<()> {
        if *file.first_chunk()? != MAGIC.to_ne_bytes() {
            return None;
        }
        let body = file.get(word(file, 1)? as usize..)?;
        let section = |index: usize| body.get(word(file, index)? as usize..)?.get(..word(file, index + 1)? as usize);
        let mut start = self.types.len();
        self.types.extend_from_slice(section(2)?);
        self.strings.extend_from_slice(section(4)?);
        while start < self.types.len() {
            let found = Type::at(self.types.get(start..)?)?;
            self.starts.push(u32::try_from(start).ok()?);
            let askable =
                matches!(found.kind(), kind::INT | kind::STRUCT..=kind::ENUM | kind::TYPEDEF | kind::FUNCTION)
                    || matches!(found.kind(), kind::VARIABLE | kind::ENUM64);
            if askable && let Some(ids) = self.named.get_mut(until_nul(self.strings.get(found.name as usize..)?)) {
                ids.push(u32::try_from(self.starts.len()).ok()?);
            }
            start += TYPE_BYTES + found.extra_bytes();
        }
        Some(())
    }

    fn get(&self, id: u32) -> Option<Type<'_>> {
        Type::at(self.types.get(*self.starts.get(id.checked_sub(1)? as usize)? as usize..)?)
    }

    fn string(&self, offset: u32) -> &[u8] {
        until_nul(self.strings.get(offset as usize..).unwrap_or_default())
    }

    /// The type behind any typedefs and qualifiers.
    fn underlying(&self, mut id: u32) -> Option<Type<'_>> {
        for _ in 0..MAX_DEPTH {
            let found = self.get(id)?;
            if !matches!(found.kind(), kind::TYPEDEF | kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG) {
                return Some(found);
            }
            id = found.size_or_type;
        }
        None
    }

    /// A name can stand for several types: a struct and a function, or two private structs.
    fn called(&self, name: &str) -> impl Iterator<Item = Type<'_>> {
        self.named.get(name.as_bytes()).into_iter().flatten().filter_map(|&id| self.underlying(id))
    }

    /// The byte offset of `type.field.inner`. For a bit field, that of the byte that holds its first bit.
    pub fn offset(&self, subject: &str) -> Option<u32> {
        self.bit_offset(subject).map(|bits| bits / 8)
    }

    /// The same in bits.
    pub fn bit_offset(&self, subject: &str) -> Option<u32> {
        let (name, path) = subject.split_once('.')?;
        self.called(name).find_map(|outer| {
            let step = |(within, bits): (Type<'_>, u32), field: &str| {
                let member: Member = self.member(within, field, MAX_DEPTH)?;
                Some((self.underlying(member.id)?, bits.checked_add(member.bit_offset)?))
            };
            path.split('.').try_fold((outer, 0), step).map(|(_, bits)| bits)
        })
    }

    /// It may be within an anonymous member.
    fn member(&self, within: Type<'_>, name: &str, depth: usize) -> Option<Member> {
        if !matches!(within.kind(), kind::STRUCT | kind::UNION) {
            return None;
        }
        let has_bit_fields = within.info >> 31 == 1;
        within.items().find_map(|member| {
            let (own_name, id, place) = (self.string(word(member, 0)?), word(member, 1)?, word(member, 2)?);
            let (bit_offset, bits) = if has_bit_fields { (place & 0xff_ffff, place >> 24) } else { (place, 0) };
            if own_name.is_empty() {
                let inner: Member = self.member(self.underlying(id)?, name, depth.checked_sub(1)?)?;
                return Some(Member { bit_offset: bit_offset.checked_add(inner.bit_offset)?, ..inner });
            }
            (own_name == name.as_bytes()).then_some(Member { id, bit_offset, bits })
        })
    }

    /// The size of a type in bytes.
    pub fn size(&self, name: &str) -> Option<u32> {
        let sized = |found: &Type<'_>| matches!(found.kind(), kind::STRUCT | kind::UNION | kind::ENUM | kind::INT);
        self.called(name).find(sized).map(|found| found.size_or_type)
    }

    /// The names and values of an enum.
    pub fn enumerators(&self, name: &str) -> impl Iterator<Item = (&[u8], u32)> {
        let items = self.called(name).filter(|found| found.kind() == kind::ENUM).flat_map(Type::items);
        items.filter_map(|item| Some((self.string(word(item, 0)?), word(item, 1)?)))
    }

    /// The value of `enum.NAME`.
    pub fn enum_value(&self, subject: &str) -> Option<u32> {
        let (name, wanted) = subject.split_once('.')?;
        self.enumerators(name).find(|(name, _)| *name == wanted.as_bytes()).map(|(_, value)| value)
    }

    /// The id by which the kernel knows a function, or a tracepoint's `btf_trace_<name>`.
    pub(super) fn hook_id(&self, name: &str) -> Option<u32> {
        let mut ids = self.named.get(name.as_bytes())?.iter().copied();
        ids.find(|&id| self.get(id).is_some_and(|found| found.kind() == hook_kind(name)))
    }

    /// For a function, or a typedef of a pointer to one.
    pub fn parameter_count(&self, name: &str) -> Option<u32> {
        let callable = self.called(name).find(|found| matches!(found.kind(), kind::FUNCTION | kind::POINTER))?;
        let prototype = self.underlying(callable.size_or_type).filter(|found| found.kind() == kind::PROTOTYPE)?;
        u32::try_from(prototype.count()).ok()
    }
}

fn hook_kind(name: &str) -> u32 {
    if name.starts_with("btf_trace_") { kind::TYPEDEF } else { kind::FUNCTION }
}

/// A BTF file with each hook at its id and only filler between. aya wants BTF to look up a hook's id, and
/// parsing the real one would be most of what starting a Trace costs.
pub(super) fn stand_in<'a>(hooks: impl Iterator<Item = (u32, &'a str)>) -> Vec<u8> {
    const FILLER: [u32; 3] = [0, kind::POINTER << 24, 0];
    let hooks: Vec<(u32, &str)> = hooks.collect();
    let count = hooks.iter().map(|(id, _)| *id as usize).max().unwrap_or(0);
    let (mut types, mut strings) = ([FILLER].repeat(count), vec![0_u8]);
    for (id, name) in hooks {
        if let Some(place) = types.get_mut((id as usize).wrapping_sub(1)) {
            *place = [strings.len() as u32, hook_kind(name) << 24, 0];
            strings.extend(name.bytes().chain([0]));
        }
    }
    let type_bytes = (count * TYPE_BYTES) as u32;
    let sections: [u32; 5] = [24, 0, type_bytes, type_bytes, strings.len() as u32];
    [&MAGIC.to_ne_bytes()[..], &[1, 0], sections.as_bytes(), types.as_bytes(), &strings].concat()
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `struct outer { int a; union { int b; struct inner { int a; int b; } c; }; }`,
    /// `enum colour { a = 7 }` and `int call(int, int)`.
    pub fn sample() -> Vec<u8> {
        let strings = b"\0outer\0inner\0a\0b\0c\0colour\0call\0";
        let (outer, inner, a, b, c, colour, call) = (1, 7, 13, 15, 17, 19, 26);
        let info = |kind: u32, count: u32| kind << 24 | count;
        let types: Vec<u32> = [
            &[0, info(kind::INT, 0), 4, 32][..],
            &[inner, info(kind::STRUCT, 2), 8, a, 1, 0, b, 1, 32],
            &[0, info(kind::CONST, 0), 2],
            &[0, info(kind::UNION, 2), 8, b, 1, 0, c, 3, 0],
            &[outer, info(kind::STRUCT, 2), 16, a, 1, 0, 0, 4, 64],
            &[colour, info(kind::ENUM, 1), 4, a, 7],
            &[0, info(kind::PROTOTYPE, 2), 1, 0, 1, 0, 1],
            &[call, info(kind::FUNCTION, 0), 7],
        ]
        .concat();
        let type_bytes = types.len() as u32 * 4;
        let header = [0x0001_EB9F, 24, 0, type_bytes, type_bytes, strings.len() as u32];
        header.iter().chain(&types).flat_map(|word| word.to_ne_bytes()).chain(*strings).collect()
    }

    #[test]
    fn answers_reach_through_anonymous_members_and_qualifiers() {
        let mut types = Types::wanting(["outer", "colour", "call"]);
        types.add(&sample()).unwrap();
        assert_eq!(types.offset("outer.b"), Some(8));
        assert_eq!(types.offset("outer.c.b"), Some(12));
        assert_eq!(types.offset("outer.missing"), None);
        assert_eq!(types.size("outer"), Some(16));
        assert_eq!(types.enum_value("colour.a"), Some(7));
        assert_eq!(types.parameter_count("call"), Some(2));
    }

    #[test]
    fn a_stand_in_keeps_each_hook_at_its_id() {
        let mut types = Types::wanting(["call", "btf_trace_tick"]);
        types.add(&stand_in([(70, "call"), (3, "btf_trace_tick")].into_iter())).unwrap();
        assert_eq!([types.hook_id("call"), types.hook_id("btf_trace_tick")], [Some(70), Some(3)]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn damaged_files_never_panic(damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6)) {
            let mut file = sample();
            for (at, byte) in damage {
                *at.get_mut(&mut file) = byte;
            }
            let mut types = Types::wanting(["outer", "colour", "call"]);
            types.add(&file);
            prop_assert!(types.offset("outer.absent.field").is_none());
            let _ = (types.offset("outer.c.b"), types.enum_value("colour.a"), types.parameter_count("call"));
        }
    }
}
