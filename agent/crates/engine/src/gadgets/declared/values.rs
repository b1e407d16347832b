//! The reads for each form of a field.

use tracelet_core::declaration::{DeclaredField, Form, Names, Path, Root, Source, When, Width};
use tracelet_core::messages::quoted;
use tracelet_records::WALKED_PATH_BYTES;
use tracelet_records::declared::{Read, action};
use tracelet_records::network::Ends;

use super::hooks::Kind;
use super::place::{Place, Scope};
use crate::kernel::btf::Shape;

const INT: Width = Width { bits: 32, is_signed: true };
const LONG: Width = Width { bits: 64, is_signed: true };
const USUAL_TEXT_BYTES: u64 = 255;
const USUAL_PATH_BYTES: u64 = 511;
/// A walk ends with the name that crosses its limit.
const WALK_BYTES: u64 = WALKED_PATH_BYTES as u64 + 256;
/// As far as the address of a `sockaddr_in6` goes, and all of a `sockaddr_un`.
const INET_ADDRESS_BYTES: u64 = 24;
const UNIX_ADDRESS_BYTES: u64 = 110;

/// How one probe gets one field.
pub struct Fetch {
    pub form: Form,
    pub read: Read,
    /// It comes first: the length, or the folder of a relative path.
    pub helper: Option<Read>,
    pub width: Width,
    /// How many bytes of a text are shown.
    pub limit: u64,
    pub names: Vec<(u64, String)>,
}

impl Fetch {
    pub fn of(field: &DeclaredField, scope: Scope<'_>) -> Result<Self, String> {
        if field.form == Some(Form::GoString) {
            return field.check_suits(Form::GoString).and_then(|()| go_string(field, scope));
        }
        scope.resolve(&field.from, |place| {
            let form: Form = field.form.map_or_else(|| usual_form(place, field), Ok)?;
            field.check_suits(form)?;
            let plain = |read: Read| Self { form, read, helper: None, width: LONG, limit: 0, names: Vec::new() };
            match (form, &field.relative_to) {
                (Form::Path, Some(folder)) => {
                    let helper: Read = scope.resolve(folder, path).map_err(|cause| format!("relativeTo: {cause}"))?;
                    let given: Self = text(form, place, field.size.unwrap_or(USUAL_PATH_BYTES), None)?;
                    Ok(Self { helper: Some(helper), ..given })
                }
                (Form::Path, None) => path(place).map(plain),
                (Form::Socket, _) => socket(place).map(plain),
                (Form::String | Form::Bytes | Form::Sockaddr, _) => {
                    let length = field.length.as_ref().map(|source| scope.resolve(source, count));
                    let length: Option<Read> = length.transpose().map_err(|cause| format!("length: {cause}"))?;
                    text(form, place, limit(form, place, field)?, length)
                }
                _ => number(form, place, field),
            }
        })
    }

    /// The most that it adds to a record beside its slots.
    pub fn bytes(&self) -> u64 {
        let of = |read: &Read| match read.action {
            action::STRING | action::BYTES => read.size,
            action::PATH | action::ENTRY_PATH | action::DESCRIPTOR_PATH => WALK_BYTES,
            action::SOCKET | action::DESCRIPTOR_SOCKET => size_of::<Ends>() as u64,
            _ => 0,
        };
        self.helper.iter().chain([&self.read]).map(of).sum()
    }
}

/// The name of the struct that it is, or points to.
fn struct_name<'a>(place: Place<'a>) -> &'a str {
    place.target().map_or("", |id| if let Shape::Struct { name, .. } = place.types.shape(id) { name } else { "" })
}

fn is_socket(name: &str) -> bool {
    matches!(name, "sock" | "socket" | "sock_common") || name.ends_with("_sock")
}

