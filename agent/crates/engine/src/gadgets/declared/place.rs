//! Walks a path through the kernel's types, and gives the read that leads to its end.

use tracelet_core::declaration::{Path, Root, Source, Step, Width};
use tracelet_core::messages::quoted;
use tracelet_core::text::nearest;
use tracelet_records::declared::{NONE, Read, STEPS, word};

use super::hooks::{Argument, Kind, Signature};
use crate::kernel::btf::{Member, Shape, TypeId, Types};

pub const TASK_TYPE: &str = "task_struct";
const WORD: Width = Width { bits: 64, is_signed: false };
/// Those that processes pass to the kernel the most.
const SHARED_STRUCTS: [&str; 8] =
    ["sockaddr", "iovec", "user_msghdr", "mmsghdr", "pollfd", "epoll_event", "stat", "statx"];
const TOO_FAR: &str = "the offset is too large";

/// What a probe's paths start from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub types: &'a Types,
    pub signature: &'a Signature,
    /// Whether an address may say whose memory it is in, which a tenant must not be able to choose.
    pub by_address: bool,
}

/// A value that is yet to be loaded, or to be cut out of the word that the read has reached.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub types: &'a Types,
    pub kind: Kind,
    read: Read,
    /// Whether the read has reached a pointer to it, and not the word that holds it.
    in_memory: bool,
    /// In bits, from there.
    offset: i64,
    /// Of a bit field.
    bits: Option<u32>,
    shift: u8,
    /// Whether it is an argument that a tenant might have chosen, and the declaration has not said.
    is_doubtful: bool,
}

impl<'a> Scope<'a> {
    /// What `finish` makes of the first alternative that the kernel has. The error is the first one's.
    pub fn resolve<T>(self, source: &Source, finish: impl Fn(Place<'a>) -> Result<T, String>) -> Result<T, String> {
        let outcomes = source.paths.iter().map(|path| self.walk(path).and_then(&finish));
        outcomes.reduce(|first, next| first.or_else(|error| next.map_err(|_| error))).unwrap_or(Err(String::new()))
    }

    pub fn walk(self, path: &Path) -> Result<Place<'a>, String> {
        let mut place: Place<'_> = path.steps.iter().try_fold(self.root(&path.root)?, Place::step)?;
        (place.shift, place.read.addend) = (path.shift, path.addend.cast_unsigned());
        Ok(place)
    }

    fn root(self, root: &Root) -> Result<Place<'a>, String> {
        let Signature { arguments, result, target, is_user, .. } = self.signature;
        let start = |word: u8, register: u8, kind: Kind, is_user: bool| {
            let (user_from, by_address) = (if is_user { 0 } else { NONE }, self.by_address.into());
            let read = Read { word, register, user_from, by_address, length: NONE, ..Read::default() };
            Place {
                types: self.types,
                kind,
                read,
                in_memory: false,
                offset: 0,
                bits: None,
                shift: 0,
                is_doubtful: false,
            }
        };
        let of_argument = |argument: &Argument| {
            let mut place: Place<'_> = start(argument.word, argument.register, argument.kind, *is_user);
            if let Some(offset) = argument.offset {
                (place.in_memory, place.offset, place.read.user_from) = (true, i64::from(offset) * 8, 1);
            }
            place.is_doubtful = !self.by_address && !is_user && !place.is_kernel_object();
            let is_reachable: bool = argument.word != NONE || argument.register != NONE;
            is_reachable.then_some(place).ok_or_else(|| format!("{target} passes that argument in memory"))
        };
        match root {
            Root::Position(index) => match arguments.get(usize::from(*index)) {
                Some(argument) => of_argument(argument),
                None => Err(format!("there is no arg{index}: {target} has {}, which count from arg0", arguments.len())),
            },
            Root::Named(name) => match arguments.iter().find(|argument| argument.name == *name) {
                Some(argument) => of_argument(argument),
                None if name.eq_ignore_ascii_case("task") => self.root(&Root::Task),
                None => Err(unknown_argument(name, self.signature)),
            },
            Root::Return => {
                let kind: Kind = result.ok_or_else(|| format!("{target} returns nothing"))?;
                Ok(start(word::RESULT, word::RESULT, kind, *is_user))
            }
            Root::Duration => Ok(start(word::DURATION, word::DURATION, Kind::Integer(WORD), false)),
            Root::Task => {
                let task: TypeId = self.types.type_called(TASK_TYPE).ok_or("the kernel does not describe its tasks")?;
                Ok(Place { in_memory: true, ..start(word::TASK, word::TASK, Kind::Typed(task), false) })
            }
        }
    }
}

fn unknown_argument(typed: &str, Signature { target, arguments, .. }: &Signature) -> String {
    let names: Vec<&str> =
        arguments.iter().map(|argument| argument.name.as_str()).filter(|name| !name.is_empty()).collect();
    match nearest(typed, names.iter().copied().chain(["return", "duration", "task"])).filter(|_| !names.is_empty()) {
        Some(nearest) => {
            format!("{target} has no argument {}, but {}; did you mean {nearest:?}?", quoted(typed), names.join(", "))
        }
        None => format!("{target} has no argument by the name {}; count from arg0", quoted(typed)),
    }
}

