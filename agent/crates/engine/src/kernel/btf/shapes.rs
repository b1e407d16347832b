//! Follows types from one to the next, for those who do not know them in advance.

use std::{fs, iter};

use super::{MAX_DEPTH, Type, Types, kind, word};

/// 0 is `void`.
pub type TypeId = u32;

/// What a type is, behind any typedefs and qualifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    Integer {
        name: &'a str,
        bytes: u32,
        is_signed: bool,
    },
    Enum {
        bytes: u32,
    },
    Pointer(TypeId),
    Array {
        item: TypeId,
        count: u32,
    },
    /// Or a union.
    Struct {
        name: &'a str,
        bytes: u32,
    },
    /// `void`, a function, or a struct that is only declared.
    Opaque,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub id: TypeId,
    pub bit_offset: u32,
    /// 0 unless it is a bit field.
    pub bits: u32,
}

pub struct Prototype<'a> {
    pub parameters: Vec<(&'a str, TypeId)>,
    pub result: TypeId,
}

const SIGNED: u32 = 1 << 24;

impl Types {
    /// The loaded modules that describe their types.
    pub(crate) fn modules() -> Vec<String> {
        let entries = fs::read_dir(crate::kernel::BTF_FOLDER).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| name != "vmlinux");
        names.sort();
        names
    }

    fn text(&self, offset: u32) -> &str {
        str::from_utf8(self.string(offset)).unwrap_or_default()
    }

    fn id_of(&self, name: &str, is_meant: impl Fn(u32) -> bool) -> Option<TypeId> {
        self.named.get(name.as_bytes())?.iter().copied().find(|&id| self.get(id).is_some_and(|it| is_meant(it.kind())))
    }

    /// A type of one of the wanted names.
    pub(crate) fn type_called(&self, name: &str) -> Option<TypeId> {
        self.id_of(name, |kind| !matches!(kind, kind::FUNCTION | kind::VARIABLE))
    }

    pub(crate) fn shape(&self, id: TypeId) -> Shape<'_> {
        let shape = |found: Type<'_>| {
            let (name, bytes): (&str, u32) = (self.text(found.name), found.size_or_type);
            Some(match found.kind() {
                kind::INT => Shape::Integer { name, bytes, is_signed: word(found.rest, 0)? & SIGNED != 0 },
                kind::ENUM | kind::ENUM64 => Shape::Enum { bytes },
                kind::POINTER => Shape::Pointer(found.size_or_type),
                kind::ARRAY => Shape::Array { item: word(found.rest, 0)?, count: word(found.rest, 2)? },
                kind::STRUCT | kind::UNION => Shape::Struct { name, bytes },
                _ => return None,
            })
        };
        self.underlying(id).and_then(shape).unwrap_or(Shape::Opaque)
    }

    pub(crate) fn bytes_of(&self, mut id: TypeId) -> Option<u32> {
        let mut items: u32 = 1;
        for _ in 0..MAX_DEPTH {
            match self.shape(id) {
                Shape::Integer { bytes, .. } | Shape::Enum { bytes } | Shape::Struct { bytes, .. } => {
                    return bytes.checked_mul(items);
                }
                Shape::Pointer(_) => return items.checked_mul(8),
                Shape::Array { item, count } => (id, items) = (item, items.checked_mul(count)?),
                Shape::Opaque => break,
            }
        }
        None
    }

    /// The names of the typedefs and tags before the type itself, such as `__be16` or `user`.
    pub(crate) fn aliases(&self, id: TypeId) -> impl Iterator<Item = &str> {
        let is_alias = |found: &Type<'_>| matches!(found.kind(), kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG);
        let chain = iter::successors(self.get(id), |found| self.get(found.size_or_type));
        chain.take(MAX_DEPTH).take_while(is_alias).map(|found| self.text(found.name))
    }

    pub(crate) fn member_of(&self, id: TypeId, name: &str) -> Option<Member> {
        self.member(self.underlying(id)?, name, MAX_DEPTH)
    }

    /// With those of its anonymous members.
    pub(crate) fn member_names(&self, id: TypeId) -> Vec<&str> {
        let (mut names, mut left): (Vec<&str>, Vec<TypeId>) = (Vec::new(), vec![id]);
        for _ in 0..MAX_DEPTH * MAX_DEPTH {
            let Some(id) = left.pop() else { break };
            let found = self.underlying(id).filter(|found| matches!(found.kind(), kind::STRUCT | kind::UNION));
            for member in found.into_iter().flat_map(Type::items) {
                match word(member, 0).map(|name| self.text(name)) {
                    Some("") | None => left.extend(word(member, 1)),
                    Some(name) => names.push(name),
                }
            }
        }
        names
    }

    /// An enum's values with their names.
    pub(crate) fn values_of(&self, id: TypeId) -> Vec<(u64, String)> {
        let found = self.underlying(id).filter(|found| matches!(found.kind(), kind::ENUM | kind::ENUM64));
        let value = |item: &[u8]| {
            let number: u64 = u64::from(word(item, 1)?) | u64::from(word(item, 2).unwrap_or(0)) << 32;
            Some((number, self.text(word(item, 0)?).into()))
        };
        found.into_iter().flat_map(Type::items).filter_map(value).collect()
    }

    /// That of a function of one of the wanted names, or of a typedef of a pointer to one.
    pub(crate) fn prototype(&self, name: &str) -> Option<Prototype<'_>> {
        self.prototype_of(self.hook_id(name)?)
    }

    pub(crate) fn prototype_of(&self, id: TypeId) -> Option<Prototype<'_>> {
        let prototype = self.underlying(self.underlying(id)?.size_or_type).filter(|it| it.kind() == kind::PROTOTYPE)?;
        // One without a type stands for `...`.
        let parameter = |item: &[u8]| Some((self.text(word(item, 0)?), word(item, 1).filter(|id| *id != 0)?));
        Some(Prototype {
            parameters: prototype.items().filter_map(parameter).collect(),
            result: prototype.size_or_type,
        })
    }

    /// The id that the first type of a module gets.
    pub(crate) fn next_id(&self) -> TypeId {
        self.starts.len() as u32 + 1
    }

    /// Every function from this id on.
    pub(crate) fn functions(&self, first: TypeId) -> impl Iterator<Item = (&str, TypeId)> {
        self.all_of(first, |kind| kind == kind::FUNCTION)
    }

    /// Every struct, union, enum and typedef that has a name.
    pub(crate) fn type_names(&self) -> impl Iterator<Item = &str> {
        self.all_of(1, |kind| matches!(kind, kind::STRUCT..=kind::ENUM | kind::TYPEDEF)).map(|(name, _)| name)
    }

    fn all_of(&self, first: TypeId, is_meant: fn(u32) -> bool) -> impl Iterator<Item = (&str, TypeId)> {
        let named = move |id: TypeId| Some((self.text(self.get(id).filter(|it| is_meant(it.kind()))?.name), id));
        (first..self.next_id()).filter_map(named).filter(|(name, _)| !name.is_empty())
    }

    /// Where each CPU has a variable of one of the wanted names, counted from the start of its own.
    pub(crate) fn per_cpu_offset(&self, name: &str) -> Option<u32> {
        let variable: TypeId = self.id_of(name, |kind| kind == kind::VARIABLE)?;
        let mut sections =
            (1..self.next_id()).rev().filter_map(|id| self.get(id)).filter(|it| it.kind() == kind::SECTION);
        let section: Type<'_> = sections.find(|section| self.text(section.name) == ".data..percpu")?;
        word(section.items().find(|item| word(item, 0) == Some(variable))?, 1)
    }

    /// As C has it, without qualifiers.
    pub(crate) fn spelled(&self, mut id: TypeId) -> String {
        let mut stars = String::new();
        for _ in 0..MAX_DEPTH {
            let Some(found) = self.get(id) else { break };
            let keyword: Option<&str> = match found.kind() {
                kind::POINTER | kind::ARRAY => {
                    stars.push('*');
                    None
                }
                kind::VOLATILE | kind::CONST | kind::RESTRICT | kind::TYPE_TAG => None,
                kind::PROTOTYPE => Some("function"),
                kind::STRUCT | kind::FORWARD => Some("struct"),
                kind::UNION => Some("union"),
                kind::ENUM | kind::ENUM64 => Some("enum"),
                _ => Some(""),
            };
            if let Some(keyword) = keyword {
                let words: [&str; 3] = [keyword, self.text(found.name), &stars];
                return words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<&str>>().join(" ");
            }
            id = if found.kind() == kind::ARRAY { word(found.rest, 0).unwrap_or(0) } else { found.size_or_type };
        }
        format!("void {stars}").trim_end().into()
    }
}