fn usual_form(place: Place<'_>, field: &DeclaredField) -> Result<Form, String> {
    let (place, types) = (place.unwrapped(), place.types);
    let item = place.target().map(|id| if let Shape::Array { item, .. } = types.shape(id) { item } else { id });
    let is_byte: bool = item.is_some_and(|id| matches!(types.shape(id), Shape::Integer { bytes: 1, .. }));
    let is_binary: bool = item.is_some_and(|id| types.aliases(id).any(|name| name.ends_with("u8")));
    Ok(match (place.kind, place.shape(), struct_name(place)) {
        _ if place.is_duration() => Form::Nanoseconds,
        (Kind::Text, ..) | (.., "qstr" | "filename") => Form::String,
        (.., "file" | "path" | "dentry") => Form::Path,
        (.., name) if is_socket(name) => Form::Socket,
        (.., name) if name.contains("sockaddr") => Form::Sockaddr,
        _ if is_byte && !is_binary => Form::String,
        _ if is_byte || field.length.is_some() => Form::Bytes,
        (_, Some(Shape::Integer { name: "_Bool", .. }), _) => Form::Bool,
        (_, Some(Shape::Enum { .. }), _) => Form::Enum,
        (_, None | Some(Shape::Integer { .. }), _) => Form::Integer,
        _ => return Err(format!("it is {}, so name a member or give \"as\"{}", place.spelled(), place.hint())),
    })
}

fn number(form: Form, place: Place<'_>, field: &DeclaredField) -> Result<Fetch, String> {
    let usual: Width = match form {
        Form::Bool => Width { bits: 8, is_signed: false },
        Form::Errno | Form::Enum | Form::Flags => INT,
        _ => LONG,
    };
    let (mut read, width): (Read, Width) = place.number(field.width, usual)?;
    if form == Form::Errno {
        (read.action, read.is_signed) = (action::ERRNO, 1);
    }
    let enumeration = match (&field.names, place.unwrapped().kind) {
        (Some(Names::OfEnum(name)), _) => place.types.type_called(name),
        (_, Kind::Typed(id)) => Some(id),
        _ => None,
    };
    let names: Vec<(u64, String)> = match &field.names {
        Some(Names::Listed(names)) => names.clone(),
        _ => enumeration.map(|id| place.types.values_of(id)).unwrap_or_default(),
    };
    match &field.names {
        _ if !names.is_empty() || !matches!(form, Form::Enum | Form::Flags) => {}
        Some(Names::OfEnum(name)) => return Err(format!("values: this kernel has no enum {}", quoted(name))),
        _ => return Err(format!("it is {}, so it needs \"values\"", place.spelled())),
    }
    Ok(Fetch { form, read, helper: None, width, limit: 0, names })
}

/// A length or a descriptor.
fn count(place: Place<'_>) -> Result<Read, String> {
    match place.target().filter(|_| place.unwrapped().target().is_some()) {
        Some(_) => Err(format!("it is {}, and no number", place.spelled())),
        None => place.number(None, INT).map(|(read, _)| read),
    }
}

fn limit(form: Form, place: Place<'_>, field: &DeclaredField) -> Result<u64, String> {
    let own: Option<u32> = place.target().and_then(|id| place.types.bytes_of(id));
    let own: Option<u64> = own.filter(|bytes| *bytes > 1).map(|bytes| u64::from(bytes).min(USUAL_TEXT_BYTES));
    match (form, field.size, &field.length) {
        (Form::Sockaddr, _, Some(_)) => Ok(UNIX_ADDRESS_BYTES),
        (Form::Sockaddr, ..) => Ok(INET_ADDRESS_BYTES),
        (_, Some(size), _) => Ok(size),
        (Form::Bytes, None, None) => own.ok_or_else(|| "it needs \"length\" or \"size\"".into()),
        _ => Ok(USUAL_TEXT_BYTES),
    }
}

fn text(form: Form, place: Place<'_>, limit: u64, length: Option<Read>) -> Result<Fetch, String> {
    let is_string: bool = matches!(form, Form::String | Form::Path);
    let place: Place<'_> = match struct_name(place) {
        "qstr" | "filename" if is_string => place.member("name")?,
        name if is_string && !name.is_empty() => return Err(format!("it is {}{}", place.spelled(), place.hint())),
        _ => place,
    };
    let room: u64 = match place.shape() {
        Some(Shape::Array { count: 2.., .. }) => {
            place.target().and_then(|id| place.types.bytes_of(id)).map_or(0, u64::from)
        }
        _ => u64::MAX - 1,
    };
    // A string gets one byte more than is shown, and its NUL.
    let (action, size): (u8, u64) = if is_string && length.is_none() {
        (action::STRING, room.min(limit + 1) + 1)
    } else {
        (action::BYTES, room.min(limit))
    };
    Ok(Fetch {
        form,
        read: Read { action, size, ..place.address()? },
        helper: length,
        width: LONG,
        limit,
        names: Vec::new(),
    })
}