impl<'a> Place<'a> {
    pub fn shape(&self) -> Option<Shape<'a>> {
        if let Kind::Typed(id) = self.kind { Some(self.types.shape(id)) } else { None }
    }

    pub fn spelled(&self) -> String {
        match self.kind {
            Kind::Typed(id) => self.types.spelled(id),
            Kind::Integer(_) => "a number".into(),
            Kind::Text => "a string".into(),
            Kind::Unknown => "of no known type".into(),
        }
    }

    pub fn is_duration(&self) -> bool {
        self.read.word == word::DURATION
    }

    /// The kernel's BTF seldom says which pointers are a process's, but those to most structs never are.
    fn is_kernel_object(&self) -> bool {
        let shape: Option<Shape<'_>> = self.target().map(|id| self.types.shape(id));
        matches!(shape, Some(Shape::Struct { name, .. }) if !SHARED_STRUCTS.contains(&name) && !name.starts_with("__kernel_"))
    }

    fn is_aggregate(&self) -> bool {
        matches!(self.shape(), Some(Shape::Struct { .. } | Shape::Array { .. }))
    }

    /// The type that it points to, or its own if it is a struct or an array.
    pub fn target(&self) -> Option<TypeId> {
        match (self.kind, self.shape()?) {
            (_, Shape::Pointer(target)) => Some(target),
            (Kind::Typed(own), Shape::Struct { .. } | Shape::Array { .. }) => Some(own),
            _ => None,
        }
    }

    fn step(mut self, step: &Step) -> Result<Self, String> {
        match step {
            Step::Member(name) => self.member(name),
            Step::Offset(bytes) => Ok(Self { kind: Kind::Unknown, ..self.enter()? }.moved(i64::from(*bytes) * 8)),
            Step::Index(index) => {
                let (mut place, own_shape): (Self, Option<Shape<'_>>) = (self.enter()?, self.shape());
                if let Some(Shape::Array { item, count }) = own_shape {
                    // Many arrays at the end of a struct are declared with no or one item.
                    if count > 1 && !(0..i64::from(count)).contains(&i64::from(*index)) {
                        return Err(format!("the array has {count} items, and so no [{index}]"));
                    }
                    place.kind = Kind::Typed(item);
                }
                let bytes: Option<u32> =
                    if let Kind::Typed(id) = place.kind { self.types.bytes_of(id) } else { Some(8) };
                let bytes: u32 = bytes.ok_or_else(|| format!("the items of {} have no size", self.spelled()))?;
                Ok(place.moved((i64::from(*index) * i64::from(bytes)).checked_mul(8).ok_or(TOO_FAR)?))
            }
            Step::Cast(name) => {
                let id: TypeId = self.types.type_called(name).ok_or_else(|| {
                    let nearest: &str = nearest(name, self.types.type_names()).unwrap_or_default();
                    format!("this kernel has no type {}; did you mean {nearest:?}?", quoted(name))
                })?;
                Ok(Self { kind: Kind::Typed(id), ..self.enter()? })
            }
            Step::User if self.is_aggregate() => {
                Err(format!("__user is for a pointer, and this is {}", self.spelled()))
            }
            Step::User => {
                self.read.user_from = self.read.user_from.min(self.read.steps + u8::from(self.in_memory));
                Ok(Self { is_doubtful: false, ..self })
            }
            Step::Kernel => Ok(Self { is_doubtful: false, ..self }),
        }
    }

    pub fn member(self, name: &str) -> Result<Self, String> {
        let Some(id) = self.target().filter(|id| matches!(self.types.shape(*id), Shape::Struct { .. })) else {
            let advice: &str = "name a struct first, as in .(sock), or give an offset in bytes";
            return Err(format!("what is before {} is {}; {advice}", quoted(name), self.spelled()));
        };
        let Member { id, bit_offset, bits } = self.types.member_of(id, name).ok_or_else(|| {
            let nearest: &str = nearest(name, self.types.member_names(id)).unwrap_or_default();
            format!("{} has no member {}; did you mean {nearest:?}?", self.types.spelled(id), quoted(name))
        })?;
        Ok(Self { kind: Kind::Typed(id), bits: (bits != 0).then_some(bits), ..self.enter()? }.moved(bit_offset.into()))
    }

    pub fn moved(self, bits: i64) -> Self {
        Self { offset: self.offset.saturating_add(bits), ..self }
    }

    pub fn is_in_memory(&self) -> bool {
        self.in_memory
    }

    /// What it points to. A struct or an array stays where it is.
    fn enter(self) -> Result<Self, String> {
        if self.is_aggregate() {
            return Ok(self);
        }
        if self.own_width().is_some_and(|width| width.bits != 64) || self.bits.is_some() {
            return Err(format!("{} is no pointer", self.spelled()));
        }
        let mut read: Read = Self { shift: 0, ..self }.load(WORD, false)?;
        if self.target().is_some_and(|target| self.types.aliases(target).any(|tag| tag == "user")) {
            read.user_from = read.user_from.min(read.steps);
        } else if self.is_doubtful {
            return Err("a pod may choose that pointer, so a gadget with namespaces must add .(__user) to it, as the \
                kernel's source would mark it, or else .(__kernel)"
                .into());
        }
        let target: Option<TypeId> = self.target().filter(|target| self.types.shape(*target) != Shape::Opaque);
        Ok(Self { kind: target.map_or(Kind::Unknown, Kind::Typed), read, in_memory: true, offset: 0, ..self })
    }

    fn own_width(&self) -> Option<Width> {
        let of = |bytes: u32, is_signed: bool| Some(Width { bits: bytes.saturating_mul(8).min(128) as u8, is_signed });
        match (self.kind, self.shape()) {
            (Kind::Integer(width), _) => Some(width),
            (_, Some(Shape::Integer { bytes, is_signed, .. })) => of(bytes, is_signed),
            (_, Some(Shape::Enum { bytes })) => of(bytes, false),
            (Kind::Text, _) | (_, Some(Shape::Pointer(_))) => Some(WORD),
            _ => None,
        }
    }

    /// The only member of a struct such as `kuid_t` or `atomic_t`, or else the place itself.
    pub fn unwrapped(self) -> Self {
        let inner = |place: &Self| match (place.shape()?, &place.types.member_names(place.target()?)[..]) {
            (Shape::Struct { bytes: ..=8, .. }, [only]) => place.member(only).ok(),
            _ => None,
        };
        std::iter::successors(Some(self), inner).take(STEPS).last().unwrap_or(self)
    }

    /// The read of it as a number, and that one's width. `usual` is for one of no known type.
    pub fn number(self, declared: Option<Width>, usual: Width) -> Result<(Read, Width), String> {
        let place: Self = self.unwrapped();
        let own: Option<Width> =
            place.own_width().map(|own| Width { bits: place.bits.map_or(own.bits, |it| it as u8), ..own });
        let is_big_endian: bool =
            matches!(place.kind, Kind::Typed(id) if place.types.aliases(id).any(|name| name.starts_with("__be")));
        let width: Width = match (own, declared) {
            (Some(own), Some(declared)) if !is_big_endian => Width { bits: declared.bits.min(own.bits), ..declared },
            (Some(width), _) | (None, Some(width)) => width,
            (None, None) if place.kind == Kind::Unknown => usual,
            (None, None) => return Err(format!("it is {}, and no number{}", place.spelled(), place.hint())),
        };
        Ok((place.load(width, is_big_endian && place.bits.is_none())?, width))
    }

    /// Some members, for a place that cannot be shown as it is.
    pub fn hint(&self) -> String {
        let names: Vec<&str> = self.target().map(|id| self.types.member_names(id)).unwrap_or_default();
        let first: &[&str] = &names[..names.len().min(8)];
        if first.is_empty() { String::new() } else { format!("; its members include {}", first.join(", ")) }
    }

    /// The read of the address of what it points to, or of itself if it is a struct or an array.
    pub fn address(self) -> Result<Read, String> {
        let place: Self = Self { read: Read { addend: 0, ..self.read }, ..self }.enter()?;
        if !place.in_memory || self.shift != 0 {
            return Err(format!("it is {} in a register, or shifted, and so has no address", self.spelled()));
        }
        Ok(Read { addend: self.read.addend.wrapping_add_signed(place.offset / 8), ..place.read })
    }

    fn load(self, Width { bits, is_signed }: Width, swaps_bytes: bool) -> Result<Read, String> {
        let (mut read, mut first_bit): (Read, i64) = (self.read, self.offset);
        if self.in_memory {
            let offset = read.offsets.get_mut(usize::from(read.steps));
            let offset: &mut i32 = offset.ok_or_else(|| format!("a path follows at most {STEPS} pointers"))?;
            *offset = self.offset.div_euclid(8).try_into().map_err(|_| TOO_FAR)?;
            (read.steps, first_bit) = (read.steps + 1, self.offset.rem_euclid(8));
        } else if self.offset >= 64 {
            // The second half of a struct that is passed by value.
            return Err("only the first eight bytes of an argument can be read".into());
        }
        let end: u8 = u8::try_from(first_bit)
            .ok()
            .and_then(|first| first.checked_add(bits))
            .filter(|end| *end <= 64)
            .ok_or("it does not fit in 64 bits")?;
        if self.shift >= bits {
            return Err(format!("it has {bits} bits, so >> {} leaves none", self.shift));
        }
        read.last_bytes = if self.in_memory { end.div_ceil(8) } else { 8 };
        (read.swaps_bytes, read.is_signed) = (swaps_bytes.into(), is_signed.into());
        (read.shift_left, read.shift_right) =
            (if swaps_bytes { first_bit as u8 } else { 64 - end }, 64 - bits + self.shift);
        Ok(read)
    }
}