/// A pointer and a length, in two registers or two words.
fn go_string(field: &DeclaredField, scope: Scope<'_>) -> Result<Fetch, String> {
    let Source { paths, .. } = &field.from;
    let [path] = &paths[..] else { return Err("a Go string has no alternatives".into()) };
    let place: Place<'_> = scope.walk(path)?;
    let length: Place<'_> = match path.root {
        _ if place.is_in_memory() => place.moved(64),
        Root::Position(index) => scope.walk(&Path { root: Root::Position(index.saturating_add(1)), ..path.clone() })?,
        _ => return Err("a Go string must be an argument, or lie in memory".into()),
    };
    text(Form::GoString, place, field.size.unwrap_or(USUAL_TEXT_BYTES), Some(count(length)?))
}

/// For what only the kernel's memory can hold.
fn object(place: Place<'_>, action: u8) -> Result<Read, String> {
    let read: Read = place.address()?;
    (read.user_from > read.steps).then_some(Read { action, ..read }).ok_or_else(|| "it is in a process's memory".into())
}

fn path(place: Place<'_>) -> Result<Read, String> {
    match struct_name(place) {
        "file" => object(place.member("f_path")?, action::PATH),
        "path" => object(place, action::PATH),
        "dentry" => object(place, action::ENTRY_PATH),
        _ if place.target().is_some() || place.kind == Kind::Text => Err(format!(
            "it is {}; a path is a file, a path, a dentry, a descriptor, or a string with \"relativeTo\"",
            place.spelled()
        )),
        _ => Ok(Read { action: action::DESCRIPTOR_PATH, ..count(place)? }),
    }
}

fn socket(place: Place<'_>) -> Result<Read, String> {
    match struct_name(place) {
        "socket" => object(place.member("sk")?, action::SOCKET),
        name if is_socket(name) => object(place, action::SOCKET),
        _ if place.target().is_some() => {
            Err(format!("it is {}; a socket is a sock, a socket or a descriptor", place.spelled()))
        }
        _ => Ok(Read { action: action::DESCRIPTOR_SOCKET, ..count(place)? }),
    }
}

pub fn owner(source: &Source, scope: Scope<'_>) -> Result<Read, String> {
    let is_object = |read: &Read| read.action == action::SOCKET;
    scope.resolve(source, |place| {
        Some(socket(place)?).filter(is_object).ok_or_else(|| "it must be a sock or a socket".into())
    })
}

pub fn key(source: &Source, scope: Scope<'_>) -> Result<Read, String> {
    scope.resolve(source, |place| Ok(place.number(None, LONG)?.0))
}

/// The numbers that pass are moved so that they begin at 0.
pub fn test(When { source, range, is_negated }: &When, scope: Scope<'_>) -> Result<Read, String> {
    let (read, width) = scope.resolve(source, |place| place.number(None, if range.is_some() { INT } else { LONG }))?;
    let (lowest, highest): (i128, i128) =
        if width.is_signed { (i64::MIN.into(), i64::MAX.into()) } else { (0, u64::MAX.into()) };
    let (first, count): (i128, i128) = match range {
        None => (1, u64::MAX.into()),
        Some(range) if *is_negated => (range.start() + 1, u64::MAX.into()),
        Some(range) => (lowest.max(*range.start()), highest.min(*range.end()) - lowest.max(*range.start()) + 1),
    };
    if count <= 0 {
        return Err("that can never hold for a number of its type".into());
    }
    let size: u64 = count.try_into().unwrap_or(u64::MAX);
    Ok(Read { action: action::TEST, addend: read.addend.wrapping_sub(first as u64), size, ..read })
}
